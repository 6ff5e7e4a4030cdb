// Package wake is the queueing layer between the two halves: mutex-guarded queues that any goroutine posts to, and
// an eventfd that wakes the one reactor that takes from them.
package wake

import "sync/atomic"

const (
	awake int32 = iota
	raised
	asleep
)

// A Signal tells a reactor that its queues hold something. It rings only if the reactor is asleep.
type Signal struct {
	state atomic.Int32
	rings atomic.Uint64
	ring  func()
}

// NewSignal returns a Signal that calls ring to interrupt the reactor's wait.
func NewSignal(ring func()) *Signal { return &Signal{ring: ring} }

// Raise makes sure that the reactor looks at its queues again. Any goroutine may call it.
func (s *Signal) Raise() {
	if !s.Raised() && s.state.Swap(raised) == asleep {
		s.rings.Add(1)
		s.ring()
	}
}

// Raised reports whether Raise was called since Lower.
func (s *Signal) Raised() bool { return s.state.Load() == raised }

// Lower is called by the reactor before it takes from its queues.
func (s *Signal) Lower() {
	if s.Raised() {
		s.state.Store(awake)
	}
}

// Sleep is called by the reactor before it blocks. It reports false if something was posted, and it must not block.
func (s *Signal) Sleep() bool { return s.state.CompareAndSwap(awake, asleep) }

// Woke is called by the reactor after it blocked.
func (s *Signal) Woke() { s.state.CompareAndSwap(asleep, awake) }

// Rings counts the times that the reactor had to be woken.
func (s *Signal) Rings() uint64 { return s.rings.Load() }

// An EventFD is a descriptor that any goroutine can make readable. Only the reactor may call its other methods.
type EventFD interface {
	// Ring makes the descriptor readable. After Close it does nothing.
	Ring()
	// FD is the descriptor to poll.
	FD() int
	// Silence resets the counter, which only a level-triggered poller needs.
	Silence()
	Close()
}
