package httpd

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hsha-go/hsha"
)

// DefaultIdleTimeout is how long a server from [NewServer] waits for a client: for its next request, or for more of
// the present one.
const DefaultIdleTimeout = 2 * time.Minute

var errInline = errors.New("httpd: Server.Inline cannot be used, because HTTP handlers block")

// prepare is the server's Prepare.
func (s *service) prepare(server *hsha.Server) error {
	if server.Inline {
		return errInline
	}
	server.Workers = cmp.Or(server.Workers, hsha.Off)
	limits := &server.Limits
	limits.RequestTimeout = cmp.Or(limits.RequestTimeout, hsha.Off)
	limits.IdleTimeout = cmp.Or(limits.IdleTimeout, DefaultIdleTimeout)
	limits.ReadTimeout = cmp.Or(limits.ReadTimeout, DefaultIdleTimeout)
	server.TLS = s.http2.negotiating(server.TLS)
	s.standIn.TLSConfig = server.TLS
	s.joinShutdowns(server)
	return s.http2.prepare(server)
}

// joinShutdowns makes a Shutdown of either the server or its stand-in stop both.
func (s *service) joinShutdowns(server *hsha.Server) {
	callers := server.OnShutdown
	var stop context.CancelFunc
	s.stopped, stop = context.WithCancel(context.Background())
	server.OnShutdown = func() {
		defer stop()
		if !s.stopping.Swap(true) {
			// It has no connection to wait for, and starts each callback on a goroutine.
			_ = s.standIn.Shutdown(context.Background())
		}
		if callers != nil {
			callers()
		}
	}
	s.standIn.RegisterOnShutdown(func() {
		if !s.stopping.Swap(true) {
			_ = server.Shutdown(context.Background()) // With no deadline, it drops nothing.
		}
	})
}
