// Package httpd serves an ordinary [http.Handler] over HTTP/1.0, 1.1 and 2 on an [hsha.Server].
//
// The framer runs on the reactor. It finds where each request ends and refuses whatever could be framed in two ways.
// Everything else runs on a worker, where one exchange carries the request through the handler. Nothing that a handler
// can reach is used again for another request.
//
// A connection that opens with HTTP/2's preface is hijacked and given to net/http, which speaks that protocol.
package httpd

import (
	"context"
	"net/http"
	"time"

	"github.com/hsha-go/hsha"
)

// NewServer returns a server that answers HTTP requests with h, or with [http.DefaultServeMux] if h is nil.
// Its Codec, Handler, OnError, Prepare and CancelAtEOF make the protocol; the other fields are the caller's to set.
//
// Left at zero, Workers and Limits.RequestTimeout are off, as in net/http, and the idle and read timeouts are
// [DefaultIdleTimeout].
func NewServer(h http.Handler) *hsha.Server { return Options{}.NewServer(h) }

// Options are the settings that an [hsha.Server] has no field for.
type Options struct {
	// Observe, if set, learns the outcome of every request, also of those that reach no handler.
	// It is called from any goroutine, the reactor's too, so it must not block.
	Observe func(Outcome)
	// CleartextHTTP2 also serves clients that speak HTTP/2 without TLS from their first byte, as gRPC's do.
	CleartextHTTP2 bool
}

// NewServer is [NewServer] with the options.
func (o Options) NewServer(h http.Handler) *hsha.Server {
	if h == nil {
		h = http.DefaultServeMux
	}
	service := &service{observe: o.Observe}
	service.standIn.Handler, service.http2.cleartext = h, o.CleartextHTTP2
	return &hsha.Server{
		Codec:       new(framer),
		Handler:     service.answer,
		OnError:     service.answerFailure,
		Prepare:     service.prepare,
		CancelAtEOF: true,
	}
}

// An Outcome says how one request was answered.
type Outcome struct {
	Conn *hsha.Conn
	// Request is as its handler left it, or nil if it was refused or shed.
	Request *http.Request
	// Status is 0 if the connection was closed in place of a response.
	Status int
	// Bytes is how much body the handler wrote.
	Bytes int64
	// Duration is the handler's time.
	Duration time.Duration
	// Aborted says that the response was not completed.
	Aborted bool
	// Hijacked says that the handler took the connection. Status is then what it had sent by the time it returned.
	Hijacked bool
}

type service struct {
	standIn standIn // holds the handler
	observe func(Outcome)
	http2   http2Service
	dates   dateCache
}

// answer is the server's Handler.
func (s *service) answer(job context.Context, c *hsha.Conn, frame, reply []byte) ([]byte, error) {
	if s.standIn.server == nil {
		return nil, errUnprepared
	}
	tag := hsha.Tag(job)
	if tag == tagPreface {
		return s.answerPreface(job, c, reply)
	}
	x := &exchange{ctx: requestContext{job: job, conn: c, service: s}}
	request, body, err := x.storage.parse(&x.ctx, frame)
	if err != nil {
		return s.refuse(c, err, reply), hsha.ErrClose
	}
	x.response.prepare(&x.ctx, request, body, reply, tag&tagFollowed != 0)
	return x.serve(request, tag&tagUpgrade != 0)
}

func (s *service) handle(w http.ResponseWriter, r *http.Request) {
	// "OPTIONS *" asks about the server, not about a resource of the handler's.
	if r.RequestURI != "*" || r.Method != http.MethodOptions {
		s.standIn.Handler.ServeHTTP(w, r)
	}
}

func (s *service) report(outcome Outcome) {
	if s.observe != nil {
		s.observe(outcome)
	}
}
