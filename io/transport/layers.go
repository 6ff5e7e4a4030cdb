package transport

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/session"
)

// openingTimeout covers the PROXY header and the TLS handshake, unless the read timeout is shorter.
const openingTimeout = 10 * time.Second

type stage uint8

const (
	awaitingProxy stage = iota
	shakingHands
	established
	abandoned // the connection is closing without having opened
)

// layers is what lies between a socket and its session: first PROXY, then TLS.
// Until they are through, the session is a stand-in that knows only how to close.
type layers struct {
	stage         stage
	due           session.Time
	proxyHeader   []byte
	remote, local net.Addr // as the proxy named them
	tls           *tlsLayer
	tlsState      *tls.ConnectionState
}

func (c *Conn) opening() bool { return c.layers != nil && c.layers.stage < established }

func (c *Conn) secure() bool { return c.layers != nil && c.layers.tls != nil }

// startOpening reports false if the connection needs no layers.
func (c *Conn) startOpening() bool {
	h := c.site.hub
	config := &h.engine.config
	proxied := c.peer.IsIP() && slices.ContainsFunc(config.ProxyFrom, func(trusted netip.Prefix) bool {
		return trusted.Contains(c.peer.AddrPort().Addr().WithZone(""))
	})
	if !proxied && config.TLS == nil {
		return false
	}
	c.layers = &layers{due: h.now() + openingTimeout}
	if timeout := config.Session.ReadTimeout; timeout > 0 {
		c.layers.due = h.now() + min(timeout, openingTimeout)
	}
	c.session.Init(h.openingEnv, h.now())
	if !proxied {
		c.layers.stage = shakingHands
	}
	return true
}

func openingConfig(config session.Config) session.Config {
	return session.Config{Codec: codec.Raw(), WriteTimeout: config.WriteTimeout, MaxPending: session.MaxRead}
}

func (l *layers) openingRoom() int {
	const room = 16 << 10
	if l.tls != nil {
		return max(room-l.tls.pipe.buffered(), 0)
	}
	return room
}

func (c *Conn) receiveThroughLayers(data []byte) {
	l := c.layers
	if l.stage == awaitingProxy {
		data = c.receiveProxyHeader(data)
	}
	switch {
	case len(data) == 0:
	case l.stage == shakingHands:
		c.receiveHandshake(data)
	case l.stage == established && l.tls != nil:
		c.receiveRecords(data)
	default:
		c.receivePlain(data)
	}
}

func (c *Conn) endLayers() {
	switch l := c.layers; {
	case l.stage == shakingHands && l.tls != nil:
		l.tls.pipe.end() // what has arrived may still complete the handshake
	case l.stage == shakingHands || l.stage == awaitingProxy && len(l.proxyHeader) == 0:
		c.abandonOpening(nil) // a health check
	case l.stage == awaitingProxy:
		c.failOpening(io.ErrUnexpectedEOF)
	case l.stage == established && l.tls != nil:
		l.tls.pipe.end()
		c.receiveRecords(nil)
	}
}

// establish replaces the stand-in with the connection's real session.
func (c *Conn) establish() {
	c.layers.stage = established
	c.session.Init(c.site.env, c.site.hub.now())
}

func (c *Conn) failOpening(err error) { c.abandonOpening(fmt.Errorf("%w: %w", errHandshake, err)) }

// abandonOpening closes a connection that has not opened yet, and does nothing to any other.
func (c *Conn) abandonOpening(cause error) {
	if !c.opening() {
		return
	}
	c.touch()
	c.layers.stage = abandoned
	if c.layers.tls != nil {
		c.layers.tls.pipe.cut()
	}
	now := c.site.hub.now()
	c.session.Close(cause, now)
	if c.is(ended) {
		c.session.ReceiveEOF(now)
	}
}

func (l *layers) dropOutput(lent bool) {
	if l.tls != nil {
		l.tls.dropOutput(lent)
	}
}
