package admin

import (
	stdlog "log"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/net/netutil"
)

const (
	// maxConns keeps the endpoint's clients within the descriptors that the service leaves in reserve.
	maxConns       = 64
	requestTimeout = 5 * time.Second
	writeTimeout   = 30 * time.Second // pprof extends it by the length of a profile
	idleTimeout    = 2 * time.Minute
	closePatience  = time.Second
)

// An Endpoint is an HTTP server on one listener.
type Endpoint struct {
	server   http.Server
	listener net.Listener
	busy     sync.WaitGroup // the accept loop and each connection
}

// Serve starts answering in the background.
func Serve(listener net.Listener, handler http.Handler, log zerolog.Logger) *Endpoint {
	e := &Endpoint{listener: netutil.LimitListener(listener, maxConns)}
	e.server = http.Server{
		Handler:        handler,
		ReadTimeout:    requestTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       stdlog.New(log.With().Str(zerolog.LevelFieldName, "warn").Logger(), "", 0),
		ConnState:      e.track,
	}
	e.busy.Go(func() { _ = e.server.Serve(e.listener) })
	return e
}

func (e *Endpoint) track(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		e.busy.Add(1)
	case http.StateClosed:
		e.busy.Done()
	default:
	}
}

// Close stops accepting and gives the connections already accepted a moment to be answered. The server's own Shutdown
// would drop a request that arrives on one of them, and so fail a probe during a hand-over.
func (e *Endpoint) Close() {
	_ = e.listener.Close()
	e.server.SetKeepAlivesEnabled(false)
	quiet := make(chan struct{})
	go func() {
		e.busy.Wait()
		close(quiet)
	}()
	select {
	case <-quiet:
	case <-time.After(closePatience):
	}
	_ = e.server.Close()
}
