package transport

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"time"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/mono"
	"github.com/hsha-go/hsha/io/internal/layer"
	"github.com/hsha-go/hsha/session"
)

const (
	// openingTimeout covers the PROXY header and the TLS handshake, unless the read timeout is shorter.
	openingTimeout = 10 * time.Second
	// mostBeforeHandshake is how much input may wait for a handshake's goroutine.
	mostBeforeHandshake = 32 << 10
)

func (p *Protocol) openingTime() time.Duration { return min(p.ReadTimeout, openingTimeout) }

// layers is what lies between one connection's socket and its session: first PROXY, then TLS.
type layers struct {
	conn  *conn
	proxy *layer.Proxy // until the header is whole
	tls   *layer.TLS
	ended bool // the socket's input has
}

// begin starts a new connection's session, behind the layers that it needs.
func (c *conn) begin(peer netip.Addr) {
	if c.endpoint.dial != nil {
		c.beginOutbound()
		return
	}
	p, peer := c.endpoint.protocol, peer.WithZone("")
	proxied := slices.ContainsFunc(p.ProxyFrom, func(trusted netip.Prefix) bool { return trusted.Contains(peer) })
	timeout := mono.Never
	if proxied || p.TLS != nil {
		c.layers, timeout = &layers{conn: c}, p.openingTime()
	}
	if c.session.Init(c.endpoint.env, c.now(), timeout); proxied {
		c.layers.proxy = new(layer.Proxy)
	} else {
		c.identified()
	}
}

// identified goes on once the client's address is known.
func (c *conn) identified() {
	switch config := c.endpoint.protocol.TLS; {
	case !c.endpoint.Datagrams && !c.endpoint.reactor.engine.admission.countAddress(c):
		c.abort(fault.ErrTooManyFromIP)
	case config != nil:
		c.layers.tls = layer.NewTLS(tls.Server, config, &c.handle, c.layers)
	default:
		c.session.Open(c.now())
	}
}

func (l *layers) shaking() bool { return l.tls != nil && l.tls.Shaking() }

func (l *layers) room() int {
	if l.shaking() && l.conn.session.Phase() <= session.Open {
		return max(mostBeforeHandshake-l.tls.Withheld(), 0)
	}
	return handoff.MaxRead
}

func (l *layers) receive(data []byte) {
	c := l.conn
	r := c.endpoint.reactor
	if l.proxy != nil && c.session.Phase() == session.Opening {
		data = l.receiveHeader(data)
	}
	switch {
	case len(data) == 0:
	case l.tls == nil || l.shaking() && c.session.Phase() > session.Open:
		c.session.Receive(data, r.now())
	case l.shaking():
		r.handshakes.Feed(l.tls, data)
		r.dispatcher.woke = true
		l.awaitHandshake()
	default:
		l.open(data)
	}
}

func (l *layers) receiveHeader(data []byte) []byte {
	c, proxy := l.conn, l.proxy
	rest, whole, err := proxy.Receive(data)
	switch c.session.Withhold(proxy.Withheld(), c.now()); {
	case err != nil:
		l.fail(err)
		return nil
	case whole:
		l.proxy = nil
		c.handle.SetLayered(func(l *handler.Layered) { l.Remote, l.Local = proxy.Remote, proxy.Local })
		c.identified()
	}
	return rest
}

func (l *layers) open(records []byte) {
	c := l.conn
	r := c.endpoint.reactor
	err := l.tls.Open(records, r.scratch.plaintext(), func(plain []byte) { c.session.Receive(plain, r.now()) })
	switch c.session.Withhold(l.tls.Withheld(), r.now()); {
	case errors.Is(err, io.EOF):
		c.endInput(false)
	case err != nil:
		c.session.EndInput(err)
	}
}

func (l *layers) end() {
	c := l.conn
	switch l.ended = true; {
	case c.session.Phase() > session.Open || !l.shaking() && l.proxy == nil:
		c.endInput(l.tls != nil) // after close_notify, this is no news
	case l.proxy != nil && l.proxy.Withheld() > 0:
		l.fail(io.ErrUnexpectedEOF)
	case l.proxy != nil || !l.tls.Heard():
		c.endInput(false) // a health check
	default:
		c.endpoint.reactor.handshakes.EndInput(l.tls)
	}
}

func (l *layers) fail(err error) {
	c := l.conn
	c.Touch()
	c.endpoint.dial.report(err)
	if c.session.EndInput(fmt.Errorf("%w: %w", fault.ErrHandshake, err)); l.shaking() {
		c.endpoint.reactor.handshakes.Abandon(l.tls)
	}
	if l.ended {
		c.endInput(true)
	}
}

func (l *layers) HandshakeWaits() {
	l.conn.Touch()
	l.awaitHandshake()
}

// awaitHandshake counts a handshake as a frame that is arriving, which gives one in an open session a timeout.
func (l *layers) awaitHandshake() { l.conn.session.Withhold(max(l.tls.Withheld(), 1), l.conn.now()) }

func (l *layers) HandshakeEnded(err error) {
	c := l.conn
	if panicErr, ok := errors.AsType[*fault.PanicError](err); ok {
		c.endpoint.reactor.engine.log.panicked(&c.handle, panicErr)
	}
	if err != nil {
		l.fail(err)
		return
	}
	c.Touch()
	state := l.tls.State()
	if c.handle.SetLayered(func(l *handler.Layered) { l.TLS = state }); c.session.Phase() == session.Opening {
		c.opened()
	}
	if l.open(nil); l.ended {
		c.endInput(true)
	}
}

// seal turns the session's output into what the socket should get next.
func (l *layers) seal(pieces [][]byte) [][]byte {
	r := l.conn.endpoint.reactor
	wire, err := l.tls.Seal(pieces, r.scratch.plaintext(), r.keeper.Account.Share())
	if clear(pieces); err != nil {
		l.conn.abort(err)
	}
	if len(wire) == 0 {
		return nil
	}
	return append(pieces[:0], wire)
}

// settle follows the session into its close.
func (l *layers) settle(shut session.Shut) {
	c := l.conn
	if l.shaking() && c.session.Phase() > session.Open {
		c.endpoint.reactor.handshakes.Abandon(l.tls)
		if c.session.Load().Unsent > 0 { // pushes that cannot be sealed
			c.abort(fault.ErrHandshake)
		}
		if l.ended {
			c.endInput(true)
		}
	}
	if shut >= session.ShutWrite && c.shut < session.ShutWrite {
		l.tls.CloseWrite()
		c.flush()
	}
}

// release returns the cause of the close, as the operator should see it.
func (l *layers) release(cause error) error {
	if l.shaking() {
		l.conn.endpoint.reactor.handshakes.Abandon(l.tls)
	}
	if l.tls != nil {
		l.tls.DropOutput(l.conn.socket.Sending())
	}
	if (l.shaking() || l.proxy != nil) && errors.Is(cause, fault.ErrReadTimeout) {
		return fmt.Errorf("%w: %w", fault.ErrHandshake, cause)
	}
	return cause
}
