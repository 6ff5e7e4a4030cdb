package transport

import (
	"errors"
	"syscall"

	"github.com/hsha-go/hsha/io/poller"
	"github.com/hsha-go/hsha/io/reactor"
	"github.com/hsha-go/hsha/io/socket"
)

// readsPerTurn bounds one connection's share of a turn.
const readsPerTurn = 8

// readinessDriver reads and writes when a poller says that it can.
type readinessDriver struct {
	hub           *hub
	gatherer      socket.Gatherer
	edgeTriggered bool
}

func (d *readinessDriver) accept(l *listener) (acceptor, error) {
	a, err := d.hub.loop.Accept(l.fd, l.accepted)
	if err != nil {
		return nil, err
	}
	a.Admit, a.OnError = l.admit, l.failed
	return a, nil
}

func (*readinessDriver) start() error { return nil }

func (d *readinessDriver) attach(c *Conn) error {
	return d.hub.loop.Watch(int(c.fd), reactor.Readable, c)
}

// Ready implements reactor.Handler, for the connections of a readiness driver.
func (c *Conn) Ready(events reactor.Events) {
	c.touch()
	if events&poller.Failed != 0 {
		if err := socket.TakeError(int(c.fd)); err != nil {
			c.failed(err)
		}
	}
	if events&poller.Writable != 0 {
		c.clear(sending)
	}
	if events&poller.Hangup != 0 {
		c.set(hungUp)
	}
	if events&poller.Readable != 0 && !c.is(ended) {
		c.set(inputWaiting)
		c.readSome()
	}
}

func (c *Conn) readSome() {
	for range readsPerTurn {
		room := c.readRoom()
		if room == 0 {
			return
		}
		into := c.site.hub.readBuffer[:room]
		if c.layers == nil {
			into = c.session.ReadBuffer(into)
		}
		n, err := socket.Read(int(c.fd), into)
		switch {
		case n > 0:
			drained := n < len(into) && !c.is(hungUp)
			if drained {
				c.clear(inputWaiting)
			}
			if c.received(into[:n]); drained {
				return
			}
		case err == nil:
			c.receivedEOF()
			return
		case errors.Is(err, syscall.EAGAIN):
			c.clear(inputWaiting)
			return
		default:
			c.failed(err)
		}
	}
}

func (d *readinessDriver) send(c *Conn, pieces [][]byte) {
	n, err := d.gatherer.Write(int(c.fd), pieces)
	if err != nil && !errors.Is(err, syscall.EAGAIN) {
		c.failed(err)
		return
	}
	refused := -n
	for _, piece := range pieces {
		refused += len(piece)
	}
	if refused > 0 {
		c.set(sending)
	}
	c.sent(n, refused > 0)
}

// await leaves an edge-triggered descriptor registered for input even while paused, which saves two calls.
// A level-triggered one would report the unread input again and again.
func (d *readinessDriver) await(c *Conn, read bool) {
	var interest reactor.Events
	if read || d.edgeTriggered {
		interest = reactor.Readable
	}
	if c.is(sending) {
		interest |= reactor.Writable
	}
	if err := d.hub.loop.SetInterest(int(c.fd), interest); err != nil {
		c.abort(err)
	} else if read && c.is(inputWaiting) {
		d.hub.loop.Again(int(c.fd), reactor.Readable)
	}
}

func (*readinessDriver) closeWrite(c *Conn) { socket.CloseWrite(int(c.fd)) }

func (*readinessDriver) unacknowledged(c *Conn) int { return socket.Unacknowledged(int(c.fd)) }

func (d *readinessDriver) release(c *Conn, reset bool) {
	if reset {
		socket.ResetOnClose(int(c.fd))
	}
	c.clear(sending)
	d.hub.loop.CloseFD(int(c.fd))
}
