package httpd

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/hsha-go/hsha"
)

// A requestContext ends with its job's context, or when the handler returns. Most handlers never ask,
// so the context that does the work is made on first use.
type requestContext struct {
	job    context.Context
	conn   *hsha.Conn
	server *http.Server

	mu      sync.Mutex
	ended   bool
	watched context.Context
	cancel  context.CancelFunc
}

// Deadline reports none, because the job's moves later while a body streams.
func (*requestContext) Deadline() (time.Time, bool) { return time.Time{}, false }

func (c *requestContext) Done() <-chan struct{} { return c.watch().Done() }

func (c *requestContext) Err() error { return c.watch().Err() }

func (c *requestContext) Value(key any) any {
	switch key {
	case http.ServerContextKey:
		return c.server
	case http.LocalAddrContextKey:
		return c.conn.LocalAddr()
	}
	c.mu.Lock()
	watched := c.watched
	c.mu.Unlock()
	if watched == nil {
		return nil
	}
	// This is how package context finds the cause, and attaches a child without a goroutine.
	return watched.Value(key)
}

func (c *requestContext) watch() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watched == nil {
		parent := c.job
		if c.ended {
			parent = context.Background()
		}
		c.watched, c.cancel = context.WithCancel(parent)
		if c.ended {
			c.cancel()
		}
	}
	return c.watched
}

func (c *requestContext) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	if c.cancel != nil {
		c.cancel()
	}
}
