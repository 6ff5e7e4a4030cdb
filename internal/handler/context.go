package handler

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/internal/block"
	"github.com/hsha-go/hsha/internal/mono"
	"github.com/hsha-go/hsha/internal/weakchan"
)

// An origin is what consecutive requests of one job have in common.
type origin struct {
	conn   *Conn
	runner *Runner // nil outside a request
	serial uint64  // of the first request, among its runner's
	due    mono.Time
	// These are as of the start, since the connection's later values may come from this very context.
	layered  *Layered
	endpoint *Endpoint
	// states lists those of the requests whose handlers have done something with their contexts, the latest first.
	states atomic.Pointer[requestState]
}

// A requestContext is one request's context, and its identity. It is never reused, so a handler may keep it.
type requestContext block.Handle[origin]

func (c *requestContext) from() *origin { return (*block.Handle[origin])(c).Value() }

func (c *requestContext) serial() uint64 {
	return c.from().serial + uint64((*block.Handle[origin])(c).Index())
}

// requestState is the rest of a request's context.
type requestState struct {
	of       *requestContext
	next     *requestState
	streamer atomic.Pointer[streamer]

	mu  sync.Mutex
	err error

	// The connection's watchlist guards these.
	done chan struct{}
	weak weakchan.Pointer
}

// Context returns a context that ends only with the connection.
func (c *Conn) Context() context.Context {
	h := block.New[origin]()
	*h.Value() = origin{conn: c, due: mono.Never, layered: c.layered.Load(), endpoint: c.endpoint.Load()}
	return (*requestContext)(h)
}

// state is nil until used is called.
func (c *requestContext) state() *requestState {
	state := c.from().states.Load()
	for state != nil && state.of != c {
		state = state.next
	}
	return state
}

func (c *requestContext) used() *requestState {
	for states := &c.from().states; ; {
		latest := states.Load()
		if state := c.state(); state != nil {
			return state
		}
		states.CompareAndSwap(latest, &requestState{of: c, next: latest})
	}
}

// streamer is nil unless the request has a Reply that streams.
func (c *requestContext) streamer() *streamer {
	if state := c.state(); state != nil {
		return state.streamer.Load()
	}
	return nil
}

// whileRunning calls f, unless the handler has returned, and keeps it from being left behind meanwhile.
func (c *requestContext) whileRunning(f func(*Runner)) (running bool) {
	r := c.from().runner
	if r == nil || c.serial() <= r.left.Load() {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if running = c.serial() > r.left.Load() && r.job.Touch(int(c.serial()-r.firstSerial)); running {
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
	if layered := c.from().layered; layered != nil && layered.Values != nil {
		if value := layered.Values.Value(key); value != nil {
			return value
		}
	}
	return c.from().endpoint.Values.Value(key)
}

// Deadline reports none, since streaming moves it. A derived context would rely on the first answer.
func (*requestContext) Deadline() (time.Time, bool) { return time.Time{}, false }

func (c *requestContext) Done() <-chan struct{} { return c.from().conn.watched().channelOf(c) }

func (c *requestContext) Err() error {
	conn, due := c.from().conn, c.from().due
	if c.state() == nil && conn.endedAt() == mono.Never && (due == mono.Never || conn.now() < due) {
		return nil
	}
	_, err := c.check()
	if err != nil {
		conn.watched().closeChannelOf(c)
	}
	return err
}

// AfterFunc lets package context derive from this one without a goroutine.
func (c *requestContext) AfterFunc(f func()) (stop func() bool) {
	return c.from().conn.watched().setAlarm(c, f)
}

// check returns when the request times out, and why its context has ended, if it has.
func (c *requestContext) check() (due mono.Time, err error) {
	state := c.used()
	state.mu.Lock()
	defer state.mu.Unlock()
	return c.checkLocked(state)
}

func (c *requestContext) checkLocked(state *requestState) (due mono.Time, err error) {
	due = c.from().due
	if s := state.streamer.Load(); s != nil {
		due = s.reply.deferred.Due()
	}
	switch ended := c.from().conn.endedAt(); {
	case state.err != nil:
	case ended < due:
		state.err = context.Canceled
	case due != mono.Never && c.from().conn.now() >= due:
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
		state.streamer.Load().reply.deferred.Renew(mono.Later(c.from().conn.now(), timeout))
	}
}
