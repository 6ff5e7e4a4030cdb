package driver

import (
	"sync/atomic"
	"time"
)

// A lull is quietLooks in a row that find nothing, each of which waits for lookTime. A stop gives up after mostLooks.
const (
	lookTime              = 4 * time.Millisecond
	quietLooks, mostLooks = 4, 64
)

// A lull tells a stop when a goroutine that accepts or reads has emptied the kernel's queue.
type lull struct {
	// setDeadline may be nil. With it the goroutine counts its own looks, so that a late one is not taken for idle.
	setDeadline  func(time.Time) error
	awaited      atomic.Bool
	found, quiet atomic.Int64
}

// note takes the outcome of each of the goroutine's calls, and reports whether it was only a look that found nothing.
func (l *lull) note(err error) (empty bool) {
	if !l.awaited.Load() {
		return false
	}
	if empty = l.setDeadline != nil && pastDeadline(err); empty {
		_ = l.setDeadline(time.Now().Add(lookTime)) // a failure shows in the next call
		l.quiet.Add(1)
	} else if err == nil {
		l.found.Add(1)
		l.quiet.Store(0)
	}
	return empty
}

// await returns at a lull, or once so many more have been found.
func (l *lull) await(most int64) {
	l.awaited.Store(true)
	timed := l.setDeadline != nil && l.setDeadline(time.Now()) == nil
	for looks := 0; looks < mostLooks && l.quiet.Load() < quietLooks && l.found.Load() < most; looks++ {
		if time.Sleep(lookTime); !timed {
			l.quiet.Add(1)
		}
	}
}
