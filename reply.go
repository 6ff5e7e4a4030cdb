package hsha

import (
	"context"
	"time"

	"github.com/hsha-go/hsha/internal/handler"
)

// A Reply is the place of one request's answer, kept in order until [Reply.Done]. Any goroutine may use it.
type Reply handler.Reply

func (r *Reply) inner() *handler.Reply { return (*handler.Reply)(r) }

// Defer lets a handler answer later. When the handler returns, its worker is free and the connection's next request
// may start, but the reply keeps its place. The request counts against the limits, and delays [Server.Shutdown],
// until Done is called. If the peer has closed or half-closed, it fails by itself at [Limits.RequestTimeout].
// How many of a connection's requests are deferred at once follows the size that their replies have had.
//
// The context must be the handler's own or derived from it, and the handler must not have returned, or Defer panics.
// Calling it again gives the same Reply. The bytes that the handler then returns are ignored. If it fails or panics,
// the Reply is done with that error. If it returns [ErrClose], the connection closes once the Reply is done.
func Defer(ctx context.Context) *Reply { return (*Reply)(handler.Defer(ctx)) }

// Done finishes the request with what a [Handler] would have returned, and never blocks. The reply is copied and
// framed. After a Write, an error resets the connection without [Server.OnError], since half a reply is out.
// Later calls do nothing.
func (r *Reply) Done(reply []byte, err error) { r.inner().Done(reply, err) }

// Write streams the start of a large reply. The bytes go out as they are, with no framing, as soon as the earlier
// replies have. It blocks while the peer is behind, and fails once the connection is closed or the Reply is done.
//
// Each Write, Send or Read renews the request's timeout. A handler that calls one before it returns counts against
// [Limits.MaxMemory] instead of [Server.Workers], so slow transfers cannot use up the pool. With [Server.Inline] they
// fail unless they are called from another goroutine.
func (r *Reply) Write(p []byte) (int, error) { return r.inner().Write(p) }

// Send is [Reply.Write] for a reply of many frames, such as rows: it frames each message as it would a whole reply.
// After whole frames, [Server.OnError] can still answer an error. Without it, the connection is reset.
func (r *Reply) Send(message []byte) error { return r.inner().Send(message) }

// Read streams the body of a request that its codec marked with codec.More, and returns io.EOF at its end, or at
// once for any other request. What is unread at Done is discarded.
func (r *Reply) Read(p []byte) (int, error) { return r.inner().Read(p) }

// SetReadDeadline makes a Read that has to wait past t fail with os.ErrDeadlineExceeded, in place of
// [Limits.ReadTimeout]. The zero time removes the deadline.
func (r *Reply) SetReadDeadline(t time.Time) { r.inner().SetReadDeadline(t) }

// SetWriteDeadline makes Write and Send fail with os.ErrDeadlineExceeded from t on. The zero time removes the deadline.
func (r *Reply) SetWriteDeadline(t time.Time) { r.inner().SetWriteDeadline(t) }
