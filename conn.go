package hsha

import (
	"crypto/tls"
	"iter"
	"net"
	"time"

	"github.com/hsha-go/hsha/io/transport"
)

// A Conn is a handle to one connection. Any goroutine may use it, also after the connection has closed.
type Conn transport.Conn

func (c *Conn) inner() *transport.Conn { return (*transport.Conn)(c) }

// ID is unique among the connections of one server.
func (c *Conn) ID() uint64 { return c.inner().ID() }

// RemoteAddr is the peer's address, or the client's that a trusted proxy named.
func (c *Conn) RemoteAddr() net.Addr { return c.inner().RemoteAddr() }

// LocalAddr is the address that the peer connected to.
func (c *Conn) LocalAddr() net.Addr { return c.inner().LocalAddr() }

// TLS describes the finished handshake. It is nil on a plain connection.
func (c *Conn) TLS() *tls.ConnectionState { return c.inner().TLS() }

// Send pushes a message that answers no request. It copies and frames the message and never blocks. The message
// follows the replies of the requests already started, so it cannot overtake its subscription's confirmation,
// and precedes those of the requests that start later.
//
// It fails with [net.ErrClosed] on a closed connection. A peer that is [Limits.MaxPending] behind on pushes is
// closed, and Send fails with [ErrSlowReceiver]. Pushes that wait behind an unfinished reply count too.
func (c *Conn) Send(message []byte) error { return c.inner().Send(message) }

// Broadcast is [Conn.Send] to many connections, which share one framed copy of the message. Connections that are
// closed or too far behind are passed over. It fails only if the codec cannot frame the message.
// Unlike with Send, the replies to a burst of pipelined requests that is under way may all come first.
//
// The message is queued after the iteration ends, so a lock that orders broadcasts must cover the whole call.
func Broadcast(message []byte, to iter.Seq[*Conn]) error {
	broadcast := transport.NewBroadcast(message)
	defer broadcast.Release()
	for c := range to {
		if err := broadcast.SendTo(c.inner()); err != nil {
			return err
		}
	}
	return nil
}

// Backlog is how far behind on pushes the peer is, in the bytes that count against [Limits.MaxPending].
// It is 0 once the connection is closing.
func (c *Conn) Backlog() int { return c.inner().Backlog() }

// Pause lets a handler slow its peer down without holding a worker: none of the connection's later requests starts
// for d. Replies and pushes still flow, and [Server.Shutdown] ends the pause.
func (c *Conn) Pause(d time.Duration) { c.inner().Pause(d) }

// Close stops reading, answers the requests already read, flushes and closes. It does not wait.
// A handler that wants no later request to run returns [ErrClose] instead.
func (c *Conn) Close() { c.inner().Close() }

// Abort closes the connection now, dropping what it is owed, and ends its handlers' contexts.
func (c *Conn) Abort() { c.inner().Abort() }

// SetHeartbeat closes the connection with [ErrHeartbeat] when no whole frame arrives for the interval, counted from
// now. Time for which the server has paused reading does not count. Zero turns it off.
func (c *Conn) SetHeartbeat(interval time.Duration) { c.inner().SetHeartbeat(interval) }

// State returns the connection's value of type T, which starts as the zero value. Every call gives the same pointer.
// Unless [Server.Parallel] is above 1, a connection's handlers and hooks may use it without a lock.
func State[T any](c *Conn) *T { return transport.State[T](c.inner()) }
