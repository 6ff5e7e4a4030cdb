package hsha

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/mono"
)

// A Conn is a handle to one connection. Any goroutine may use it, also after the connection has closed.
type Conn handler.Conn

func (c *Conn) inner() *handler.Conn { return (*handler.Conn)(c) }

// ID is unique among the connections of one server.
func (c *Conn) ID() uint64 { return c.inner().ID() }

// RemoteAddr is the peer's address, or the client's that a trusted proxy named.
func (c *Conn) RemoteAddr() net.Addr { return c.inner().RemoteAddr() }

// LocalAddr is the address that the peer connected to.
func (c *Conn) LocalAddr() net.Addr { return c.inner().LocalAddr() }

// TLS describes the finished handshake. It is nil on a plain connection.
func (c *Conn) TLS() *tls.ConnectionState {
	if layered := c.inner().Layered(); layered != nil {
		return layered.TLS
	}
	return nil
}

// Context returns a context for work that lasts as long as the connection. It ends as the handlers' do, but has no
// timeout.
func (c *Conn) Context() context.Context { return c.inner().Context() }

// SetValues gives the contexts of the connection's later requests the values of ctx, such as who has logged in.
// They replace those of an earlier call, and come before those of [Server.BaseContext]. The end of ctx has no effect.
func (c *Conn) SetValues(ctx context.Context) { c.inner().SetValues(context.WithoutCancel(ctx)) }

// Pause lets a handler slow its peer down without holding a worker: none of the connection's later requests starts
// for d. Replies and pushes still flow, and [Server.Shutdown] ends the pause.
func (c *Conn) Pause(d time.Duration) {
	c.inner().Interrupt(handoff.Event{Kind: handoff.DelayAsked, Interval: min(d, mono.Never-1)})
}

// Close stops reading, answers the requests already read, flushes and closes. It does not wait.
// A handler that wants no later request to run returns [ErrClose] instead.
func (c *Conn) Close() {
	c.inner().Backlog().Change(handoff.Ended)
	c.inner().Post(handoff.Event{Kind: handoff.CloseAsked})
}

// CloseWrite ends the output after what has been pushed and the replies under way. The peer's input still arrives.
func (c *Conn) CloseWrite() { c.inner().CloseWrite() }

// Abort closes the connection now, dropping what it is owed, and ends its handlers' contexts.
func (c *Conn) Abort() { c.inner().Abort(ErrAborted) }

// SetHeartbeat closes the connection with [ErrHeartbeat] when no whole frame arrives for the interval, counted from
// now. Time for which the server has paused reading does not count. Zero turns it off.
func (c *Conn) SetHeartbeat(interval time.Duration) {
	c.inner().Post(handoff.Event{Kind: handoff.HeartbeatSet, Interval: interval})
}

// Report has the server log and count a failure that no handler can return, as it would a handler's. It never blocks.
func (c *Conn) Report(failure error) { c.inner().Report(failure) }

// State returns the connection's value of type T, which starts as the zero value. Every call gives the same pointer.
// Unless [Server.Parallel] is above 1, a connection's handlers and hooks may use it without a lock.
func State[T any](c *Conn) *T { return handler.State[T](c.inner()) }
