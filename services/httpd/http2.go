package httpd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha"
)

// preface is how a client opens HTTP/2.
const preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

// These bound what net/http holds for one connection.
const (
	maxStreams    = 100
	maxHTTP2Frame = 16 << 10
	maxHTTP2Head  = 64 << 10
	receiveWindow = 256 << 10
	// These stand for stacks and buffers.
	connCost, streamCost = 32 << 10, 32 << 10
)

// An http2Service is what a server's HTTP/2 connections share.
type http2Service struct {
	cleartext bool
	limits    hsha.Limits
	places    chan struct{}             // one for each handler that is at work, or nil if Workers is off
	refused   atomic.Pointer[time.Time] // when a stream or connection last found no memory

	conns     atomic.Int64
	crowdedAt int64 // twice as many connections are the most
}

func (h *http2Service) prepare(server *hsha.Server) (err error) {
	if server.Workers > 0 {
		h.places = make(chan struct{}, server.Workers)
	}
	limits := server.Limits
	if server.Host != nil {
		limits.MaxMemory = server.Host.Limits.MaxMemory
	}
	h.limits, err = limits.Resolved()
	// At their most, connections stay short of the half from which the server saves memory.
	if h.crowdedAt = math.MaxInt32; h.limits.MaxMemory != hsha.Off {
		h.crowdedAt = int64(max(h.limits.MaxMemory/5/connCost, 1))
	}
	return err
}

// crowded reports whether clients that can should speak HTTP/1.1, whose idle connections are far smaller.
func (h *http2Service) crowded() bool { return h.conns.Load() >= h.crowdedAt }

// enter counts a connection. Its result may be called more than once.
func (h *http2Service) enter(conn *hsha.HijackedConn) (leave func(), err error) {
	release, err := conn.Reserve(connCost)
	if err != nil {
		h.refused.Store(new(time.Now()))
		return nil, err
	}
	leave = sync.OnceFunc(func() {
		release()
		h.conns.Add(-1)
	})
	if h.conns.Add(1) > 2*h.crowdedAt {
		leave()
		return nil, hsha.ErrBusy
	}
	return leave, nil
}

// newHTTP2Server returns a server that speaks HTTP/2 alone. TLS is the reactor's, so it sees clear text.
func newHTTP2Server() *http.Server {
	server := &http.Server{ //nolint:gosec // Its connections have sent their preface.
		Protocols: new(http.Protocols),
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams, MaxReadFrameSize: maxHTTP2Frame,
			MaxReceiveBufferPerConnection: receiveWindow, MaxReceiveBufferPerStream: receiveWindow,
		},
		DisableGeneralOptionsHandler: true,
	}
	server.Protocols.SetUnencryptedHTTP2(true)
	return server
}

// hasHTTP2 is false where GODEBUG or a build tag has taken it out of net/http.
var hasHTTP2 = sync.OnceValue(func() bool {
	server := newHTTP2Server()
	_ = server.Serve(new(loneListener))
	return server.TLSNextProto[alpnHTTP2] != nil
})

func (h *http2Service) offeredOn(c *hsha.Conn) bool {
	if state := c.TLS(); state != nil {
		return state.NegotiatedProtocol == alpnHTTP2
	}
	return h.cleartext && hasHTTP2()
}

// answerPreface gives the connection to a server of its own. One that was shared could miss, at its stop,
// a connection that it has accepted and not begun to serve.
func (s *service) answerPreface(job context.Context, c *hsha.Conn, reply []byte) ([]byte, error) {
	// A preface behind a request may have come through a proxy, whose rules the streams would then escape.
	if !s.http2.offeredOn(c) || hsha.State[peer](c).address != "" {
		return s.refuse(c, errNoHTTP2, reply), hsha.ErrClose
	}
	taken, err := hsha.Hijack(job)
	if err != nil {
		return nil, err
	}
	conn := &http2Conn{HijackedConn: taken, service: s, handle: c}
	if conn.uncount, err = s.http2.enter(taken); err != nil {
		s.report(Outcome{Conn: c, Status: http.StatusServiceUnavailable})
		return nil, fmt.Errorf("httpd: MaxMemory has no room for another HTTP/2 connection: %w", err)
	}
	conn.input = io.MultiReader(strings.NewReader(preface), taken)
	server, limits := newHTTP2Server(), &s.http2.limits
	server.Handler, server.ErrorLog = conn, log.New(complaints{c}, "", 0)
	server.IdleTimeout, server.MaxHeaderBytes = limits.IdleTimeout, maxHTTP2Head
	if limits.MaxFrame != hsha.Off {
		server.MaxHeaderBytes = min(limits.MaxFrame, maxHTTP2Head)
	}
	server.BaseContext = func(net.Listener) context.Context { return c.Context() }
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateActive { // From here on a Shutdown reaches the connection.
			conn.goAwayAtStop(server)
		}
	}
	_ = server.Serve(&loneListener{conn}) // It leaves the connection with a goroutine, and finds no other.
	return nil, nil
}

// An http2Conn is the connection that net/http is given, and the handler of its streams.
type http2Conn struct {
	*hsha.HijackedConn
	input   io.Reader
	service *service
	handle  *hsha.Conn
	uncount func()

	mu            sync.Mutex
	streams       int
	uploads       int // streams whose bodies may fill the receive window
	releaseWindow func()
	unwatch       func() bool
	closed        bool
}

func (c *http2Conn) Read(p []byte) (int, error) { return c.input.Read(p) }

// Close keeps the connection's place until its handlers have returned, so that MaxConns counts them and a stop waits.
func (c *http2Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.uncount()
	if c.closed = true; c.unwatch != nil {
		c.unwatch()
	}
	if c.streams > 0 {
		return c.CloseWrite()
	}
	return c.HijackedConn.Close()
}

func (c *http2Conn) goAwayAtStop(server *http.Server) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if stopped := c.service.standIn.stopped; c.unwatch == nil {
		// Given a context that has ended, Shutdown starts the stop and does not wait for it.
		c.unwatch = context.AfterFunc(stopped, func() { _ = server.Shutdown(stopped) })
	}
}

// admit charges the server's memory for a stream, and returns the function that ends it.
func (c *http2Conn) admit(r *http.Request) (leave func(), err error) {
	size, uploads := streamCost+len(r.RequestURI)+len(r.Host), r.ContentLength < 0 || r.ContentLength > maxWholeBody
	if !uploads {
		size += int(r.ContentLength)
	}
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(value) + 64
		}
	}
	release, err := c.Reserve(size)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if uploads && c.uploads == 0 {
		if c.releaseWindow, err = c.Reserve(receiveWindow); err != nil {
			release()
			return nil, err
		}
	}
	if c.streams++; uploads {
		c.uploads++
	}
	return func() {
		release()
		c.leave(uploads)
	}, nil
}

func (c *http2Conn) leave(uploaded bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if uploaded {
		if c.uploads--; c.uploads == 0 {
			c.releaseWindow()
		}
	}
	if c.streams--; c.streams == 0 && c.closed {
		_ = c.HijackedConn.Close()
	}
}

// complaints passes net/http's log, which any peer can fill, to the server's, which limits its rate.
type complaints struct{ conn *hsha.Conn }

func (c complaints) Write(line []byte) (int, error) {
	c.conn.Report(errors.New(strings.TrimSpace(string(line))))
	return len(line), nil
}

// A loneListener accepts one connection.
type loneListener struct{ conn net.Conn }

func (l *loneListener) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		err = net.ErrClosed
	}
	return conn, err
}

func (*loneListener) Close() error   { return nil }
func (*loneListener) Addr() net.Addr { return nil }
