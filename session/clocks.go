package session

import (
	"time"

	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

func orNever(due mono.Time) mono.Time {
	if due == 0 {
		return mono.Never
	}
	return due
}

// A readClock times the peer's input. It stands still while reading is paused. A time of 0 is not set.
type readClock struct {
	last     mono.Time // when input last arrived
	lastBulk mono.Time // when more than a trickle did, or a grant was made
	frameDue mono.Time // while only the peer can move things on
	pausedAt mono.Time
	// lookedAt is when a deadline first passed with input still unread in the socket, and nextLook when to try again.
	lookedAt, nextLook mono.Time
	pace               memory.Pace
	paused             bool
	asked              bool // the kernel, about the silence since the last input
	excused            bool // a lost segment, since the last bulk
}

func (c *readClock) received(bytes int, now mono.Time) {
	const trickle = 512
	if c.last, c.asked = now, false; bytes >= trickle {
		c.lastBulk, c.excused = now, false
	}
	c.pace.Moved(bytes, now)
}

// time is now, or the start of the pause, whose end moves the due times on.
func (c *readClock) time(now mono.Time) mono.Time {
	if c.paused {
		return c.pausedAt
	}
	return now
}

func (c *readClock) awaitOpening(due, now mono.Time) {
	c.frameDue, c.asked, c.excused = due, false, false
	c.pace.Start(now)
}

// await starts the wait for the rest of a frame, unless it is running. All the frames of a body keep one pace, or
// a byte at a time would pass for progress.
func (c *readClock) await(timeout time.Duration, inBody bool, now mono.Time) {
	if c.frameDue != 0 {
		return
	}
	pace := c.pace
	if c.awaitOpening(mono.Later(c.time(now), timeout), now); inBody {
		pace.Skip(now - c.last)
		c.pace, c.last = pace, now
	}
}

// excuseLoss waits for a lost segment to be sent again. Its arrival ends the excuse.
func (c *readClock) excuseLoss(now mono.Time) {
	if c.excused {
		return
	}
	if c.excused = true; c.frameDue != 0 {
		c.frameDue = max(c.frameDue, now+memory.Backoff)
	}
	c.pace.Start(now + memory.Backoff)
}

// extend lets a large frame take as long as it needs, at the slowest pace that counts as progress.
func (c *readClock) extend(bytes int, timeout time.Duration, now mono.Time) {
	if c.frameDue != 0 {
		c.frameDue = min(mono.Later(c.frameDue, memory.Earned(bytes)), mono.Later(c.time(now), timeout))
	}
}

// resume ends a pause, and returns how long it was.
func (c *readClock) resume(now mono.Time) time.Duration {
	pause := now - c.pausedAt
	if c.paused, c.asked, c.last = false, false, now; c.frameDue != 0 {
		c.frameDue = mono.Later(c.frameDue, pause)
	}
	c.pace.Resume(now)
	return pause
}

func (c *readClock) deadline() mono.Time {
	if c.paused {
		return mono.Never
	}
	return orNever(c.frameDue)
}

// lookAgain reports whether a deadline that has passed must wait, because the socket holds input that the reactor has
// not got to. Our own delay is not the peer's fault.
func (c *readClock) lookAgain(kernel Queues, due, now mono.Time) bool {
	const period, patience = 2 * time.Millisecond, time.Second
	if kernel.Unseen && kernel.Unread == 0 && !c.paused {
		if c.lookedAt == 0 { // whatever made us late has held up that goroutine too
			c.lookedAt, c.nextLook = max(now, 1), now+min(max(now-due, 10*period), patience)
		}
		return now < c.nextLook
	}
	if kernel.Unread == 0 || c.paused || c.lookedAt != 0 && now-c.lookedAt >= patience && c.last > c.lookedAt {
		return false
	}
	if c.nextLook = now + period; c.lookedAt == 0 {
		c.lookedAt = max(now, 1)
	}
	return true
}

// A writeClock times the peer's taking of output. A slow reader drains the kernel's queue for a long time before the
// socket turns writable, so the clock samples that queue.
type writeClock struct {
	last      mono.Time // when the peer was last seen to take output
	sampleDue mono.Time
	queued    int // in the kernel at the last sample, or -1
	pace      memory.Pace
	watching  bool // output is waiting for the peer
	blocked   bool // some of it in our own buffers
	stuck     bool // the last sample showed no progress
}

func samplePeriod(timeout time.Duration) time.Duration {
	return min(max(timeout/16, time.Millisecond), time.Second)
}

func (c *writeClock) wrote(bytes int, blocked bool, timeout time.Duration, now mono.Time) {
	if blocked && !c.watching {
		c.watch(timeout, now)
	} else if blocked && bytes > 0 {
		c.last, c.queued = now, -1
		c.pace.Moved(bytes, now)
	}
	c.watching, c.blocked = blocked, blocked
}

func (c *writeClock) watch(timeout time.Duration, now mono.Time) {
	c.watching, c.last, c.queued, c.sampleDue = true, now, -1, now+samplePeriod(timeout)
	c.pace.Start(now)
}

// sample takes in how much output the kernel holds, and reports whether the peer has taken any.
// The time by which we are late is given to the peer, unless two samples in a row have shown it to be stuck: the turn
// that was held up may have taken the last one, and left the peer waiting for our next write.
func (c *writeClock) sample(queued int, now mono.Time) (progress bool) {
	if progress = queued < c.queued; progress {
		c.last = now
		c.pace.Moved(c.queued-queued, now)
	} else if late := now - c.sampleDue; (c.queued < 0 || !c.stuck) && late > 0 {
		c.last += late
		c.pace.Resume(now)
	}
	c.queued, c.stuck = queued, c.queued >= 0 && !progress
	return progress
}

func (c *writeClock) deadline() mono.Time {
	if c.watching {
		return c.sampleDue
	}
	return mono.Never
}

// stalled wants a sample since the last write, which would have shown a peer that drains the kernel's queue.
func (c *writeClock) stalled(now mono.Time) bool {
	return c.watching && (c.queued > 0 || c.blocked && c.queued == 0) && c.pace.Stalled(now)
}

type heartbeat struct {
	interval time.Duration
	due      mono.Time
}

func (h *heartbeat) renew(now mono.Time) { h.due = mono.Later(now, h.interval) }
