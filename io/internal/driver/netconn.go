package driver

import (
	"errors"
	"io"
	"net"
	"reflect"
	"sync"
	"syscall"
	"time"

	"github.com/hsha-go/hsha/internal/buffer"
)

// kernelQueue is the send buffer of a TCP connection that cannot be given a limit on unsent output alone. Left to
// grow to megabytes, it would hide a slow peer's progress for minutes.
const kernelQueue = 128 << 10

// A netConn makes a net.Conn look like a socket that never blocks. One goroutine reads it into the inbox, and while
// there is output, another writes the outbox.
type netConn struct {
	net        *Net
	conn       net.Conn
	beneath    net.Conn   // what conn wraps, or conn itself
	halfCloser halfCloser // or nil
	kernel     kernel     // or nil
	local      bool       // what is written has reached the peer
	opening    time.Duration
	// notify has the reactor look at both boxes.
	notify func()
	in     inbox
	out    outbox

	closeOnce sync.Once
}

type halfCloser interface{ CloseWrite() error }

// A kernel answers for the TCP socket beneath a connection.
type kernel interface {
	unread() int
	unacknowledged() int
	silence() (quiet time.Duration, lost bool)
	takeError() error
	shutBoth()
}

func newNetConn(n *Net, conn net.Conn, options ListenOptions) *netConn {
	c := &netConn{net: n, conn: conn, beneath: beneath(conn), opening: options.Opening}
	c.in.next = make(chan *buffer.Buffer, 1)
	c.halfCloser, _ = conn.(halfCloser)
	switch tcp, isTCP := c.beneath.(*net.TCPConn); {
	case isTCP && n.AsksKernel:
		c.kernel = kernelOf(tcp, options)
	case isTCP:
		_ = tcp.SetWriteBuffer(kernelQueue) // it works without
	case conn.LocalAddr() != nil:
		c.local = conn.LocalAddr().Network() == "unix" || conn.LocalAddr().Network() == "pipe"
	}
	return c
}

// beneath sees through the two usual kinds of wrapper: one with a method NetConn, and one that embeds a Conn.
// No bytes ever bypass a wrapper.
func beneath(conn net.Conn) net.Conn {
	const deepest = 8
	for range deepest {
		var inner net.Conn
		if wrapper, ok := conn.(interface{ NetConn() net.Conn }); ok {
			inner = wrapper.NetConn()
		} else if v := reflect.Indirect(reflect.ValueOf(conn)); v.Kind() == reflect.Struct {
			if field, ok := v.Type().FieldByName("Conn"); ok && field.Anonymous && len(field.Index) == 1 {
				inner, _ = v.Field(field.Index[0]).Interface().(net.Conn)
			}
		}
		if inner == nil {
			break
		}
		conn = inner
	}
	return conn
}

// reset closes from beneath, so that no wrapper can pass the end off as a clean one, or wait for the peer.
func (c *netConn) reset() {
	if tcp, ok := c.beneath.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // else a plain close
	}
	c.closeBeneath()
	c.close()
}

func (c *netConn) closeBeneath() {
	if reflect.TypeOf(c.beneath) != reflect.TypeOf(c.conn) { // comparing the values could panic
		_ = c.beneath.Close()
	}
}

func (c *netConn) close() { c.closeOnce.Do(func() { _ = c.conn.Close() }) }

// winsockErrors has the numbers by which Windows knows the errors that the engine tells apart.
var winsockErrors = map[syscall.Errno]syscall.Errno{
	10053: syscall.ECONNRESET, 10054: syscall.ECONNRESET, 10058: syscall.EPIPE, 10060: syscall.ETIMEDOUT,
}

// socketError gives an error of package net the form that the other drivers report.
func socketError(err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, io.ErrClosedPipe):
		return syscall.EPIPE
	case !ok:
		return err
	case winsockErrors[errno] != 0:
		return winsockErrors[errno]
	}
	return errno
}

// pastDeadline also knows a wrapper's own error for that, but not the kernel's giving up on a peer.
func pastDeadline(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout() && !errors.Is(socketError(err), syscall.ETIMEDOUT)
}
