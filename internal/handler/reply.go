package handler

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/mono"
)

var (
	errUnframed      = errors.New("hsha: this protocol has no place for unframed bytes: use Reply.Send")
	errStreamPackets = errors.New("hsha: the reply to a datagram cannot be streamed")
	errWaitInline    = errors.New("hsha: an inline handler cannot stream or wait: do so from another goroutine")
)

// A Reply is a deferred answer. Package hsha documents its methods.
type Reply struct {
	deferred handoff.Deferred
	ctx      *requestContext
}

// A streamer is what a Reply needs only if it streams. Its request's state holds it.
type streamer struct {
	reply   *Reply
	renewal *alarm     // set while streaming moves the request's timeout; the request's lock guards it
	writing sync.Mutex // keeps each Write in one piece

	mu                    sync.Mutex
	begun, done           bool
	untimed               bool // the request has no timeout any more
	readTimer, writeTimer *time.Timer
}

// Defer returns the Reply of the request whose handler was given ctx.
func Defer(ctx context.Context) (reply *Reply) {
	c := requestOf(ctx)
	if c != nil {
		c.whileRunning(func(r *Runner) {
			if r.deferred == nil && len(r.job.Requests) > 0 {
				r.deferred = c.newReply(r)
			}
			reply = r.deferred
		})
	}
	if reply == nil {
		panic("hsha: Defer needs the context of a handler that is still running")
	}
	return reply
}

func (c *requestContext) newReply(r *Runner) *Reply {
	reply := &Reply{ctx: c}
	r.job.Defer(&reply.deferred, c.from().due)
	reply.deferred.Observer, reply.deferred.Tag = r.observe, r.tag
	return reply
}

func (r *Reply) conn() *Conn { return r.ctx.from().conn }

func (r *Reply) protocol() *Protocol { return r.ctx.from().endpoint.Protocol }

// Done ends the reply, and reports false if it was done already.
func (r *Reply) Done(reply []byte, err error) bool {
	first, answerable := r.deferred.Claim()
	if !first {
		return false
	}
	conn, event := r.conn(), handoff.Event{Kind: handoff.ReplyDone, Reply: &r.deferred}
	defer func() {
		if s := r.ctx.streamer(); s != nil {
			r.endStream(s)
		}
		if conn.Post(event); event.Err != nil {
			conn.halt()
		}
	}()
	result := outcome{verdict: &event.Err, observe: r.deferred.Observer, send: func(reply []byte) error {
		framed, err := handoff.Frame(r.protocol().Codec, reply, r.deferred.Tag)
		event.Data = framed.Parted()
		return err
	}}
	if answerable && r.protocol().OnError != nil {
		// OnError may use the connection's state, so it gets a job and takes turns with the handlers.
		result.answer = func(failure error) bool {
			event.Kind, event.Err = handoff.ReplyFailed, failure
			return false
		}
	}
	result.deliver(conn, reply, err)
	return true
}

// Write streams unframed bytes.
func (r *Reply) Write(p []byte) (int, error) {
	if r.protocol().Strict {
		return 0, errUnframed
	}
	return r.stream(handoff.Part{Data: p})
}

// Send streams one frame.
func (r *Reply) Send(message []byte) error {
	framed, err := handoff.Frame(r.protocol().Codec, message, r.deferred.Tag)
	if framed != nil {
		defer framed.Release()
		_, err = r.stream(handoff.Part{Data: framed.B, Framed: true})
	}
	return err
}

func (r *Reply) stream(part handoff.Part) (written int, err error) {
	const largestWindow = 512 << 10
	if r.protocol().Datagrams {
		return 0, errStreamPackets
	}
	if part.FromHandler, err = r.ctx.prepareToWait(); err != nil {
		return 0, err
	}
	conn, s := r.conn(), r.streaming()
	s.writing.Lock()
	defer s.writing.Unlock()
	defer r.renew(s, r.protocol().RequestTimeout)
	// The write timeout judges a stream that waits for its peer, since it can see slower progress.
	waits := func() { r.renew(s, mono.Never) }
	window := min(largestWindow, r.protocol().MaxPending/2+1)
	return r.deferred.Write(part, window, conn.endpoint.Load().Host.Budget, conn.Post, waits)
}

// Read streams the request's body.
func (r *Reply) Read(p []byte) (int, error) {
	if !r.deferred.HasBody() {
		return 0, io.EOF
	}
	if _, err := r.ctx.prepareToWait(); err != nil {
		return 0, err
	}
	n, err := r.deferred.Read(p, r.conn().Post)
	if n > 0 {
		r.renew(r.streaming(), r.protocol().RequestTimeout)
	}
	return n, err
}

func (r *Reply) streaming() *streamer {
	state := r.ctx.used()
	if state.streamer.Load() == nil {
		state.streamer.CompareAndSwap(nil, &streamer{reply: r})
	}
	return state.streamer.Load()
}

func (r *Reply) renew(s *streamer, timeout time.Duration) {
	if r.ctx.from().due == mono.Never {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.done || r.deferred.Claimed() {
		return
	}
	if !s.begun {
		s.begun = true
		r.conn().watched().letTimeoutMove(s)
	}
	if s.untimed {
		timeout = mono.Never
	}
	r.ctx.renew(timeout)
}

func (r *Reply) endStream(s *streamer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, timer := range [...]*time.Timer{s.readTimer, s.writeTimer} {
		if timer != nil {
			timer.Stop()
		}
	}
	if s.done, s.readTimer, s.writeTimer = true, nil, nil; s.begun {
		if r.deferred.Due() == mono.Never {
			r.ctx.renew(r.protocol().RequestTimeout)
		}
		r.conn().watched().fixTimeout(s)
	}
}

// Hijack makes the connection's remaining input the request's body, and ends the request's timeout.
// It reports false if the reply is done or hijacked already.
func (r *Reply) Hijack() bool {
	s := r.streaming()
	s.mu.Lock()
	s.untimed = true
	s.mu.Unlock()
	r.renew(s, mono.Never)
	return r.deferred.Hijack(r.conn().Interrupt)
}

// SetReadDeadline limits Read.
func (r *Reply) SetReadDeadline(t time.Time) {
	s := r.streaming()
	s.setDeadline(&s.readTimer, t, func(limit handoff.Deadline) { r.deferred.LimitReads(limit, r.conn().Post) })
}

// SetWriteDeadline limits Write and Send.
func (r *Reply) SetWriteDeadline(t time.Time) {
	s := r.streaming()
	s.setDeadline(&s.writeTimer, t, r.deferred.LimitWrites)
}

func (s *streamer) setDeadline(timer **time.Timer, t time.Time, apply func(handoff.Deadline)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if *timer != nil {
		(*timer).Stop()
	}
	switch *timer = nil; {
	case s.done:
	case t.IsZero():
		apply(handoff.NoDeadline)
	case time.Until(t) <= 0:
		apply(handoff.DeadlinePassed)
	default:
		apply(handoff.DeadlineSet)
		var this *time.Timer
		this = time.AfterFunc(time.Until(t), func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if *timer == this {
				apply(handoff.DeadlinePassed)
			}
		})
		*timer = this
	}
}

// prepareToWait makes sure that waiting for a peer holds up neither the pool nor the reactor.
// It reports whether the handler is still running.
func (c *requestContext) prepareToWait() (running bool, err error) {
	running = c.whileRunning(func(r *Runner) {
		if !r.protocol.Inline {
			r.detach()
		} else if calledInline() {
			err = errWaitInline
		}
	})
	return running, err
}
