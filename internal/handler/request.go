package handler

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/handoff"
)

var errNotRunning = errors.New("hsha: the context is not that of a handler that is still running")

// ConnOf returns the connection of the request that ctx belongs to, or nil. It also reports whether ctx is the
// request's own, whose Err is much cheaper than its Done.
func ConnOf(ctx context.Context) (conn *Conn, own bool) {
	if c := requestOf(ctx); c != nil {
		return c.from().conn, ctx == context.Context(c)
	}
	return nil, false
}

// withRunner is whileRunning for any context.
func withRunner(ctx context.Context, f func(*Runner)) error {
	if c := requestOf(ctx); c == nil || !c.whileRunning(f) {
		return errNotRunning
	}
	return nil
}

// Tag returns the tag that the reply of a running handler will get.
func Tag(ctx context.Context) codec.Tag {
	if c := requestOf(ctx); c != nil {
		if r := c.from().runner; r != nil && c.serial() > r.left.Load() && c.serial() == r.serial {
			return r.tag
		}
	}
	return 0
}

// SetTag changes it.
func SetTag(ctx context.Context, tag codec.Tag) {
	_ = withRunner(ctx, func(r *Runner) {
		if r.tag = tag; r.deferred != nil && !r.deferred.deferred.Claimed() {
			r.deferred.deferred.Tag = tag
		}
	})
}

// AfterReply has f told of the outcome of a request that has not been deferred yet, before those registered earlier.
func AfterReply(ctx context.Context, f func(reply []byte, err error)) {
	deferred := false
	err := withRunner(ctx, func(r *Runner) {
		var told atomic.Bool
		outer := r.observe
		deferred, r.observe = r.deferred != nil, func(reply []byte, err error) {
			if told.Swap(true) {
				return
			}
			if f(reply, err); outer != nil {
				outer(reply, err)
			}
		}
	})
	if err != nil || deferred {
		panic("hsha: AfterReply needs the context of a handler that is still running and has not called Defer")
	}
}

// AtBoundary has f called on the reactor, before anything behind a running handler's request starts.
func AtBoundary(ctx context.Context, f func(*Conn)) error {
	var refusal error
	err := withRunner(ctx, func(r *Runner) {
		r.changing = true
		if conn := r.conn; r.protocol.Datagrams {
			refusal = errors.New("hsha: the sender of a datagram cannot change protocol")
		} else if conn.halt(); !conn.Do(func() { f(conn) }) {
			refusal = fault.ErrServerClosed
		}
	})
	return errors.Join(err, refusal)
}

// Detach gives up the place in the pool of a running handler that ctx belongs to. It fails for one on a reactor.
func Detach(ctx context.Context) error {
	if c := requestOf(ctx); c != nil {
		_, err := c.prepareToWait()
		return err
	}
	return nil
}

// RefuseInline fails if the caller is a handler on a reactor, which must not wait.
func RefuseInline(ctx context.Context) error {
	if c := requestOf(ctx); c != nil && c.from().conn.endpoint.Load().Inline && calledInline() {
		return errWaitInline
	}
	return nil
}

// Woke is for an inline handler, with its own context, that has made a goroutine runnable.
func Woke(ctx context.Context) { ctx.(*requestContext).from().runner.woke = true }

// Following is for an inline handler, with its own context. It counts the requests behind its own in the job.
func Following(ctx context.Context) int {
	job := ctx.(*requestContext).from().runner.job
	return len(job.Requests) - job.Finished - 1
}

// SendTag is Send with a tag.
func (c *Conn) SendTag(message []byte, tag codec.Tag) error {
	framed, err := handoff.Frame(c.endpoint.Load().Codec, message, tag)
	if framed == nil {
		return err
	}
	return c.SendBuffer(framed, c.pushLimit())
}
