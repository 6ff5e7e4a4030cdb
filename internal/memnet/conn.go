package memnet

import (
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

// A Conn is the test's end of a pipe as a [net.Conn].
type Conn struct {
	pipe          *Pipe
	local         net.Addr
	closed        atomic.Bool
	reads, writes deadline
}

// NewConn takes the client's end of a pipe.
func NewConn(pipe *Pipe, local net.Addr) *Conn {
	return &Conn{pipe: pipe, local: local, reads: deadline{stream: &pipe.Down}, writes: deadline{stream: &pipe.Up}}
}

// Read blocks until the server has sent something.
func (c *Conn) Read(p []byte) (int, error) {
	down := &c.pipe.Down
	if err := c.await(&c.reads, func() bool { return down.data.Len() > 0 || down.err != nil }); err != nil {
		return 0, err
	}
	defer c.pipe.Notify()
	return down.Read(p)
}

// Write blocks while the server has a window's worth unread.
func (c *Conn) Write(p []byte) (written int, err error) {
	up := &c.pipe.Up
	for written < len(p) {
		if err := c.await(&c.writes, func() bool { return up.data.Len() < Window || up.err != nil }); err != nil {
			return written, err
		}
		if up.Ended() {
			return written, syscall.EPIPE
		}
		written += up.Offer(p[written:])
		c.pipe.Notify()
	}
	return written, nil
}

// await calls ready under the lock of the deadline's stream.
func (c *Conn) await(d *deadline, ready func() bool) error {
	d.stream.mu.Lock()
	defer d.stream.mu.Unlock()
	for ; ; d.stream.changed.Wait() {
		switch {
		case c.closed.Load():
			return net.ErrClosed
		case !d.at.IsZero() && !time.Now().Before(d.at):
			return os.ErrDeadlineExceeded
		case ready():
			return nil
		}
	}
}

// CloseWrite is a half-close.
func (c *Conn) CloseWrite() error {
	c.pipe.Up.End(io.EOF)
	c.pipe.Notify()
	return nil
}

// Close is a reset if something is unread or is sent later, as with a socket.
func (c *Conn) Close() error {
	if c.closed.Swap(true) {
		return net.ErrClosed
	}
	c.pipe.Abandon()
	_ = c.SetDeadline(time.Time{})
	return c.CloseWrite()
}

// LocalAddr is the test's address.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr is the server's.
func (*Conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(serverAddr) }

// SetDeadline sets both deadlines.
func (c *Conn) SetDeadline(t time.Time) error {
	c.reads.set(t)
	c.writes.set(t)
	return nil
}

// SetReadDeadline also applies to a Read that is waiting.
func (c *Conn) SetReadDeadline(t time.Time) error {
	c.reads.set(t)
	return nil
}

// SetWriteDeadline also applies to a Write that is waiting.
func (c *Conn) SetWriteDeadline(t time.Time) error {
	c.writes.set(t)
	return nil
}

// A deadline wakes those who wait on a stream, whose lock guards it.
type deadline struct {
	stream *Stream
	at     time.Time
	timer  *time.Timer
}

func (d *deadline) set(at time.Time) {
	d.stream.mu.Lock()
	defer d.stream.mu.Unlock()
	if d.timer != nil {
		d.timer.Stop()
	}
	if d.at = at; !at.IsZero() {
		d.timer = time.AfterFunc(time.Until(at), d.stream.wake)
	}
	d.stream.changed.Broadcast()
}
