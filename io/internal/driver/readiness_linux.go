package driver

import (
	"errors"
	"net"
	"syscall"

	"github.com/hsha-go/hsha/io/internal/sys"
	"github.com/hsha-go/hsha/io/poller"
	"github.com/hsha-go/hsha/io/reactor"
)

// readsPerTurn bounds one connection's share of a turn.
const readsPerTurn = 8

// readiness reads and writes when a poller says that it can.
type readiness struct {
	loop          *reactor.Loop
	buffer        []byte
	gatherer      sys.Gatherer
	edgeTriggered bool
}

func newReadiness(edgeTriggered bool) *readiness {
	return &readiness{buffer: make([]byte, readBufferSize), edgeTriggered: edgeTriggered}
}

func (d *readiness) Start(loop *reactor.Loop) error {
	d.loop = loop
	return nil
}

func (d *readiness) Listen(original net.Listener, door Door, options ListenOptions) (Listener, error) {
	return listen(d.loop, original, door, options)
}

func (*readiness) Discard(s Socket) { sys.Close(int(s.fd)) }

func (d *readiness) Attach(c Conn) error { return d.loop.Watch(fdOf(c), reactor.Readable, c) }

func (d *readiness) Ready(c Conn, events reactor.Events) {
	s := c.Socket()
	c.Touch()
	if events&poller.Failed != 0 {
		if err := sys.TakeError(int(s.fd)); err != nil {
			c.Failed(err)
		}
	}
	if events&poller.Writable != 0 {
		s.clear(sending)
	}
	if events&poller.Hangup != 0 {
		s.set(readToEnd)
	}
	if events&poller.Readable != 0 && !s.is(ended) {
		s.set(inputWaiting)
		d.read(c, s)
	}
}

func (d *readiness) read(c Conn, s *Socket) {
	for range readsPerTurn {
		into := c.ReadBuffer(d.buffer)
		if len(into) == 0 {
			return
		}
		n, err := sys.Read(int(s.fd), into)
		switch {
		case n > 0:
			// On a unix socket, a read also stops short at a write that passed descriptors or credentials.
			drained := n < len(into) && !s.is(readToEnd|unixSocket)
			if drained {
				s.clear(inputWaiting)
			}
			if c.Received(into[:n]); drained {
				return
			}
		case err == nil:
			endInput(c)
			return
		case errors.Is(err, syscall.EAGAIN):
			s.clear(inputWaiting)
			return
		default:
			c.Failed(err)
		}
	}
}

func (d *readiness) Send(c Conn, pieces [][]byte) {
	s := c.Socket()
	n, err := d.gatherer.Write(int(s.fd), pieces)
	if err != nil && !errors.Is(err, syscall.EAGAIN) {
		c.Failed(err)
		return
	}
	if n < sizeOf(pieces) {
		s.set(sending)
	}
	c.Sent(n, s.is(sending))
}

// Await leaves an edge-triggered descriptor registered for input even while paused, which saves two calls.
// A level-triggered one would report the unread input again and again.
func (d *readiness) Await(c Conn, read bool) error {
	s := c.Socket()
	read = read && !s.is(ended)
	return d.watch(s, read || d.edgeTriggered, s.is(sending), read)
}

func (d *readiness) watch(s *Socket, readable, writable, readOn bool) error {
	var interest reactor.Events
	if readable {
		interest = reactor.Readable
	}
	if writable {
		interest |= reactor.Writable
	}
	if readOn && s.is(inputWaiting) {
		d.loop.Again(int(s.fd), reactor.Readable)
	}
	return d.loop.SetInterest(int(s.fd), interest)
}

func (*readiness) Shut(c Conn, both bool) {
	if c.Socket().set(writeShut); both {
		sys.CloseBoth(fdOf(c))
	} else {
		sys.CloseWrite(fdOf(c))
	}
}

func (*readiness) Unread(c Conn) int {
	if c.Socket().is(ended) {
		return 0
	}
	return sys.Unread(fdOf(c))
}

func (*readiness) Undelivered(c Conn) int {
	switch s := c.Socket(); {
	case s.is(unixSocket) && !s.is(sending): // it lies in the peer's own queue, which outlasts our close
		return 0
	case s.is(writeShut): // the kernel counts the FIN
		return max(sys.Unacknowledged(int(s.fd))-1, 0)
	}
	return sys.Unacknowledged(fdOf(c))
}

func (*readiness) LimitUnsent(c Conn, bytes int) { sys.LimitUnsent(fdOf(c), bytes) }

func (d *readiness) Release(c Conn, reset bool) {
	if reset {
		sys.ResetOnClose(fdOf(c))
	}
	c.Socket().clear(sending)
	d.loop.CloseFD(fdOf(c))
}
