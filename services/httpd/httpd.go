// Package httpd serves an ordinary [http.Handler] over HTTP/1.1 and 1.0 on an [hsha.Server].
//
// The framer runs on the reactor. It finds where each request ends and refuses whatever could be framed in two ways.
// Everything else runs on a worker: net/http's own parser reads the request, and one exchange carries it through the
// handler. Nothing that a handler can reach is used again for another request.
package httpd

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/hsha-go/hsha"
)

// DefaultIdleTimeout is how long a server from [NewServer] keeps a connection that has no request under way.
const DefaultIdleTimeout = 2 * time.Minute

// NewServer returns a server that answers HTTP requests with h, or with [http.DefaultServeMux] if h is nil.
// Its Codec, Handler, OnError and CancelAtEOF make the protocol; the other fields are the caller's to set,
// except Inline, since HTTP handlers block.
func NewServer(h http.Handler) *hsha.Server {
	if h == nil {
		h = http.DefaultServeMux
	}
	service := &service{standIn: http.Server{Handler: h}} //nolint:gosec // It never listens, so it needs no timeouts.
	return &hsha.Server{
		Codec:       framer{},
		Handler:     service.answer,
		OnError:     answerFailure,
		CancelAtEOF: true,
		Limits:      hsha.Limits{IdleTimeout: DefaultIdleTimeout},
	}
}

type service struct {
	// standIn holds the handler, and is the value of http.ServerContextKey. Without one, httputil.ReverseProxy does
	// not abort when its backend fails, and half a response would pass for a whole one.
	standIn http.Server
}

// An exchange is one request and its response, in one allocation.
type exchange struct {
	ctx      requestContext
	response response
}

func (s *service) answer(ctx context.Context, c *hsha.Conn, frame, reply []byte) (out []byte, err error) {
	request, body, err := parseRequest(ctx, frame)
	if err != nil {
		return refusalFor(err).appendResponse(reply), hsha.ErrClose
	}
	x := &exchange{ctx: requestContext{job: ctx, conn: c, server: &s.standIn}}
	x.response.prepare(&x.ctx, request, body, reply)
	*request = *request.WithContext(&x.ctx) // Written so, the copy stays on the stack.
	request.RemoteAddr, request.TLS = remoteAddr(c), c.TLS()

	defer func() {
		x.release(request)
		switch cause := recover(); cause {
		case nil:
		case http.ErrAbortHandler:
			out, err = x.response.conclude(nil, hsha.ErrClose)
		default:
			panic(cause) // The server logs it, with the handler's stack, and calls answerFailure.
		}
	}()
	// "OPTIONS *" asks about the server, not about a resource of the handler's.
	if request.RequestURI != "*" || request.Method != http.MethodOptions {
		s.standIn.Handler.ServeHTTP(&x.response, request)
	}
	x.ctx.end()
	return x.response.finish()
}

// release cuts off whatever the handler has kept from the worker's buffers, however the handler ended.
func (x *exchange) release(request *http.Request) {
	x.ctx.end()
	x.response.detach()
	if request.MultipartForm != nil {
		_ = request.MultipartForm.RemoveAll()
	}
}

// peer keeps a connection's address as text, which takes several allocations to make.
type peer struct {
	once    sync.Once
	address string
}

func remoteAddr(c *hsha.Conn) string {
	p := hsha.State[peer](c)
	p.once.Do(func() { p.address = c.RemoteAddr().String() })
	return p.address
}
