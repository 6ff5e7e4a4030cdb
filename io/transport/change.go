package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/io/internal/layer"
	"github.com/hsha-go/hsha/session"
)

// A change is what a connection becomes at a request's boundary. Either may be nil.
type change struct {
	protocol *Protocol
	tls      *tls.Config
}

// changes is a reactor's connections that are changing, and what it has made for those that have.
type changes struct {
	pending   map[*conn]change
	endpoints cache[[2]*Protocol, endpoint]
	relays    cache[*Protocol, Protocol]
}

// Switch has another protocol serve the connection of the running handler that ctx belongs to.
func Switch(ctx context.Context, p *Protocol) error { return changeAt(ctx, change{protocol: p}) }

// StartTLS is Switch for a server's TLS handshake.
func StartTLS(ctx context.Context, config *tls.Config) error {
	if conn, _ := handler.ConnOf(ctx); conn != nil && conn.Layered() != nil && conn.Layered().TLS != nil {
		return errors.New("hsha: the connection has TLS already")
	}
	return changeAt(ctx, change{tls: config})
}

func changeAt(ctx context.Context, to change) error {
	return handler.AtBoundary(ctx, func(handle *handler.Conn) {
		if c := HomeOf(handle).reactor.conns.find(handle); c != nil {
			c.change(to)
		}
	})
}

// Join has each of two connections relay its input to the other.
func Join(a, b *handler.Conn) {
	if a.Endpoint().Datagrams || b.Endpoint().Datagrams {
		panic("hsha: the sender of a datagram cannot be joined")
	}
	a.Pair(b)
	b.Pair(a)
	for _, pair := range [...][2]*handler.Conn{{a, b}, {b, a}} {
		handle, other, r := pair[0], pair[1], HomeOf(pair[0]).reactor
		posted := handle.Do(func() {
			c := r.conns.find(handle)
			if c != nil {
				c.change(change{protocol: r.changes.relayAfter(c.endpoint.protocol)})
			} else {
				other.Abort(fault.ErrPartnerFailed)
			}
		})
		if !posted {
			other.Abort(fault.ErrPartnerFailed)
		}
	}
}

func (cs *changes) relayAfter(last *Protocol) *Protocol {
	if cs.relays[last] == nil {
		cs.relays.put(last, &Protocol{Protocol: handler.Relay(last.Config), BaseContext: last.BaseContext})
	}
	return cs.relays[last]
}

func (c *conn) change(to change) {
	cs := &c.endpoint.reactor.changes
	if cs.pending == nil {
		cs.pending = map[*conn]change{}
	}
	asked := cs.pending[c] // by the same request
	cs.pending[c], c.in = change{cmp.Or(to.protocol, asked.protocol), cmp.Or(to.tls, asked.tls)}, c.in|inChanges
	c.unsettle()
	c.session.Suspend(to.tls != nil)
}

func (c *conn) changeWhenDue() {
	cs := &c.endpoint.reactor.changes
	to := cs.pending[c]
	due := c.session.Suspended(to.tls != nil) && (to.tls == nil || !c.socket.Sending())
	if !due && c.session.Phase() <= session.Finishing {
		return
	}
	delete(cs.pending, c)
	if c.in &^= inChanges; !due {
		if to.protocol != nil && to.protocol.HalfOpen {
			c.handle.Unpair()
		}
		return
	}
	if to.protocol != nil && to.protocol != c.endpoint.protocol {
		c.endpoint = cs.endpointAfter(c.endpoint, to.protocol)
		c.handle.SetEndpoint(&c.endpoint.Endpoint)
	}
	if to.tls != nil {
		c.startTLS(to.tls)
	} else {
		c.session.Switch(c.endpoint.env, false)
	}
}

func (cs *changes) endpointAfter(old *endpoint, p *Protocol) *endpoint {
	if old.dial != nil { // it has its endpoint to itself
		e := old.reactor.newEndpoint(p, old.Local)
		e.dial, e.driver = old.dial, old.driver
		return e
	}
	key := [2]*Protocol{old.protocol, p}
	if e := cs.endpoints[key]; e != nil && e.Local == old.Local && e.driver == old.driver {
		return e
	}
	e := old.reactor.newEndpoint(p, old.Local)
	e.driver = old.driver
	return cs.endpoints.put(key, e)
}

// startTLS comes once the last plain reply is written. What has arrived since its request goes to the handshake.
func (c *conn) startTLS(config *tls.Config) {
	arrived := c.session.Switch(c.endpoint.env, true)
	defer arrived.Release()
	c.layers = &layers{conn: c}
	c.layers.tls = layer.NewTLS(tls.Server, config, &c.handle, c.layers)
	if c.layers.awaitHandshake(); arrived != nil {
		c.layers.receive(arrived.B)
	}
}
