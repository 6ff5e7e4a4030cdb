package workers

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/session"
	"github.com/hsha-go/hsha/wake"
)

// slabSize trades allocations against the neighbours that one kept context keeps alive.
const slabSize = 64

// A slab cuts small records from one allocation. They are never reused, so a handler may keep them.
type slab[T any] struct{ free []T }

func (s *slab[T]) cut() *T {
	if len(s.free) == 0 {
		s.free = make([]T, slabSize)
	}
	v := &s.free[0]
	s.free = s.free[1:]
	return v
}

// An origin is what the requests of one job have in common.
type origin struct {
	conn   *Conn
	runner *runner // may be used only for a request whose handler has not returned
	due    session.Time
	// layered is as of the start, since the connection's later values may come from this very context.
	layered *Layered
}

// A requestContext is one request's context, and its identity. It is two words until the handler does something
// with it.
type requestContext struct {
	*origin
	state atomic.Pointer[requestState] // nil while the handler runs, and then returnedUnused
}

// requestState is the rest of a request's context.
type requestState struct {
	mu       sync.Mutex
	returned bool // the handler has
	reply    *Reply
	err      error
	observe  func(reply []byte, err error)

	// The connection's watchlist guards these.
	done chan struct{}
	weak wake.WeakChan
}

var returnedUnused = new(requestState)

// Context returns a context that ends only with the connection.
func (c *Conn) Context() context.Context {
	ctx := &requestContext{origin: &origin{conn: c, due: session.Never, layered: c.layered.Load()}}
	ctx.state.Store(returnedUnused)
	return ctx
}

func (c *requestContext) used() *requestState {
	for {
		state := c.state.Load()
		if state != nil && state != returnedUnused {
			return state
		}
		if fresh := (&requestState{returned: state != nil}); c.state.CompareAndSwap(state, fresh) {
			return fresh
		}
	}
}

// leave is called when the handler has returned. It gives nil unless the handler has used the context.
func (c *requestContext) leave() *requestState {
	if c.state.CompareAndSwap(nil, returnedUnused) {
		return nil
	}
	state := c.state.Load()
	state.mu.Lock()
	defer state.mu.Unlock()
	state.returned = true
	return state
}

// whileRunning calls f, unless the handler has returned, and keeps it from returning meanwhile.
func (c *requestContext) whileRunning(f func(*requestState)) (running bool) {
	state := c.used()
	state.mu.Lock()
	defer state.mu.Unlock()
	if !state.returned {
		f(state)
	}
	return !state.returned
}

type contextKey struct{}

// requestOf returns the request whose context ctx is, or is derived from, or nil.
func requestOf(ctx context.Context) *requestContext {
	if c, ok := ctx.(*requestContext); ok {
		return c
	}
	c, _ := ctx.Value(contextKey{}).(*requestContext)
	return c
}

func (c *requestContext) Value(key any) any {
	if key == (contextKey{}) {
		return c
	}
	if c.layered != nil && c.layered.Values != nil {
		if value := c.layered.Values.Value(key); value != nil {
			return value
		}
	}
	return c.conn.endpoint.Load().Values.Value(key)
}

// Deadline reports none, since streaming moves it. A derived context would rely on the first answer.
func (*requestContext) Deadline() (time.Time, bool) { return time.Time{}, false }

func (c *requestContext) Done() <-chan struct{} { return c.conn.watched().channelOf(c) }

func (c *requestContext) Err() error {
	if state := c.state.Load(); (state == nil || state == returnedUnused) && c.conn.endedAt() == session.Never &&
		(c.due == session.Never || c.conn.now() < c.due) {
		return nil
	}
	_, err := c.check()
	if err != nil {
		c.conn.watched().closeChannelOf(c)
	}
	return err
}

// AfterFunc lets package context derive from this one without a goroutine.
func (c *requestContext) AfterFunc(f func()) (stop func() bool) {
	return c.conn.watched().setAlarm(c, f)
}

// check returns when the request times out, and why its context has ended, if it has.
func (c *requestContext) check() (due session.Time, err error) {
	state := c.used()
	state.mu.Lock()
	defer state.mu.Unlock()
	return c.checkLocked(state)
}

func (c *requestContext) checkLocked(state *requestState) (due session.Time, err error) {
	if due = c.due; state.reply != nil {
		due = session.Time(state.reply.deferred.Due.Load())
	}
	switch ended := c.conn.endedAt(); {
	case state.err != nil:
	case ended < due:
		state.err = context.Canceled
	case due != session.Never && c.conn.now() >= due:
		state.err = context.DeadlineExceeded
	}
	return due, state.err
}

// renew gives a request that streams the timeout again, unless it has run out.
func (c *requestContext) renew(timeout time.Duration) {
	state := c.used()
	state.mu.Lock()
	defer state.mu.Unlock()
	if _, err := c.checkLocked(state); err == nil {
		state.reply.deferred.Due.Store(int64(session.Later(c.conn.now(), timeout)))
	}
}
