package transport

import (
	"syscall"

	"github.com/hsha-go/hsha/internal/fifo"
	"github.com/hsha-go/hsha/io/reactor"
	"github.com/hsha-go/hsha/io/socket"
	"github.com/hsha-go/hsha/io/uring"
)

// multishotRoom is the room that a multishot accept needs, since it takes a whole backlog before anyone can stop it.
// This is the kernel's default limit on a backlog.
const multishotRoom = 4096

// A ringAcceptor has the kernel accept connections while there is no reason to refuse one. Near the connection limit,
// on a shared listener and after an error, the embedded Acceptor takes them one by one instead.
type ringAcceptor struct {
	*reactor.Acceptor
	driver   *uringDriver
	listener *listener
	intake   intake
	// early holds connections that the kernel accepted past the limit. They wait here as they would in the backlog.
	early   fifo.Queue[int]
	failing bool
}

func (d *uringDriver) accept(l *listener) (acceptor, error) {
	a := &ringAcceptor{driver: d, listener: l, intake: metered}
	var err error
	if a.Acceptor, err = d.hub.loop.Accept(l.fd, a.acceptedByHand); err != nil {
		return nil, err
	}
	a.Admit, a.OnError = a.admit, l.failed
	d.acceptors[l.fd] = a
	return a, nil
}

func (a *ringAcceptor) token() uring.Token { return uring.NewToken(uring.Accepting, a.listener.fd, 0) }

// admit is asked when a connection waits. Saying no rests the embedded Acceptor until Resume.
func (a *ringAcceptor) admit() bool {
	l := a.listener
	if a.intake == metered && l.sharer == nil && !a.failing && l.room() >= multishotRoom {
		a.intake = receiving
		a.driver.ring.Accept(a.token())
	}
	return a.intake == metered && a.early.Len() == 0 && l.admit()
}

func (a *ringAcceptor) acceptedByHand(fd int, peer socket.Address) {
	a.failing = false
	a.listener.accepted(fd, peer)
}

func (a *ringAcceptor) completed(done uring.Completion) {
	if errno := done.Errno(); errno == 0 {
		a.early.Push(int(done.Result))
	} else if errno != syscall.ECANCELED {
		a.failing = true // if it lasts, the embedded Acceptor reports it and backs off
	}
	if !done.More {
		a.intake = metered
	}
	a.Resume()
	if a.listener.room() < multishotRoom {
		a.cancel()
	}
}

// Resume implements acceptor.
func (a *ringAcceptor) Resume() {
	for a.early.Len() > 0 && a.listener.admit() {
		a.serveEarly()
	}
	if a.intake == metered {
		a.Acceptor.Resume()
	}
}

func (a *ringAcceptor) serveEarly() {
	fd := a.early.Pop()
	a.listener.accepted(fd, socket.PeerAddress(fd))
}

func (a *ringAcceptor) cancel() {
	if a.intake == receiving {
		a.intake = cancelling
		a.driver.ring.Cancel(a.token())
	}
}

// Stop serves all that the kernel has accepted, even past the limit: no other process can take those any more.
func (a *ringAcceptor) Stop() {
	a.cancel()
	a.Acceptor.Stop()
	for a.intake != metered && a.driver.ring.Advance() == nil {
		a.driver.reap()
	}
	for a.early.Len() > 0 {
		a.serveEarly()
	}
	delete(a.driver.acceptors, a.listener.fd)
}
