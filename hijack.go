package hsha

import (
	"context"
	"errors"
	"net"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hsha-go/hsha/internal/handler"
)

// Hijack makes a running handler's connection a net.Conn. Its input is what is unread of a streamed body and then all
// that lies behind the request, as for [Switch], and its output follows the earlier replies. The handler may use it or
// pass it on, and its own reply is ignored. If it fails or panics, the connection is closed. [Conn.Send] fails from
// then on, and OnError may answer an earlier deferred request while the handler runs.
func Hijack(ctx context.Context) (*HijackedConn, error) {
	if conn, _ := handler.ConnOf(ctx); conn == nil || conn.Endpoint().Datagrams {
		return nil, errors.New("hsha: Hijack needs the context of a stream connection's handler")
	}
	reply := handler.Defer(ctx)
	if !reply.Hijack() {
		return nil, errors.New("hsha: the request is answered or hijacked already")
	}
	h := &HijackedConn{reply: reply}
	h.conn, _ = handler.ConnOf(ctx)
	// Programs get away with dropping a socket, which the collector closes.
	h.cleanup = runtime.AddCleanup(h, func(reply *handler.Reply) { reply.Done(nil, ErrClose) }, reply)
	return h, nil
}

// A HijackedConn is a [net.Conn] whose I/O the reactor does. It counts against the limits on connections and memory,
// and of the timeouts only [Limits.WriteTimeout] applies. [Server.Shutdown] waits until it is closed.
type HijackedConn struct {
	reply               *handler.Reply
	conn                *handler.Conn
	cleanup             runtime.Cleanup
	closed, outputEnded atomic.Bool
}

// Read gives what has arrived even if the deadline has passed.
func (h *HijackedConn) Read(p []byte) (int, error) {
	defer runtime.KeepAlive(h)
	switch {
	case h.closed.Load():
		return 0, net.ErrClosed
	case len(p) == 0:
		return 0, nil
	}
	return h.reply.Read(p)
}

// Write blocks while the peer is behind.
func (h *HijackedConn) Write(p []byte) (int, error) {
	if h.outputEnded.Load() {
		return 0, syscall.EPIPE
	}
	n, err := h.reply.Write(p)
	if err != nil && h.closed.Load() {
		err = net.ErrClosed
	}
	return n, err
}

// Close does not wait. What has been written is still delivered.
func (h *HijackedConn) Close() error {
	h.cleanup.Stop()
	if h.closed.Store(true); !h.reply.Done(nil, ErrClose) {
		return net.ErrClosed
	}
	return nil
}

// CloseWrite is as for a TCP connection.
func (h *HijackedConn) CloseWrite() error {
	h.outputEnded.Store(true)
	h.conn.CloseWrite()
	return nil
}

// LocalAddr is [Conn.LocalAddr].
func (h *HijackedConn) LocalAddr() net.Addr { return h.conn.LocalAddr() }

// RemoteAddr is [Conn.RemoteAddr].
func (h *HijackedConn) RemoteAddr() net.Addr { return h.conn.RemoteAddr() }

// SetDeadline sets both deadlines.
func (h *HijackedConn) SetDeadline(t time.Time) error {
	return errors.Join(h.SetReadDeadline(t), h.SetWriteDeadline(t))
}

// SetReadDeadline is [Reply.SetReadDeadline].
func (h *HijackedConn) SetReadDeadline(t time.Time) error {
	h.reply.SetReadDeadline(t)
	return nil
}

// SetWriteDeadline is [Reply.SetWriteDeadline].
func (h *HijackedConn) SetWriteDeadline(t time.Time) error {
	h.reply.SetWriteDeadline(t)
	return nil
}

// Reserve counts memory that the peer makes the connection's owner hold against [Limits.MaxMemory], until release is
// called, once. It fails with [ErrBusy] rather than take from the last quarter, which is for small requests.
func (h *HijackedConn) Reserve(size int) (release func(), err error) {
	budget := h.conn.Budget()
	if !budget.HasRoom(size) {
		return nil, ErrBusy
	}
	budget.AddReplies(size)
	return func() { budget.AddReplies(-size) }, nil
}
