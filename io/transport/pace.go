package transport

import (
	"runtime"
	"time"

	"github.com/hsha-go/hsha/session"
)

const (
	// The reactor polls this long for a result, which is sure to come, and half as long for a request.
	resultLinger = 100 * time.Microsecond
	// Traffic is hot when hand-offs follow within hotGap, and thin when at most thinJobs are out.
	hotGap   = 250 * time.Microsecond
	thinJobs = 32
	// hotStreak is how many hot and thin hand-offs switch lingering on.
	hotStreak = 4

	// A linger that ends in an event earns a point of credit, and one that ends in sleep costs missCost.
	missCost    = 4
	firstCredit = 2 * missCost
	fullCredit  = 16 * missCost
	// Out of credit, lingering rests for a number of hand-offs that doubles each time.
	firstRest   = 16
	longestRest = 2048
)

// pace decides whether the reactor and a worker should poll for each other instead of sleeping.
// That pays only while each hand-off would otherwise wake a thread, and it keeps two Ps from other goroutines.
type pace struct {
	lastHandOff    session.Time
	streak         int
	credit         int
	rest, nextRest int

	knownProcs int
	procsAsOf  session.Time
}

func (h *hub) notePace() {
	now := h.now()
	if now-h.lastHandOff < hotGap && h.jobsOut <= thinJobs {
		h.streak = min(h.streak+1, 2*hotStreak)
	} else {
		h.streak /= 2
	}
	h.lastHandOff, h.rest = now, max(h.rest-1, 0)
	h.pool.SetLinger(h.lingers() && h.cores() > 1)
}

func (h *hub) lingers() bool {
	return h.streak >= hotStreak && h.rest == 0 && h.engine.config.Poller != memoryPoller
}

func (h *hub) lingerTime() time.Duration {
	h.scoreLinger(h.loop.Lingered())
	switch {
	case h.now()-h.lastHandOff >= hotGap || !h.lingers():
		return 0
	case h.jobsOut == 0:
		return resultLinger / 2
	case h.cores() > 1:
		return resultLinger
	}
	return 0 // the worker needs our core
}

func (p *pace) scoreLinger(lingered, inVain bool) {
	switch {
	case !lingered:
	case inVain && p.credit >= missCost:
		p.credit -= missCost
	case inVain:
		p.nextRest = min(max(2*p.nextRest, firstRest), longestRest)
		p.rest, p.credit = p.nextRest, firstCredit
	case p.credit < fullCredit:
		p.credit++
	default:
		p.nextRest = 0
	}
}

func (h *hub) cores() int { return min(h.procs(), runtime.NumCPU()) }

// procs asks the runtime now and then, since GOMAXPROCS follows the cgroup's quota.
func (h *hub) procs() int {
	if h.knownProcs == 0 || h.now()-h.procsAsOf > time.Second {
		h.knownProcs, h.procsAsOf = runtime.GOMAXPROCS(0), h.now()
	}
	return h.knownProcs
}
