// Package httpd serves an ordinary [http.Handler] over HTTP/1.1 and 1.0 on an [hsha.Server].
//
// The framer runs on the reactor. It finds where each request ends and refuses whatever could be framed in two ways.
// Everything else runs on a worker, where one exchange carries the request through the handler. Nothing that a handler
// can reach is used again for another request.
package httpd

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha"
)

// NewServer returns a server that answers HTTP requests with h, or with [http.DefaultServeMux] if h is nil.
// Its Codec, Handler, OnError, Prepare and CancelAtEOF make the protocol; the other fields are the caller's to set.
//
// Left at zero, Workers and Limits.RequestTimeout are off, as in net/http, and the idle and read timeouts are
// [DefaultIdleTimeout].
func NewServer(h http.Handler) *hsha.Server { return NewObservedServer(h, nil) }

// NewObservedServer is [NewServer] with a function that learns the outcome of every request, also of those that reach
// no handler. It is called from any goroutine, the reactor's too, so it must not block.
func NewObservedServer(h http.Handler, observe func(Outcome)) *hsha.Server {
	if h == nil {
		h = http.DefaultServeMux
	}
	service := &service{standIn: http.Server{Handler: h}, observe: observe} //nolint:gosec // It never listens.
	return &hsha.Server{
		Codec:       framer{},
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
}

type service struct {
	// standIn holds the handler, and is the value of http.ServerContextKey. Handlers register their shutdown callbacks
	// there, and without it httputil.ReverseProxy would pass half a response for a whole one.
	standIn  http.Server
	observe  func(Outcome)
	stopping atomic.Bool
}

// answer is the server's Handler.
func (s *service) answer(job context.Context, c *hsha.Conn, frame, reply []byte) ([]byte, error) {
	x := &exchange{ctx: requestContext{job: job, conn: c, service: s}}
	followed := takeFollowedMark(frame)
	request, body, err := x.storage.parse(frame)
	if err != nil {
		return s.refuse(c, err, reply), hsha.ErrClose
	}
	x.response.prepare(&x.ctx, request, body, reply, followed)
	return x.serve(request)
}

func (s *service) report(outcome Outcome) {
	if s.observe != nil {
		s.observe(outcome)
	}
}
