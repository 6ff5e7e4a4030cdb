package hsha

import (
	"context"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/handler"
)

// Tag returns the tag of the request's frame. Only the handler may call it: once that has returned, it gives 0.
func Tag(ctx context.Context) codec.Tag { return handler.Tag(ctx) }

// SetTag has the reply encoded with another tag than its request's. Only the handler may call it, before it returns.
func SetTag(ctx context.Context, tag codec.Tag) { handler.SetTag(ctx, tag) }

// AfterReply is for middleware, which calls it before the handler that it wraps. It has f called once with the
// request's outcome: what the handler returned or gave to [Reply.Done], its panic, or the timeout of a Reply that was
// never done. f runs on whichever goroutine finishes the request, and must not block or keep reply.
func AfterReply(ctx context.Context, f func(reply []byte, err error)) { handler.AfterReply(ctx, f) }
