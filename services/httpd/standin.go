package httpd

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/hsha-go/hsha"
)

// A standIn is the value of http.ServerContextKey. Handlers register their shutdown callbacks there, and without it
// httputil.ReverseProxy would pass half a response for a whole one. Stopping either server stops the other.
type standIn struct {
	http.Server
	server *hsha.Server
	tied   sync.Once

	stopping atomic.Bool
	// stopped ends as stopping is set, for the hijacked connections, which the server does not stop by itself.
	stopped context.Context
}

func (s *standIn) prepare(server *hsha.Server) {
	s.server, s.TLSConfig = server, server.TLS
	s.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){} // Serve would else change TLSConfig.
	callers := server.OnShutdown
	var stop context.CancelFunc
	s.stopped, stop = context.WithCancel(context.Background())
	server.OnShutdown = func() {
		first := !s.stopping.Swap(true)
		if stop(); first {
			// Given a context that has ended, it starts each callback on a goroutine and waits for nothing.
			_ = s.Shutdown(s.stopped)
		}
		if callers != nil {
			callers()
		}
	}
	s.RegisterOnShutdown(func() {
		if !s.stopping.Swap(true) {
			_ = server.Shutdown(context.Background()) // With no deadline, it drops nothing.
		}
	})
}

// get returns the server for a handler.
func (s *standIn) get() *http.Server {
	s.tied.Do(s.tie)
	return &s.Server
}

// tie gives the stand-in a request that lasts until the server has stopped, so that its Shutdown has that to wait for
// and its Close that to close. net/http answers "OPTIONS *" by itself, once it has read the body.
func (s *standIn) tie() {
	ours, theirs := net.Pipe()
	if _ = s.Serve(&loneListener{theirs}); s.stopping.Load() {
		_ = ours.Close() // A stand-in that is stopping takes no request.
		return
	}
	_, _ = io.WriteString(ours, "OPTIONS * HTTP/1.1\r\nHost:\r\nContent-Length: 2\r\n\r\n")
	_, err := io.WriteString(ours, "1")
	if err != nil {
		return // Likewise.
	}
	go func() {
		if _, err := ours.Read(make([]byte, 1)); err == io.EOF { //nolint:errorlint // A pipe returns it bare.
			_ = s.server.Close()
		}
	}()
	context.AfterFunc(s.stopped, func() {
		_ = s.server.Shutdown(context.Background())
		_ = ours.Close()
	})
}
