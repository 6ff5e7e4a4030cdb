package memnet

import (
	"errors"
	"time"

	"github.com/hsha-go/hsha/io/poller"
)

// A Poller lets an event loop sleep with no descriptor. It can watch none.
type Poller struct{ wakeup chan struct{} }

// NewPoller returns a Poller for one loop.
func NewPoller() *Poller { return &Poller{wakeup: make(chan struct{}, 1)} }

// Wake interrupts Wait. Any goroutine may call it.
func (p *Poller) Wake() {
	select {
	case p.wakeup <- struct{}{}:
	default:
	}
}

// Wait sleeps until Wake or the timeout.
func (p *Poller) Wait(timeout time.Duration) ([]poller.Event, error) {
	if timeout == 0 {
		return nil, nil
	}
	var expired <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	select {
	case <-p.wakeup:
	case <-expired:
	}
	return nil, nil
}

// Add fails.
func (*Poller) Add(int, poller.Events) error { return errors.ErrUnsupported }

// Modify fails.
func (*Poller) Modify(int, poller.Events) error { return errors.ErrUnsupported }

// Remove has nothing to remove.
func (*Poller) Remove(int, bool) {}

// EdgeTriggered is true.
func (*Poller) EdgeTriggered() bool { return true }

// Close has nothing to release.
func (*Poller) Close() {}
