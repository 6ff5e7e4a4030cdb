package transport

import (
	"slices"
	"time"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
	eventloop "github.com/hsha-go/hsha/io/reactor"
)

const (
	// sweepPeriod is how often a reactor looks again while something waits for memory.
	sweepPeriod = 50 * time.Millisecond

	// The kernel's queues count against a container's memory too, so it takes only narrowQueue of unsent output.
	// That costs bulk replies a third more CPU, so mostWide connections at a time get more once they have filled it
	// often enough.
	narrowQueue = 16 << 10
	mostWide    = 64
	wide        = 4
)

// A keeper applies the memory policy on one reactor.
type keeper struct {
	memory.Keeper[*conn]
	unread    unreadCount
	timer     *eventloop.Timer
	lastSweep mono.Time
	wideConns []*conn // oldest first
}

// shareMemory ends each turn by resuming whatever the memory freed in it lets go on.
func (r *reactor) shareMemory() {
	k := &r.keeper
	k.Serve()
	holding := r.dispatcher.holding()
	if holding {
		r.dispatcher.resume(false)
	}
	if holding || k.Waiting() || r.handshakes.Starving() || k.unread.due(r.counters.Pauses) {
		k.timer.DueBy(max(k.lastSweep+sweepPeriod, r.now()))
	}
}

// sweepMemory has every reactor close stalled connections, if others cannot go on without their memory.
func (r *reactor) sweepMemory() {
	k := &r.keeper
	if k.lastSweep = r.now(); k.unread.due(r.counters.Pauses) {
		k.unread.take(r)
	}
	if k.Serve(); r.dispatcher.holding() {
		r.dispatcher.resume(true)
	}
	if k.Starving() || r.dispatcher.holding() || r.handshakes.Starving() {
		for _, each := range r.engine.reactors {
			each.loop.Post(func() {
				keepers := len(r.engine.serving)
				each.keeper.HeldJobs, each.keeper.Siblings = r.engine.pool.Load().Held/keepers, keepers-1
				each.keeper.Reclaim(each.conns.all())
			})
		}
	}
}

// widenIfBulk is told of each write that the socket cuts short.
func (k *keeper) widenIfBulk(c *conn) {
	if c.blocks == wide {
		return
	}
	if c.blocks++; c.blocks < wide {
		return
	}
	config := &c.endpoint.reactor.engine.config
	k.wideConns = slices.DeleteFunc(k.wideConns, func(c *conn) bool { return c.released })
	if len(k.wideConns) >= max(mostWide/config.Reactors, 1) {
		oldest := k.wideConns[0]
		k.wideConns = slices.Delete(k.wideConns, 0, 1)
		if oldest.endpoint.driver.Undelivered(oldest) > 0 {
			c.blocks, k.wideConns = 0, append(k.wideConns, oldest)
			return
		}
		oldest.blocks = 0
		oldest.endpoint.driver.LimitUnsent(oldest, narrowQueue)
	}
	k.wideConns = append(k.wideConns, c)
	c.endpoint.driver.LimitUnsent(c, min(max(config.MaxMemory/2/mostWide, narrowQueue), 2<<20))
}

func (c *conn) Wants() (want memory.Want, next, most int) { return c.session.Wants() }

func (c *conn) Resume(grant memory.Grant) {
	if c.Touch(); grant.Size > 0 {
		c.session.Grant(grant, c.queues(), c.now())
	}
}

// settled is false of a peer that must not be judged yet: it may have output coming.
func (c *conn) settled() bool {
	return c.in&(inTouched|inUnsettled) == 0 && (c.tls() == nil || !c.tls().Computing())
}

func (c *conn) YieldGrant() {
	if c.settled() {
		c.session.YieldGrant(c.now())
	}
}

func (c *conn) Stalled() int {
	if !c.settled() {
		return 0
	}
	return c.session.Stalled(c.now(), c.queues)
}

func (c *conn) Evict() { c.abort(fault.ErrMemoryLimit) }

func (l *layers) HandshakeDelayed() { l.conn.session.Excuse(l.conn.now()) }

func (l *layers) HandshakeIsBehind() bool { return l.conn.unread() > 0 }
