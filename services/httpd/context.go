package httpd

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha"
)

// A requestContext ends with its job's context, when the handler returns, or when a read or a write fails.
// Most handlers never ask, so the context that does the work is made on first use.
type requestContext struct {
	job     context.Context
	conn    *hsha.Conn
	service *service

	watched  atomic.Pointer[cancelable]
	switched atomic.Bool // the connection will speak another protocol
}

type cancelable struct {
	ctx    context.Context
	cancel context.CancelFunc
}

func newCancelable(parent context.Context) *cancelable {
	ctx, cancel := context.WithCancel(parent)
	return &cancelable{ctx, cancel}
}

// endedUnwatched serves every request that ended before anyone asked.
var endedUnwatched = func() *cancelable {
	ended := newCancelable(context.Background())
	ended.cancel()
	return ended
}()

// Deadline reports none, because the job's moves later while a body streams.
func (*requestContext) Deadline() (time.Time, bool) { return time.Time{}, false }

func (c *requestContext) Done() <-chan struct{} { return c.watch().Done() }

func (c *requestContext) Err() error { return c.watch().Err() }

func (c *requestContext) Value(key any) any {
	switch key {
	case http.ServerContextKey:
		return c.service.standIn.get()
	case exchangeKey{}:
		return c
	case http.LocalAddrContextKey:
		return c.conn.LocalAddr()
	}
	if watched := c.watched.Load(); watched != nil {
		// This is how package context finds the cause, and attaches a child without a goroutine.
		if value := watched.ctx.Value(key); value != nil {
			return value
		}
	}
	return c.job.Value(key)
}

func (c *requestContext) watch() context.Context {
	if c.watched.Load() == nil {
		if fresh := newCancelable(c.job); !c.watched.CompareAndSwap(nil, fresh) {
			fresh.cancel()
		}
	}
	return c.watched.Load().ctx
}

func (c *requestContext) end() {
	if c.watched.Load() != endedUnwatched && !c.watched.CompareAndSwap(nil, endedUnwatched) {
		c.watched.Load().cancel()
	}
}
