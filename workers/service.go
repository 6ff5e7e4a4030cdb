// Package workers is the synchronous half: a pond pool whose workers run the jobs of sessions, call the user's
// handler, and keep its panics to the one request.
//
// Reactors submit jobs; everything else here runs on workers, or on whichever goroutine finishes a deferred reply.
// Nothing in this package touches a descriptor.
package workers

import (
	"context"
	"time"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/session"
)

// A Conn is the connection that a job belongs to: every job's Owner is one. Any goroutine may call its methods.
type Conn interface {
	// Post sends an event to the connection's session.
	Post(session.Event)
	Link() *Link
	Service() *Service
}

// A Service is the user's code and the settings for running it. Package hsha documents the functions.
type Service struct {
	Handler func(ctx context.Context, c Conn, request, reply []byte) ([]byte, error)
	OnOpen  func(ctx context.Context, c Conn) error
	OnDrain func(ctx context.Context, c Conn)
	OnClose func(c Conn, cause error)
	OnError func(c Conn, err error, request, reply []byte) ([]byte, bool)
	Codec   codec.Codec

	// OnFailure is told of each failure of a request, panics included, and must not block.
	OnFailure func(c Conn, err error)

	Epoch time.Time
	// A duration of 0 is off.
	RequestTimeout, MaxQueueWait time.Duration
	// StreamWindow is how much of a streamed reply may be unsent. It is 0 for datagrams, which cannot stream.
	StreamWindow int
}

func (s *Service) now() session.Time { return time.Since(s.Epoch) }
