package httpd

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"slices"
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
	server.TLS = offeringHTTP1(server.TLS)
	s.standIn.TLSConfig = server.TLS
	s.joinShutdowns(server)
	return nil
}

// joinShutdowns makes a Shutdown of either the server or its stand-in stop both.
func (s *service) joinShutdowns(server *hsha.Server) {
	callers := server.OnShutdown
	server.OnShutdown = func() {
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

// offeringHTTP1 returns config, or a copy in which no client can negotiate HTTP/2 and every client HTTP/1.1.
// Configurations made for net/http, such as autocert's, list h2 first.
func offeringHTTP1(config *tls.Config) *tls.Config {
	config = withHTTP1Protocols(config)
	if config == nil || config.GetConfigForClient == nil {
		return config
	}
	choose := config.GetConfigForClient
	config = config.Clone()
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		chosen, err := choose(hello)
		return withHTTP1Protocols(chosen), err
	}
	return config
}

func withHTTP1Protocols(config *tls.Config) *tls.Config {
	const http1, http2 = "http/1.1", "h2"
	if config == nil || len(config.NextProtos) == 0 {
		return config
	}
	offered := slices.DeleteFunc(slices.Clone(config.NextProtos), func(name string) bool { return name == http2 })
	if !slices.Contains(offered, http1) {
		offered = append(offered, http1)
	}
	if !slices.Equal(offered, config.NextProtos) {
		config = config.Clone()
		config.NextProtos = offered
	}
	return config
}
