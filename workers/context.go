package workers

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/session"
)

// A Link is what the handlers of one connection share. Any goroutine may use it.
type Link struct {
	current atomic.Pointer[requestContext]
	life    atomic.Pointer[lifetime] // nil until a handler waits on its context
	// halted stops a batch between two requests, before the reactor could.
	halted atomic.Bool
}

type lifetime struct {
	ctx    context.Context
	cancel context.CancelFunc
}

func newLifetime() *lifetime {
	ctx, cancel := context.WithCancel(context.Background())
	return &lifetime{ctx: ctx, cancel: cancel}
}

var endedLifetime = func() *lifetime {
	life := newLifetime()
	life.cancel()
	return life
}()

// Cancel ends the contexts of the connection's handlers, present and future.
func (l *Link) Cancel() {
	if life := l.life.Swap(endedLifetime); life != nil {
		life.cancel()
	}
}

// Halt keeps the worker of the connection's current job from starting another of its requests.
func (l *Link) Halt() { l.halted.Store(true) }

func (l *Link) lifetime() context.Context {
	if l.life.Load() == nil {
		l.life.CompareAndSwap(nil, newLifetime())
	}
	return l.life.Load().ctx
}

// A requestContext means "this connection, until this deadline", so handlers may keep it, and the requests that start
// within a small part of the timeout share one. It costs a timer only once it is waited on. Sharing also bounds those
// timers, which last for the whole timeout.
type requestContext struct {
	conn     Conn
	deadline atomic.Int64
	armed    atomic.Pointer[armedContext]
	runner   atomic.Pointer[runner] // of the job that has it now, for Defer
	stream   atomic.Pointer[Reply]  // whose progress moves the deadline
}

// A guestContext lends a requestContext to a job that runs beside the one that has it.
type guestContext struct {
	*requestContext
	runner atomic.Pointer[runner]
}

func (g *guestContext) Value(key any) any { return runnerFor(key, &g.runner) }

type armedContext struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// deadlineSlack is the part of the timeout by which a deadline may be late.
const deadlineSlack = 32

func currentContext(conn Conn, now session.Time) *requestContext {
	link := conn.Link()
	ctx := link.current.Load()
	if ctx == nil || ctx.due()-now < conn.Service().RequestTimeout || ctx.stream.Load() != nil {
		ctx = &requestContext{conn: conn}
		ctx.renew(now)
		link.current.Store(ctx)
	}
	return ctx
}

// lend returns the context for r's handlers, and the pointer to clear when they have returned.
func (c *requestContext) lend(r *runner) (context.Context, *atomic.Pointer[runner]) {
	if c.runner.CompareAndSwap(nil, r) {
		return c, &c.runner
	}
	guest := &guestContext{requestContext: c}
	guest.runner.Store(r)
	return guest, &guest.runner
}

func (c *requestContext) due() session.Time { return session.Time(c.deadline.Load()) }

func (c *requestContext) renew(now session.Time) {
	due := session.Never
	if timeout := c.conn.Service().RequestTimeout; timeout > 0 && timeout < session.Never/2 {
		due = now + timeout + timeout/deadlineSlack
	}
	c.deadline.Store(int64(due))
}

// Deadline reports none during a stream, whose progress moves it.
func (c *requestContext) Deadline() (time.Time, bool) {
	if due := c.due(); due != session.Never && c.stream.Load() == nil {
		return c.conn.Service().Epoch.Add(due), true
	}
	return time.Time{}, false
}

func (c *requestContext) Done() <-chan struct{} { return c.arm().Done() }

func (c *requestContext) Err() error {
	if c.armed.Load() == nil && c.conn.Link().life.Load() != endedLifetime && c.remaining() > 0 {
		return nil
	}
	ctx := c.arm()
	if ctx.Err() != nil && errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}

type contextKey struct{}

func (c *requestContext) Value(key any) any { return runnerFor(key, &c.runner) }

func runnerFor(key any, holder *atomic.Pointer[runner]) any {
	if key == (contextKey{}) {
		return holder.Load()
	}
	return nil
}

// AfterFunc lets package context derive from this one without a goroutine.
func (c *requestContext) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(c.arm(), f) }

func (c *requestContext) remaining() time.Duration {
	service := c.conn.Service()
	// The write timeout judges a stream that waits for its peer, since it can see slower progress.
	if stream := c.stream.Load(); stream != nil && stream.deferred.AwaitsPeer() {
		c.renew(service.now())
	}
	return c.due() - service.now()
}

func (c *requestContext) arm() context.Context {
	if c.armed.Load() == nil {
		ctx, cancel := context.WithCancelCause(c.conn.Link().lifetime())
		armed := &armedContext{ctx: ctx, cancel: cancel}
		c.expireInTime(armed)
		if !c.armed.CompareAndSwap(nil, armed) {
			cancel(nil)
		}
	}
	return c.armed.Load().ctx
}

func (c *requestContext) expireInTime(armed *armedContext) {
	remaining := c.remaining()
	switch {
	case c.due() == session.Never || armed.ctx.Err() != nil:
	case remaining <= 0:
		armed.cancel(context.DeadlineExceeded)
	default:
		wait, stop := context.WithTimeout(armed.ctx, remaining)
		context.AfterFunc(wait, func() {
			stop()
			c.expireInTime(armed) // the deadline may have moved
		})
	}
}
