package driver

import (
	"net"
	"syscall"

	"github.com/hsha-go/hsha/internal/fifo"
	"github.com/hsha-go/hsha/io/internal/sys"
	"github.com/hsha-go/hsha/io/internal/uring"
)

// multishotRoom is the room that a multishot accept needs, since it takes a whole backlog before anyone can stop it.
// This is the kernel's default limit on a backlog.
const multishotRoom = 4096

// A ringListener has the kernel accept connections while there is no reason to refuse one. Near the connection limit,
// on a shared listener and after an error, the embedded listener takes them one by one instead.
type ringListener struct {
	*listener
	driver *ringDriver
	intake intake
	// early holds connections that the kernel accepted past the limit. They wait here as they would in the backlog.
	early   fifo.Queue[int]
	failing bool
}

func (d *ringDriver) Listen(original net.Listener, door Door, options ListenOptions) (Listener, error) {
	byHand, err := listen(d.loop, original, door, options)
	if err != nil {
		return nil, err
	}
	l := &ringListener{listener: byHand, driver: d, intake: metered}
	l.Admit, d.listeners[l.fd] = l.admit, l
	return l, nil
}

func (l *ringListener) token() uring.Token { return uring.NewToken(uring.Accepting, l.fd, 0) }

// admit is asked when a connection waits. Saying no rests the embedded listener until Resume.
func (l *ringListener) admit() bool {
	if l.intake == metered && l.sharer == nil && !l.failing && l.door.Room() >= multishotRoom {
		l.intake = receiving
		l.driver.ring.Accept(l.token())
	}
	l.failing = false // the embedded listener now meets the error, and if it lasts reports it and backs off
	return l.intake == metered && l.listener.admit() && l.early.Len() == 0
}

func (l *ringListener) completed(done uring.Completion) {
	if errno := done.Errno(); errno == 0 {
		l.early.Push(int(done.Result))
	} else if errno != syscall.ECANCELED {
		l.failing = true
	}
	if !done.More {
		l.intake = metered
	}
	if l.Resume(); l.door.Room() < multishotRoom {
		l.cancel()
	}
}

func (l *ringListener) Resume() {
	for l.early.Len() > 0 && l.door.Room() > 0 {
		l.serveEarly()
	}
	if l.intake == metered {
		l.listener.Resume()
	}
}

func (l *ringListener) serveEarly() {
	fd := l.early.Pop()
	l.accepted(fd, sys.PeerAddress(fd))
}

func (l *ringListener) cancel() {
	if l.intake == receiving {
		l.intake = cancelling
		l.driver.ring.Cancel(l.token())
	}
}

// Stop serves all that the kernel has accepted, even past the limit: no other process can take those any more.
func (l *ringListener) Stop() {
	l.cancel()
	l.Acceptor.Stop()
	for l.intake != metered && l.driver.ring.Advance() == nil {
		l.driver.reap()
	}
	for l.early.Len() > 0 {
		l.serveEarly()
	}
	delete(l.driver.listeners, l.fd)
	l.listener.Stop()
}
