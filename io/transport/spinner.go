package transport

import (
	"time"

	"github.com/hsha-go/hsha/internal/mono"
	eventloop "github.com/hsha-go/hsha/io/reactor"
)

const (
	// The reactor polls this long for a result, which is sure to come, and half as long for a request.
	resultSpin = 100 * time.Microsecond
	// Traffic is hot when hand-offs follow within hotGap, and thin when at most thinJobs are out.
	hotGap   = 250 * time.Microsecond
	thinJobs = 32
	// hotStreak is how many hot and thin hand-offs switch spinning on.
	hotStreak = 4

	// A spin that ends in an event earns a point of credit, and one that ends in sleep costs missCost.
	missCost    = 4
	firstCredit = 2 * missCost
	fullCredit  = 16 * missCost
	// Out of credit, spinning rests for a number of hand-offs that doubles each time.
	firstRest   = 16
	longestRest = 2048
)

// A spinner decides whether the reactor and a worker should poll for each other instead of sleeping.
// That pays only while each hand-off would otherwise wake a thread, and it keeps two Ps from other goroutines.
type spinner struct {
	off            bool
	lastHandOff    mono.Time
	streak         int
	credit         int
	rest, nextRest int
}

// noteHandOff reports whether a worker with a core of its own should spin.
func (s *spinner) noteHandOff(now mono.Time, jobsOut int) bool {
	if now-s.lastHandOff < hotGap && jobsOut <= thinJobs {
		s.streak = min(s.streak+1, 2*hotStreak)
	} else {
		s.streak /= 2
	}
	s.lastHandOff, s.rest = now, max(s.rest-1, 0)
	return s.on()
}

func (s *spinner) on() bool { return s.streak >= hotStreak && s.rest == 0 && !s.off }

func (s *spinner) spinTime(loop *eventloop.Loop, jobsOut, cores int) time.Duration {
	s.score(loop.Lingered())
	if loop.Now()-s.lastHandOff >= hotGap || !s.on() {
		return 0
	}
	if jobsOut == 0 {
		return resultSpin / 2
	}
	if cores > 1 {
		return resultSpin
	}
	return 0 // the worker needs our core
}

func (s *spinner) score(spun, inVain bool) {
	switch {
	case !spun:
	case inVain && s.credit >= missCost:
		s.credit -= missCost
	case inVain:
		s.nextRest = min(max(2*s.nextRest, firstRest), longestRest)
		s.rest, s.credit = s.nextRest, firstCredit
	case s.credit < fullCredit:
		s.credit++
	default:
		s.nextRest = 0
	}
}
