package reactor

import (
	"errors"
	"syscall"
	"time"

	"github.com/hsha-go/hsha/io/internal/sys"
	"github.com/hsha-go/hsha/io/socket"
)

const (
	acceptsPerTurn = 64
	acceptRetry    = 50 * time.Millisecond
)

// An Acceptor takes the connections of a listening socket. Its callbacks may be set until the loop's next turn.
type Acceptor struct {
	// Admit, if set, is asked before each accept. After false, connections wait in the backlog until Resume.
	Admit func() bool
	// OnError, if set, is told when accepting fails, as it does when descriptors run out. The acceptor tries again
	// by itself.
	OnError func(error)

	loop     *Loop
	fd       int
	onAccept func(fd int, peer socket.Address)
	retry    *Timer
	stopped  bool
}

// Accept calls onAccept with each new connection of the non-blocking listening socket fd. The new descriptor is
// non-blocking, and the callback's to close. [socket.TakeListener] gives the descriptor of a net.Listener.
func (l *Loop) Accept(fd int, onAccept func(fd int, peer socket.Address)) (*Acceptor, error) {
	a := &Acceptor{loop: l, fd: fd, onAccept: onAccept}
	a.retry = l.NewTimer(a.Resume)
	if err := l.Watch(fd, Readable, Callbacks{OnReadable: a.acceptSome}); err != nil {
		return nil, err
	}
	return a, nil
}

// Resume goes on accepting.
func (a *Acceptor) Resume() {
	if !a.stopped {
		a.setInterest(Readable)
	}
}

// ResumeAfter calls Resume after the delay.
func (a *Acceptor) ResumeAfter(delay time.Duration) { a.retry.Reset(delay) }

// Stop ends accepting for good. It leaves the listening socket open.
func (a *Acceptor) Stop() {
	if !a.stopped {
		a.stopped = true
		a.retry.Stop()
		a.loop.Unwatch(a.fd)
	}
}

func (a *Acceptor) acceptSome() {
	for range acceptsPerTurn {
		if a.stopped {
			return
		}
		if a.Admit != nil && !a.Admit() {
			a.setInterest(0)
			return
		}
		fd, peer, err := sys.Accept(a.fd)
		if err != nil {
			if !errors.Is(err, syscall.EAGAIN) {
				a.backOff(err)
			}
			return
		}
		a.onAccept(fd, peer)
	}
	a.loop.Again(a.fd, Readable)
}

// backOff uses a timer because no event says that descriptors are free again.
func (a *Acceptor) backOff(err error) {
	a.setInterest(0)
	a.ResumeAfter(acceptRetry)
	a.report(err)
}

// setInterest relies on every poller reporting a waiting connection anew when the interest returns.
func (a *Acceptor) setInterest(interest Events) {
	if err := a.loop.SetInterest(a.fd, interest); err != nil {
		a.report(err)
	}
}

func (a *Acceptor) report(err error) {
	if a.OnError != nil {
		a.OnError(err)
	}
}
