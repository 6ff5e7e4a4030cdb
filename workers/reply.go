package workers

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/session"
)

// streamChunk is the most that one event of a streamed reply carries.
const streamChunk = 128 << 10

var (
	errReplyDone     = errors.New("hsha: the reply is already done")
	errStreamPackets = errors.New("hsha: the reply to a datagram cannot be streamed")
	errStreamInline  = errors.New("hsha: an inline handler cannot stream: call Write and Read from another goroutine")
)

// A Reply is a deferred answer. Package hsha documents it.
type Reply struct {
	deferred session.Deferred
	ctx      *requestContext
	pool     *Pool
	tag      codec.Tag
	// seated says that the handler still runs and has its place in the pool.
	seated atomic.Bool

	mu      sync.Mutex // keeps every event of the reply ahead of its ReplyDone
	request *buffer.Buffer
	begun   bool
	done    bool
}

// Defer returns the Reply of the request whose handler was given ctx.
func Defer(ctx context.Context) *Reply {
	r, _ := ctx.Value(contextKey{}).(*runner)
	if r == nil || len(r.job.Requests) == 0 {
		panic("hsha: Defer needs the context of a handler that is still running")
	}
	if r.reply == nil {
		current := r.job.Requests[r.job.Finished]
		r.reply = &Reply{ctx: r.shared, pool: r.pool, tag: current.Tag}
		if r.service.OnError != nil {
			r.reply.request = buffer.Copy(r.job.Payload(current))
		}
		r.reply.seated.Store(true)
		r.job.Defer(&r.reply.deferred)
	}
	return r.reply
}

// Done ends the reply.
func (r *Reply) Done(reply []byte, err error) { r.finish(reply, err) }

// finish reports false if the reply was done already.
func (r *Reply) finish(reply []byte, err error) bool {
	r.mu.Lock()
	wasDone, begun := r.done, r.begun
	r.done = true
	r.mu.Unlock()
	if wasDone {
		return false
	}
	conn := r.ctx.conn
	event := session.Event{Kind: session.ReplyDone, Reply: &r.deferred}
	defer func() {
		r.request.Release()
		r.deferred.Fail(errReplyDone)
		r.ctx.stream.CompareAndSwap(r, nil)
		closing := r.deferred.Verdict != nil
		if conn.Post(event); closing {
			conn.Link().Halt()
		}
	}()
	result := outcome{conn: conn, begun: begun || r.deferred.Failed(), scratch: []byte{}}
	if r.request != nil {
		result.request = r.request.B
	}
	result.deliver(reply, err, &r.deferred.Verdict, func(reply []byte) (err error) {
		event.Data, err = Frame(conn.Service().Codec, reply, r.tag)
		return err
	})
	return true
}

// Frame encodes a message into a buffer of its own, which is nil if that gives no bytes.
func Frame(framing codec.Codec, message []byte, tag codec.Tag) (*buffer.Buffer, error) {
	framed := buffer.Get(len(message) + session.FramingRoom)
	out, err := framing.Encode(framed.B, message, tag)
	switch {
	case err != nil || len(out) == 0:
		framed.Release()
		return nil, err
	case cap(out) != cap(framed.B):
		defer framed.Release()
		return buffer.Copy(out), nil
	}
	framed.B = out
	return framed, nil
}

// Write streams unframed bytes.
func (r *Reply) Write(p []byte) (written int, err error) {
	if err := r.prepareToBlock(); err != nil {
		return 0, err
	}
	window := r.ctx.conn.Service().StreamWindow
	if window == 0 {
		return 0, errStreamPackets
	}
	for written < len(p) {
		size, tight := min(len(p)-written, streamChunk, window), r.pool.budget.Tight()
		if tight {
			size, window = min(size, smallReply), min(window, smallReply)
			r.postChunk(nil) // the session must know of the reply to give it its turn
		}
		if err := r.deferred.AwaitRoom(window, tight); err != nil {
			return written, err
		}
		if !r.postChunk(p[written:][:size]) {
			return written, errReplyDone
		}
		written += size
		r.progress()
	}
	return written, nil
}

func (r *Reply) postChunk(data []byte) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.done {
		return false
	}
	event := session.Event{Kind: session.ReplyWritten, Reply: &r.deferred}
	if len(data) > 0 {
		r.begun, event.Data = true, r.deferred.NewChunk(data, r.pool.budget)
	}
	r.ctx.conn.Post(event)
	return true
}

// Read streams the request's body.
func (r *Reply) Read(p []byte) (int, error) {
	if r.deferred.Body == nil {
		return 0, io.EOF
	}
	if err := r.prepareToBlock(); err != nil {
		return 0, err
	}
	n, err := r.deferred.Body.Read(p, func() {
		r.ctx.conn.Post(session.Event{Kind: session.BodyRead, Reply: &r.deferred})
	})
	if n > 0 {
		r.progress()
	}
	return n, err
}

// prepareToBlock makes sure that waiting for the peer holds up neither the pool nor the reactor.
func (r *Reply) prepareToBlock() error {
	switch {
	case !r.seated.Load():
	case r.pool.inline:
		if r.pool.onReactor() {
			return errStreamInline
		}
	case r.seated.CompareAndSwap(true, false):
		r.pool.vacate()
	}
	return nil
}

func (r *Reply) progress() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.done {
		r.ctx.stream.CompareAndSwap(nil, r)
		r.ctx.renew(r.ctx.conn.Service().now())
	}
}
