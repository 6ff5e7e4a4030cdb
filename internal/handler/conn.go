// Package handler is what the user's code runs in and holds: a [Runner], which calls it and keeps its panics to the
// one request, and contexts, replies and connections' handles, which any goroutine may use.
//
// Nothing here touches a descriptor or a session: it posts messages to a reactor.
package handler

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
	"github.com/hsha-go/hsha/wake"
)

// A Protocol is the user's code and the settings for running it. Package hsha documents the functions.
type Protocol struct {
	handoff.Config
	Handler func(ctx context.Context, c *Conn, request, reply []byte) ([]byte, error)
	OnOpen  func(ctx context.Context, c *Conn) error
	OnDrain func(ctx context.Context, c *Conn)
	OnClose func(c *Conn, cause error)
	OnError func(c *Conn, err error, request, reply []byte) ([]byte, bool)
	// OnFarewell runs on the reactor.
	OnFarewell func(c *Conn, cause error) []byte
	// Datagrams says that replies cannot be streamed.
	Datagrams bool
	// Strict says that they cannot be streamed without framing.
	Strict bool
}

// A Host is what all the connections of an engine share.
type Host struct {
	Budget *memory.Budget
	Epoch  time.Time
	// OnFailure, which must not block, is told of each failure of a request, and whether that closes the connection.
	OnFailure func(c *Conn, err error, closes bool)
	// Tasks counts the goroutines that may run the user's code, for a stop to wait for.
	Tasks sync.WaitGroup

	thrift thrift
}

// An Endpoint is what the connections of one protocol, local address and reactor share, so that each need not hold it.
type Endpoint struct {
	*Protocol
	Host    *Host
	Mailbox *wake.Queue[Message]
	Local   net.Addr
	// Values gives the values of every context.
	Values context.Context
	// Home is the reactor, which only package transport can name.
	Home any
}

// A Message is an event on its way to a connection's session, or a push on its way to many.
type Message struct {
	handoff.Event
	Conn     *Conn
	Audience *Audience
	// Do, if set, is called on the reactor in place of the event, whatever has become of the connection.
	Do func()
}

// A Conn is a connection as any goroutine may use it. It is never reused, so a late message finds a closed session and
// not another peer. Package hsha documents its methods.
type Conn struct {
	id    uint64
	ip    [16]byte // with port, a third smaller than a netip.AddrPort
	port  uint16
	hasIP bool
	slot  int32
	// news tells a batch between two requests, before the reactor could, that it is halted or has been pushed to.
	news     atomic.Uint32
	endpoint atomic.Pointer[Endpoint]
	layered  atomic.Pointer[Layered] // nil on a plain connection

	backlog   handoff.Backlog
	watchlist atomic.Pointer[watchlist] // nil until something waits on a context
	states    atomic.Pointer[stateEntry]
}

// Layered is what a PROXY header, a TLS handshake and the application have told of a connection. Any field may be nil.
type Layered struct {
	Remote, Local net.Addr
	TLS           *tls.ConnectionState
	// Values come before the endpoint's.
	Values context.Context
}

// Init is called before any other goroutine sees the connection. The slot is how its reactor finds the rest.
func (c *Conn) Init(id uint64, slot int32, peer netip.AddrPort, e *Endpoint) {
	c.id, c.slot, c.ip, c.port, c.hasIP = id, slot, peer.Addr().As16(), peer.Port(), peer.IsValid()
	if c.endpoint.Store(e); peer.Addr().Zone() != "" {
		c.layered.Store(&Layered{Remote: c.addressOf(peer)})
	}
}

// ID is as given to Init.
func (c *Conn) ID() uint64 { return c.id }

// Slot is as given to Init.
func (c *Conn) Slot() int32 { return c.slot }

// Backlog counts the connection's pushes.
func (c *Conn) Backlog() *handoff.Backlog { return &c.backlog }

// Layered is nil until SetLayered.
func (c *Conn) Layered() *Layered { return c.layered.Load() }

// SetLayered changes a copy, which then takes the place of what Layered returns.
func (c *Conn) SetLayered(change func(*Layered)) {
	for {
		old, fresh := c.layered.Load(), new(Layered)
		if old != nil {
			*fresh = *old
		}
		if change(fresh); c.layered.CompareAndSwap(old, fresh) {
			return
		}
	}
}

// SetValues gives later requests the values of a context.
func (c *Conn) SetValues(values context.Context) {
	c.SetLayered(func(l *Layered) { l.Values = values })
	c.halt() // the rest of a batch would get contexts with the old values
}

// Endpoint changes with the connection's protocol.
func (c *Conn) Endpoint() *Endpoint { return c.endpoint.Load() }

// RemoteAddr is the peer's address.
func (c *Conn) RemoteAddr() net.Addr {
	if l := c.layered.Load(); l != nil && l.Remote != nil {
		return l.Remote
	}
	return c.addressOf(netip.AddrPortFrom(netip.AddrFrom16(c.ip).Unmap(), c.port))
}

func (c *Conn) addressOf(peer netip.AddrPort) net.Addr {
	switch network := c.endpoint.Load().Local.Network(); {
	case !c.hasIP:
		return &net.UnixAddr{Net: network, Name: "@"}
	case network == "udp":
		return net.UDPAddrFromAddrPort(peer)
	}
	return net.TCPAddrFromAddrPort(peer)
}

// LocalAddr is the address that the peer connected to.
func (c *Conn) LocalAddr() net.Addr {
	if l := c.layered.Load(); l != nil && l.Local != nil {
		return l.Local
	}
	return c.endpoint.Load().Local
}

// Post sends an event to the connection's session.
func (c *Conn) Post(event handoff.Event) {
	c.endpoint.Load().Mailbox.Post(Message{Event: event, Conn: c})
}

// Do has f called on the connection's reactor, in order with its events. It reports false if that has stopped.
func (c *Conn) Do(f func()) bool { return c.endpoint.Load().Mailbox.Post(Message{Conn: c, Do: f}) }

// CloseWrite ends the output after what has been pushed.
func (c *Conn) CloseWrite() {
	c.backlog.Change(handoff.Ended)
	c.Post(handoff.Event{Kind: handoff.OutputEnded})
}

// Interrupt is Post for an event that the session must see before the next request starts.
func (c *Conn) Interrupt(event handoff.Event) {
	c.Post(event)
	c.halt()
}

const (
	halted uint32 = 1 << iota
	pushedTo
)

func (c *Conn) halt() { c.tell(halted) }

func (c *Conn) tell(news uint32) {
	if c.news.Load()&news == 0 {
		c.news.Or(news)
	}
}

// Abort closes now.
func (c *Conn) Abort(cause error) {
	c.backlog.Change(handoff.Ended)
	c.Interrupt(handoff.Event{Kind: handoff.AbortAsked, Err: cause})
}

func (c *Conn) now() mono.Time { return time.Since(c.endpoint.Load().Host.Epoch) }

// stateEntry is a list of pointers, one per type.
type stateEntry struct {
	pointer any
	next    *stateEntry
}

// State returns the connection's value of type T.
func State[T any](c *Conn) *T {
	for {
		head := c.states.Load()
		if value := findState[T](c); value != nil {
			return value
		}
		c.states.CompareAndSwap(head, &stateEntry{pointer: new(T), next: head})
	}
}

func findState[T any](c *Conn) *T {
	for entry := c.states.Load(); entry != nil; entry = entry.next {
		if value, ok := entry.pointer.(*T); ok {
			return value
		}
	}
	return nil
}
