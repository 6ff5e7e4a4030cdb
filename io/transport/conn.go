package transport

import (
	"crypto/tls"
	"net"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/io/reactor"
	"github.com/hsha-go/hsha/io/socket"
	"github.com/hsha-go/hsha/session"
	"github.com/hsha-go/hsha/workers"
)

// A Conn is one connection, and its own handle: it is never reused, so a late event finds a closed session and not
// another peer. Any goroutine may call its exported methods, which package hsha documents; Ready is the reactor's.
type Conn struct {
	// Fixed before user code sees the connection.
	site   *site
	layers *layers // nil on a plain connection
	id     uint64
	peer   socket.Address

	// Shared.
	link    workers.Link
	backlog session.Backlog
	states  atomic.Pointer[stateEntry]
	mute    atomic.Bool // takes no more pushes

	// The reactor's.
	flags   connFlags
	fd      int32
	index   int32 // in the hub's conns
	timer   *reactor.Timer
	session session.Session
}

// ID is unique within the engine.
func (c *Conn) ID() uint64 { return c.id }

// RemoteAddr is the peer's address.
func (c *Conn) RemoteAddr() net.Addr {
	if c.layers != nil && c.layers.remote != nil {
		return c.layers.remote
	}
	return c.peer.Addr(c.site.local.Network())
}

// LocalAddr is the address that the peer connected to.
func (c *Conn) LocalAddr() net.Addr {
	if c.layers != nil && c.layers.local != nil {
		return c.layers.local
	}
	return c.site.local
}

// TLS describes the handshake, if there was one.
func (c *Conn) TLS() *tls.ConnectionState {
	if c.layers == nil {
		return nil
	}
	return c.layers.tlsState
}

// Post implements workers.Conn.
func (c *Conn) Post(event session.Event) { c.site.hub.results.Post(result{conn: c, event: event}) }

// Link implements workers.Conn.
func (c *Conn) Link() *workers.Link { return &c.link }

// Service implements workers.Conn.
func (c *Conn) Service() *workers.Service { return c.site.service }

// Close closes after the replies owed.
func (c *Conn) Close() {
	if !c.mute.Swap(true) {
		c.Post(session.Event{Kind: session.CloseAsked})
	}
}

// Abort closes now.
func (c *Conn) Abort() { c.postAbort(session.ErrAborted) }

func (c *Conn) postAbort(cause error) {
	c.mute.Store(true)
	c.Post(session.Event{Kind: session.AbortAsked, Err: cause})
	c.link.Halt()
}

// SetHeartbeat sets the longest time between frames.
func (c *Conn) SetHeartbeat(interval time.Duration) {
	c.Post(session.Event{Kind: session.HeartbeatSet, Interval: interval})
}

// Pause delays the connection's next request.
func (c *Conn) Pause(d time.Duration) {
	c.Post(session.Event{Kind: session.DelayAsked, Interval: d})
	c.link.Halt()
}

// Backlog is the pushed bytes that are not written yet.
func (c *Conn) Backlog() int {
	if c.mute.Load() {
		return 0
	}
	return c.backlog.Bytes()
}

// stateEntry is a list of pointers, one per type.
type stateEntry struct {
	pointer any
	next    *stateEntry
}

// State returns the connection's value of type T.
func State[T any](c *Conn) *T {
	for {
		head := c.states.Load()
		for entry := head; entry != nil; entry = entry.next {
			if value, ok := entry.pointer.(*T); ok {
				return value
			}
		}
		c.states.CompareAndSwap(head, &stateEntry{pointer: new(T), next: head})
	}
}
