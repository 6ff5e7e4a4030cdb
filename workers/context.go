package workers

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/internal/weakchan"
	"github.com/hsha-go/hsha/session"
)

// slabSize trades allocations against the neighbours that one kept context keeps alive.
// With the allocator's header, it just fits a size class.
const slabSize = 63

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
	runner *runner // nil outside a request
	due    session.Time
	// These are as of the start, since the connection's later values may come from this very context.
	layered  *Layered
	endpoint *Endpoint
}

// A requestContext is one request's context, and its identity.
type requestContext struct {
	*origin
	serial uint64                       // among its runner's
	state  atomic.Pointer[requestState] // nil until the handler does something with it
}

// requestState is the rest of a request's context.
type requestState struct {
	streamer atomic.Pointer[streamer]

	mu  sync.Mutex
	err error

	// The connection's watchlist guards these.
	done chan struct{}
	weak weakchan.Pointer
}

// Context returns a context that ends only with the connection.
func (c *Conn) Context() context.Context {
	from := &origin{conn: c, due: session.Never, layered: c.layered.Load(), endpoint: c.endpoint.Load()}
	return &requestContext{origin: from}
}

func (c *requestContext) used() *requestState {
	if c.state.Load() == nil {
		c.state.CompareAndSwap(nil, new(requestState))
	}
	return c.state.Load()
}

// streamer is nil unless the request has a Reply that streams.
func (c *requestContext) streamer() *streamer {
	if state := c.state.Load(); state != nil {
		return state.streamer.Load()
	}
	return nil
}

// whileRunning calls f, unless the handler has returned, and keeps it from being left behind meanwhile.
func (c *requestContext) whileRunning(f func(*runner)) (running bool) {
	r := c.runner
	if r == nil || c.serial <= r.left.Load() {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if running = c.serial > r.left.Load() && r.job.Touch(int(c.serial-r.firstSerial)); running {
		f(r)
	}
	return running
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
	return c.endpoint.Values.Value(key)
}

// Deadline reports none, since streaming moves it. A derived context would rely on the first answer.
func (*requestContext) Deadline() (time.Time, bool) { return time.Time{}, false }

func (c *requestContext) Done() <-chan struct{} { return c.conn.watched().channelOf(c) }

func (c *requestContext) Err() error {
	if c.state.Load() == nil && c.conn.endedAt() == session.Never && (c.due == session.Never || c.conn.now() < c.due) {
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
	due = c.due
	if s := state.streamer.Load(); s != nil {
		due = s.reply.deferred.Due()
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
		state.streamer.Load().reply.deferred.Renew(session.Later(c.conn.now(), timeout))
	}
}
