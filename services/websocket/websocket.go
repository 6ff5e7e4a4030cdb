// Package websocket serves an ordinary [hsha.Server]'s Handler and hooks over WebSocket (RFC 6455), with optional
// compression (RFC 7692). Each message is a request, and each reply or push is a message.
//
// [NewServer] takes a port of its own, and [NewRoute] one route of an httpd application. Either way the frames are
// found on the reactor, and an idle connection has no goroutine and no buffer.
package websocket

import (
	"cmp"
	"net/http"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/services/httpd"
)

// The types of message, for [hsha.Tag], [hsha.SetTag] and [hsha.Conn.SendTag]. A reply has its request's type.
const (
	// Text must be UTF-8. Sending anything else as Text fails.
	Text   codec.Tag = opText
	Binary codec.Tag = opBinary
)

// Options are the settings that only WebSocket has. The zero value is ready to use.
type Options struct {
	// Origins lists the other sites whose pages may connect, such as "https://example.com", "*.example.com" or "*".
	// Pages of the server's own origin, and clients that name none, always may.
	Origins []string
	// Subprotocols lists those that the server speaks, best first. See [Subprotocol].
	Subprotocols []string
	// Compress agrees to permessage-deflate. Each message is compressed by itself, so connections keep no state.
	Compress bool
	// BinaryPushes makes Send and Broadcast push Binary messages instead of Text.
	BinaryPushes bool
	// Heartbeat, if set, closes a connection that has sent nothing for so long, and pings it three times meanwhile.
	Heartbeat time.Duration
	// Fallback answers the requests that do not ask for WebSocket. Without it they get 426 Upgrade Required.
	Fallback http.Handler
}

// NewRoute returns the handler that turns a request of an [httpd] server into a connection of app's.
//
// It copies app's Handler, hooks and per-connection settings now, and leaves app itself alone. The Codec is not used,
// and listeners, TLS, workers and memory are the HTTP server's. The contexts of app's handlers and hooks carry the
// values that middleware has put into the request's.
func NewRoute(app *hsha.Server, o Options) (http.Handler, error) {
	r, err := newRoute(app, o)
	if err != nil {
		return nil, err
	}
	r.keepsValues = true
	return r, nil
}

// NewServer returns a server that answers WebSocket handshakes at any path. It starts as a copy of app, whose Codec is
// not used, and any field may be changed until it starts. App itself is left alone, so it can serve other listeners.
func NewServer(app *hsha.Server, o Options) *hsha.Server {
	server, prepareApp := settingsOf(app), app.Prepare
	server.Prepare = func(s *hsha.Server) error {
		if prepareApp != nil {
			if err := prepareApp(s); err != nil {
				return err
			}
		}
		app := settingsOf(s)
		app.Prepare, app.OnShutdown = nil, nil
		r, err := newRoute(app, o)
		if err != nil {
			return err
		}
		return serveHandshakes(s, r)
	}
	return server
}

// serveHandshakes makes s the HTTP server in front of a route.
func serveHandshakes(s *hsha.Server, r *route) error {
	web := httpd.NewServer(r)
	s.Codec, s.Handler, s.OnError, s.CancelAtEOF = web.Codec, r.before(web.Handler), web.OnError, web.CancelAtEOF
	s.OnOpen, s.OnDrain, s.OnClose, s.OnFarewell = web.OnOpen, web.OnDrain, web.OnClose, web.OnFarewell
	s.Inline, s.Parallel, s.Unordered, s.OneWay = false, 0, false, false
	s.Prepare = web.Prepare // for a second try at starting
	// A limit meant for short messages must not refuse a browser's headers.
	const leastHead = 16 << 10
	if l := &s.Limits; 0 < l.MaxFrame && l.MaxFrame < leastHead && (l.MaxMemory <= 0 || l.MaxMemory >= 4*leastHead) {
		l.MaxFrame = leastHead
	}
	// Here HTTP's own defaults give way to those of any server.
	s.Workers, s.Limits.IdleTimeout = cmp.Or(s.Workers, hsha.DefaultWorkers), cmp.Or(s.Limits.IdleTimeout, hsha.Off)
	return web.Prepare(s)
}

// Subprotocol returns the first of [Options.Subprotocols] that c's client offered, or "" if there was none.
func Subprotocol(c *hsha.Conn) string { return string(*hsha.State[subprotocol](c)) }

type subprotocol string
