package transport

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/internal/mono"
	"github.com/hsha-go/hsha/io/internal/driver"
	"github.com/hsha-go/hsha/io/internal/layer"
	"github.com/hsha-go/hsha/io/socket"
	"github.com/hsha-go/hsha/session"
)

// A Home is one reactor, as a place for outbound connections. Any goroutine may use it.
type Home struct{ reactor *reactor }

// HomeOf returns the reactor of a connection.
func HomeOf(c *handler.Conn) Home { return Home{c.Endpoint().Home.(*reactor)} }

// Home returns the reactor of the request that ctx belongs to, if that is one of the engine's, and else the first.
func (e *Engine) Home(ctx context.Context) Home {
	if c, _ := handler.ConnOf(ctx); c != nil && HomeOf(c).reactor.engine == e {
		return HomeOf(c)
	}
	return Home{e.serving[0]}
}

// Engine is the one that the reactor belongs to.
func (h Home) Engine() *Engine { return h.reactor.engine }

// Panicked logs and counts a panic in the user's code.
func (h Home) Panicked(err *fault.PanicError) { h.reactor.engine.log.panicked(nil, err) }

// MaxMemory is the engine's budget.
func (e *Engine) MaxMemory() int { return e.config.MaxMemory }

// A dial is an outbound connection's way to its caller.
type dial struct {
	tls    *tls.Config
	handle atomic.Pointer[handler.Conn]
	opened chan error // or nil, once it has been told
}

// report may be called for any connection, and again.
func (d *dial) report(err error) {
	if d != nil && d.opened != nil {
		d.opened <- err
		d.opened = nil
	}
}

// Dial connects to "host:port" or "unix:/path", and returns once the protocol's TLS handshake, if any, is through.
func (h Home) Dial(ctx context.Context, p *Protocol, address string) (*handler.Conn, error) {
	r := h.reactor
	options := p.socketOptions()
	if p.Calls != nil { // a client can connect again, so it need not give keep-alive all its time
		options.Silence = min(options.Silence, p.WriteTimeout)
	}
	sock, remote, local, err := r.driver.Dial(ctx, address, options)
	if err != nil {
		return nil, err
	}
	opened := make(chan error, 1)
	d := &dial{tls: clientTLS(p.TLS, address), opened: opened}
	posted := r.loop.Post(func() {
		if r.stop.forced || r.engine.allServed() && r.conns.empty() {
			r.driver.Discard(sock)
			d.report(fault.ErrServerClosed)
			return
		}
		e := r.newEndpoint(p, local)
		e.dial = d
		r.engine.admission.open.Add(1)
		e.adopt(sock, driver.AddrPort(remote))
	})
	if !posted {
		r.driver.Discard(sock)
		return nil, fault.ErrServerClosed
	}
	select {
	case err = <-opened:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err == nil {
		return d.handle.Load(), nil
	}
	r.loop.Post(func() {
		if c := d.handle.Load(); c != nil {
			c.Abort(err)
		}
	})
	return nil, err
}

func clientTLS(config *tls.Config, address string) *tls.Config {
	if config != nil && config.ServerName == "" {
		_, hostPort := socket.SplitAddress(address)
		config = config.Clone()
		config.ServerName, _, _ = net.SplitHostPort(hostPort) // crypto/tls names the cause if there is none
	}
	return config
}

func (c *conn) beginOutbound() {
	e, timeout := c.endpoint, mono.Never
	if e.dial.handle.Store(&c.handle); e.dial.tls != nil {
		timeout = e.protocol.openingTime()
	}
	if c.session.Init(e.env, c.now(), timeout); e.dial.tls == nil {
		c.opened()
		return
	}
	c.layers = &layers{conn: c}
	c.layers.tls = layer.NewTLS(tls.Client, e.dial.tls, &c.handle, c.layers)
	e.reactor.handshakes.Begin(c.layers.tls)
}

// opened starts the session of a connection whose layers are through. One that has been dialled with no handler
// keeps its input until it is joined.
func (c *conn) opened() {
	if c.session.Open(c.now()); c.endpoint.Handler == nil {
		c.session.Suspend(false)
	}
	c.endpoint.dial.report(nil)
}

// Calls is what a stop needs to know of a client's connection.
type Calls interface {
	// Drain refuses new calls, and reports whether the others have their outcomes.
	Drain() (done bool)
	// Awaited counts the calls whose answers somebody waits for.
	Awaited() int
}

// allServed says that a stop has answered the requests of every reactor. Until then, any may need another's clients.
func (e *Engine) allServed() bool { return int(e.stop.served.Load()) == len(e.reactors) }

// closeClients ends each turn of a stop, and acts once no request needs the outbound connections.
func (r *reactor) closeClients() {
	if !r.conns.onlyServing() {
		return
	}
	e := r.engine
	if !r.stop.served {
		if r.stop.served = true; int(e.stop.served.Add(1)) == len(e.reactors) {
			for _, other := range e.reactors {
				other.loop.Post(func() {}) // for one more turn
			}
		}
	}
	if !e.allServed() {
		return
	}
	for c := range r.conns.all() {
		if calls := c.endpoint.protocol.Calls; c.session.Phase() <= session.Open && (calls == nil || calls.Drain()) {
			c.Touch()
			c.session.Close(fault.ErrServerClosed, r.now())
		}
	}
}
