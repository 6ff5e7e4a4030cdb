package session

import (
	"errors"
	"time"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/mono"
)

// timing is what the simulation knows about the deadlines that a connection should have.
type timing struct {
	lastFrame             mono.Time // when a whole request last arrived
	settledAt             mono.Time
	wasPaused, wasAwaited bool
	listenedAt            mono.Time     // when input last arrived, or could not have been waited for
	awaitedFor            time.Duration // no less than the peer has had for its frame, without pauses

	stoppedAt     mono.Time
	readSinceStop bool
	lookedAgain   bool // a deadline has found unread input before

	// The ticks in a row that have found the output blocked at the same place.
	blockedSince      mono.Time
	blockedAt, blocks int
}

func (c *simConn) noteFrames(from, to int) {
	for _, r := range c.requests {
		if from < r.decided && r.decided <= to && r.kind == plain && c.changing != startsTLS {
			c.lastFrame = c.w.now
		}
	}
}

// checkDeadline follows each Settle.
func (c *simConn) checkDeadline(status Status) {
	now, w := c.w.now, c.work
	if !c.wasPaused {
		c.awaitedFor += now - c.settledAt
	}
	waits := w != nil && w.input.awaitsPeer()
	if !waits {
		c.awaitedFor = 0
	}
	if c.wasPaused || !c.wasAwaited {
		c.listenedAt = now
	}
	c.readSinceStop = c.readSinceStop || c.stopped && (c.wasPaused || status.Paused)
	c.settledAt, c.wasPaused, c.wasAwaited = now, status.Paused, waits && c.Phase() != Opening
	if waits && !status.Paused && c.Phase() == Open && c.socket.unread() == 0 && !c.shaking() {
		const look = 2 * time.Millisecond
		due := mono.Later(max(c.listenedAt, c.lastMoved), c.env.ReadTimeout)
		must(status.Deadline <= max(due, now+look), "the rest of a frame is awaited for too long")
	}
}

// checkPatience holds a tick to looking at the socket before it blames the peer, and to blaming it in the end.
func (c *simConn) checkPatience(before Phase, kernel Queues) {
	k, now := &c.socket, c.w.now
	if kernel.Unread > 0 && !c.wasPaused {
		excused := c.lookedAgain || c.stopped && (c.readSinceStop || c.env.OneWay) ||
			c.aborted && !errors.Is(c.Ending().Cause, fault.ErrHeartbeat)
		must(before > Open || c.Phase() == before || excused, "closed with %v, without reading", c.Ending().Cause)
		c.lookedAgain = true
	}
	if !c.driver.sending || c.driver.lent != nil || c.deaf || c.Phase() == Closed || k.acked != c.blockedAt {
		c.blockedAt, c.blocks = k.acked, 0
	} else if c.blocks < 4 { // until two samples have shown the peer stuck, our lateness is not its fault
		if now-c.blockedSince >= samplePeriod(c.env.WriteTimeout) {
			c.blocks, c.blockedSince = c.blocks+1, now
		}
	} else {
		must((now-c.blockedSince)/2 < c.env.WriteTimeout, "output has been blocked for %v", now-c.blockedSince)
	}
}

// checkTick asks for the reason of whatever a deadline has done.
func (c *simConn) checkTick(before Phase) {
	k, now, cause := &c.socket, c.w.now, c.Ending().Cause
	must(before != Closed || !c.Due(now), "a closed session keeps its deadline")
	for _, d := range c.replies {
		if d.Claimed() && !d.claimed {
			c.w.seen["forgotten"]++
			must(now >= d.Due(), "reply %d was given up before its time", d.number)
			must(c.sawEOF || c.deaf || before == Closed || c.env.OneWay && before > Open,
				"reply %d was given up though its peer is there", d.number)
			d.claimed = true
			c.aborted = c.aborted || before != Closed && (d.Shape().Dropped || d.Shape().Unframed)
		}
	}
	switch {
	case c.Phase() == before || c.aborted:
	case errors.Is(cause, fault.ErrWriteTimeout):
		c.w.seen["write timeout"]++
		c.aborted = true
		must(now-k.lastTaken >= c.env.WriteTimeout/10*9, "a write timeout %v after the peer took output", now-k.lastTaken)
		must(k.undelivered() == 0 || c.Ending().Dropped, "a write timeout does not say what it dropped")
	case before == Lingering:
	case c.Phase() == Closed:
		c.w.seen["heartbeat"]++
		c.aborted = true
		must(c.heartbeat > 0 && before == Open, "closed by a deadline with %v", cause)
		must(now-c.lastFrame >= c.heartbeat, "a heartbeat was missed %v after a frame", now-c.lastFrame)
	case errors.Is(cause, fault.ErrIdleTimeout) && before == Open:
		c.w.seen["idle timeout"]++
		c.timedOut = true
		must(now-c.lastMoved >= c.env.IdleTimeout && k.undelivered() == 0 && len(c.running) == 0, "not idle")
	case c.stopped && (!c.env.OneWay || before == Opening):
	default:
		c.w.seen["read timeout"]++
		c.timedOut = true
		must(before == Opening || min(c.env.ReadTimeout, c.env.IdleTimeout) != mono.Never, "input ended with %v", cause)
		if before == Open && errors.Is(cause, fault.ErrReadTimeout) {
			must(c.awaitedFor+now-c.settledAt >= c.env.ReadTimeout, "a read timeout after %v", c.awaitedFor)
		}
	}
}
