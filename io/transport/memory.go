package transport

import (
	"errors"
	"io"
	"syscall"

	"github.com/hsha-go/hsha/internal/memnet"
	"github.com/hsha-go/hsha/io/socket"
)

// memoryDriver serves the in-memory connections of package hshatest.
type memoryDriver struct {
	hub   *hub
	pipes []*memnet.Pipe // by the connection's fd
}

type memorySource struct{ *memnet.Listener }

func (s memorySource) stop() io.Closer { return s }

func (h *hub) listenInMemory(l *memnet.Listener) source {
	d, s := h.sockets.(*memoryDriver), h.streamSite(l.Addr())
	l.Serve(func(pipe *memnet.Pipe) bool {
		return h.loop.Post(func() {
			h.engine.open.Add(1)
			d.pipes = append(d.pipes, pipe)
			s.adopt(len(d.pipes)-1, socket.AddressOf(pipe.ClientAddr))
		})
	})
	return memorySource{l}
}

func (d *memoryDriver) attach(c *Conn) error {
	d.pipes[c.fd].OnChange(func() { d.pollSoon(c) })
	d.pollSoon(c)
	return nil
}

func (d *memoryDriver) pollSoon(c *Conn) { d.hub.loop.Post(func() { d.poll(c) }) }

func (d *memoryDriver) poll(c *Conn) {
	if c.is(released) {
		return
	}
	pipe := d.pipes[c.fd]
	c.touch()
	c.clear(sending | inputWaiting)
	if pipe.WasReset() {
		c.abort(syscall.ECONNRESET)
		return
	}
	for !c.is(ended) && pipe.Up.Readable() {
		room := c.readRoom()
		if room == 0 {
			c.set(inputWaiting)
			return
		}
		if n, err := pipe.Up.Read(d.hub.readBuffer[:room]); err != nil {
			c.receivedEOF()
		} else {
			c.received(d.hub.readBuffer[:n])
		}
	}
}

func (d *memoryDriver) send(c *Conn, pieces [][]byte) {
	total := 0
	for _, piece := range pieces {
		n := d.pipes[c.fd].Down.Offer(piece)
		if total += n; n < len(piece) {
			c.set(sending)
			break
		}
	}
	c.sent(total, c.is(sending))
}

func (d *memoryDriver) await(c *Conn, read bool) {
	if read && c.is(inputWaiting) {
		d.pollSoon(c)
	}
}

func (d *memoryDriver) closeWrite(c *Conn) { d.pipes[c.fd].Down.End(io.EOF) }

// unacknowledged is 0 because what a pipe holds stands for the peer's own buffer.
func (*memoryDriver) unacknowledged(*Conn) int { return 0 }

func (d *memoryDriver) release(c *Conn, reset bool) {
	if reset {
		d.pipes[c.fd].Down.End(syscall.ECONNRESET)
	}
	d.closeWrite(c)
	d.pipes[c.fd] = nil
}

func (*memoryDriver) accept(*listener) (acceptor, error) { return nil, errors.ErrUnsupported }

func (*memoryDriver) start() error { return nil }
