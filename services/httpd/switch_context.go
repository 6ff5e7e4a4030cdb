package httpd

import (
	"sync/atomic"
	"time"
)

// An upgradeContext is the context of a request with Upgrade. The next protocol may keep middleware's values for as
// long as the connection lasts, and with them their parent, so that lets go of the exchange when the handler returns.
type upgradeContext struct {
	current atomic.Pointer[requestContext]
	ended   requestContext
}

func newUpgradeContext(running *requestContext) *upgradeContext {
	c := &upgradeContext{ended: requestContext{job: running.conn.Context(), conn: running.conn, service: running.service}}
	c.ended.end()
	c.current.Store(running)
	return c
}

func (c *upgradeContext) release() { c.current.Store(&c.ended) }

func (*upgradeContext) Deadline() (time.Time, bool) { return time.Time{}, false }
func (c *upgradeContext) Done() <-chan struct{}     { return c.current.Load().Done() }
func (c *upgradeContext) Err() error                { return c.current.Load().Err() }
func (c *upgradeContext) Value(key any) any         { return c.current.Load().Value(key) }
