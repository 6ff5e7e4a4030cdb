package reactor

import (
	"fmt"

	"github.com/hsha-go/hsha/io/poller"
	"github.com/hsha-go/hsha/io/socket"
)

// Events is a set of conditions of a descriptor.
type Events = poller.Events

// The conditions that can be watched for. Package poller has the others that may be reported.
const (
	Readable = poller.Readable
	Writable = poller.Writable
)

// A Handler is told when its descriptor is ready. With epoll it is told once per change, so it must read or write
// until that would block, or call [Loop.Again].
type Handler interface {
	Ready(Events)
}

// Callbacks is a Handler made of functions, either of which may be nil. A failed descriptor gets the one that is not,
// or OnReadable. Otherwise OnWritable comes first, so only OnReadable should close the descriptor.
type Callbacks struct {
	OnReadable, OnWritable func()
}

// Ready implements Handler.
func (c Callbacks) Ready(events Events) {
	failed := events&poller.Failed != 0 && c.OnReadable != nil
	if events&Writable != 0 && c.OnWritable != nil && !failed {
		c.OnWritable()
	}
	if events&Readable != 0 && c.OnReadable != nil {
		c.OnReadable()
	}
}

type watch struct {
	handler  Handler
	interest Events
	ready    Events // reported and not yet served
}

// Watch calls handler when the non-blocking descriptor fd is ready.
func (l *Loop) Watch(fd int, interest Events, handler Handler) error {
	if fd < 0 {
		return fmt.Errorf("watch descriptor %d: not a descriptor", fd)
	}
	if err := l.poller.Add(fd, interest); err != nil {
		return fmt.Errorf("watch descriptor %d: %w", fd, err)
	}
	*l.watches.At(fd) = watch{handler: handler, interest: interest}
	return nil
}

// SetInterest changes what a watched descriptor is watched for. It costs nothing if that is unchanged.
func (l *Loop) SetInterest(fd int, interest Events) error {
	w := l.watches.Find(fd)
	if !w.active() {
		return fmt.Errorf("descriptor %d is not watched", fd)
	}
	if w.interest == interest {
		return nil
	}
	w.interest = interest
	return l.poller.Modify(fd, interest)
}

// Again reports events to fd's handler in the next turn, without waiting. A handler that stops early, to be fair to
// other descriptors, calls it.
func (l *Loop) Again(fd int, events Events) {
	w := l.watches.Find(fd)
	if !w.active() {
		return
	}
	if w.ready == 0 {
		l.ready.Push(int32(fd))
	}
	w.ready |= events
}

// Unwatch stops watching fd. Its handler is not called again, even for events of this turn.
func (l *Loop) Unwatch(fd int) { l.forget(fd, false) }

// CloseFD is Unwatch, followed by closing fd. No other descriptor may refer to the same socket or file.
func (l *Loop) CloseFD(fd int) {
	l.forget(fd, true)
	socket.Close(fd)
}

func (l *Loop) forget(fd int, closing bool) {
	if w := l.watches.Find(fd); w.active() {
		*w = watch{}
		l.poller.Remove(fd, closing)
	}
}

func (w *watch) active() bool { return w != nil && w.handler != nil }

func (l *Loop) serveReady() {
	for range l.ready.Len() {
		w := l.watches.Find(int(l.ready.Pop()))
		if events := w.ready; events != 0 {
			w.ready = 0
			w.handler.Ready(events)
		}
	}
}
