package transport

import (
	"runtime"
	"time"

	"github.com/hsha-go/hsha/session"
)

const (
	reactorLinger = 50 * time.Microsecond
	// Traffic is hot when hand-offs follow within hotGap, and thin when at most thinJobs are out.
	hotGap   = 250 * time.Microsecond
	thinJobs = 2
	// hotStreak is how many hot and thin hand-offs switch lingering on.
	hotStreak = 4
)

// pace decides whether the reactor and a worker should poll for each other instead of sleeping.
// That pays only while each hand-off would otherwise wake a thread.
type pace struct {
	lastHandOff session.Time
	streak      int
	procs       int
	procsAsOf   session.Time
}

func (h *hub) notePace() {
	now := h.now()
	if now-h.lastHandOff < hotGap && h.jobsOut <= thinJobs {
		h.streak = min(h.streak+1, 2*hotStreak)
	} else {
		h.streak /= 2
	}
	h.lastHandOff = now
	h.pool.SetLinger(h.lingers())
}

func (h *hub) lingers() bool {
	return h.streak >= hotStreak && !h.oneP() && h.engine.config.Poller != memoryPoller
}

func (h *hub) lingerTime() time.Duration {
	if h.now()-h.lastHandOff < hotGap && h.lingers() {
		return reactorLinger
	}
	return 0
}

// oneP asks the runtime now and then, since it follows the cgroup's quota.
func (h *hub) oneP() bool {
	if h.procs == 0 || h.now()-h.procsAsOf > time.Second {
		h.procs, h.procsAsOf = runtime.GOMAXPROCS(0), h.now()
	}
	return h.procs == 1
}
