package hsha

import (
	"context"

	"github.com/hsha-go/hsha/workers"
)

// A Reply is the place of one request's answer, kept in order until [Reply.Done]. Any goroutine may use it.
type Reply workers.Reply

// Defer lets a handler answer later. When the handler returns, its worker is free and the connection's next request
// may start, but the reply keeps its place. The request counts against the limits, and delays [Server.Shutdown],
// until Done is called, which must happen even if the connection closes.
//
// Only the handler may call Defer, with its own context or one derived from it, before it returns; calling it again
// gives the same Reply. The bytes that the handler then returns are ignored. If it fails or panics, the Reply is done
// with that error. If it returns [ErrClose], the connection closes once the Reply is done.
func Defer(ctx context.Context) *Reply { return (*Reply)(workers.Defer(ctx)) }

// Done finishes the request with what a [Handler] would have returned. The reply is copied and framed. After a Write,
// an error closes the connection without [Server.OnError], since half a reply is out. Later calls do nothing.
func (r *Reply) Done(reply []byte, err error) { (*workers.Reply)(r).Done(reply, err) }

// Write streams the start of a large reply. The bytes go out as they are, with no framing, as soon as the earlier
// replies have. It blocks while the peer is behind, and fails once the connection is closed or the Reply is done.
//
// Each Write or Read renews the request's timeout. A handler that calls either before it returns stops counting
// against [Server.Workers], so slow transfers cannot use up the pool. With [Server.Inline] it must call them from
// another goroutine.
func (r *Reply) Write(p []byte) (int, error) { return (*workers.Reply)(r).Write(p) }

// Read streams the body of a request that its codec marked with codec.More, and returns io.EOF at its end, or at
// once for any other request. What is unread at Done is discarded.
func (r *Reply) Read(p []byte) (int, error) { return (*workers.Reply)(r).Read(p) }
