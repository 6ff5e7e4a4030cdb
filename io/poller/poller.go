// Package poller asks the kernel which descriptors are ready: with epoll, poll or select, behind one interface.
// A poller belongs to one goroutine. They need Linux.
package poller

import (
	"time"

	"github.com/hsha-go/hsha/io/internal/sys"
)

// Events is a set of conditions of a descriptor.
type Events = sys.Events

const (
	// Readable says that a read or an accept would not block. It can be asked for.
	Readable = sys.Readable
	// Writable says that a write would not block. It can be asked for.
	Writable = sys.Writable
	// Hangup says that a short read does not mean drained: the peer closed its side, or sent urgent data.
	Hangup = sys.Hangup
	// Failed says that an error is pending or both directions are closed. It may come without being asked for.
	Failed = sys.Failed
)

// An Event reports the conditions of one descriptor.
type Event struct {
	FD     int32
	Events Events
}

// Forever is the timeout of a Wait that has none.
const Forever time.Duration = -1

// A Poller watches descriptors. A descriptor with no interest never makes Wait return more than once.
type Poller interface {
	Add(fd int, interest Events) error
	Modify(fd int, interest Events) error
	// Remove stops watching fd. If closing, the caller closes the socket's only descriptor next, which may spare
	// a system call.
	Remove(fd int, closing bool)
	// Wait returns events, valid until the next Wait. It may return none before the timeout.
	Wait(timeout time.Duration) ([]Event, error)
	// EdgeTriggered reports whether a condition is reported only when it arises, instead of while it lasts.
	EdgeTriggered() bool
	Close()
}
