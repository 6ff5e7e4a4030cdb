package driver

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/internal/buffer"
)

const (
	// An outbox takes outboxSize beside what is being written, and down to leastOutbox while memory is tight.
	outboxSize, leastOutbox = 64 << 10, 8 << 10
	// writeStep is the most that one Write takes, and so the finest progress that can be seen.
	writeStep = 32 << 10
	// stuckAfter is how long a Write may take before the peer counts as behind.
	stuckAfter = 100 * time.Millisecond
	// Of the written output, a peer is taken to have leastWindow at once, and the rest at slowPace bytes a second, or
	// else within longestDelivery.
	leastWindow     = 4 << 10
	slowPace        = 2 << 10
	longestDelivery = 5 * time.Second
)

// shut is how much of a netConn is to be closed after its output. Each includes those before it.
type shut uint8

const (
	shutWrite shut = iota + 1
	shutBoth
	shutAll
)

// An outbox stands for the kernel's queue: it takes a copy of some output at once, and is charged to the budget.
type outbox struct {
	err atomic.Pointer[error]

	mu          sync.Mutex
	pending     *buffer.Buffer
	bytes       int // pending, or being written
	asked, done shut
	deliveredBy time.Time
	timer       *time.Timer

	writing     bool // a goroutine is
	full, stuck bool
	errReported bool
}

// state returns an error only once.
func (o *outbox) state() (full, stuck bool, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if failure := o.err.Load(); failure != nil && !o.errReported {
		err, o.errReported = *failure, true
	}
	return o.full, o.stuck, err
}

// held returns what is not written yet, and what a slow peer may not have received yet.
func (o *outbox) held(now time.Time) (unwritten, unconfirmed int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.deliveredBy.After(now) {
		unconfirmed = max(int(o.deliveredBy.Sub(now)*slowPace/time.Second)-leastWindow, 0)
	}
	return o.bytes, unconfirmed
}

// offer takes what fits. If that is not all, the reactor is notified when there is room again.
func (c *netConn) offer(pieces [][]byte) (n int, full bool, err error) {
	o := &c.out
	o.mu.Lock()
	defer o.mu.Unlock()
	if failure := o.err.Load(); failure != nil {
		return 0, false, *failure
	}
	room, before := min(max(c.net.Budget.Share(), leastOutbox), outboxSize), o.pending.Cap()
	if o.pending == nil {
		o.pending = buffer.Get(min(sizeOf(pieces), room))
	}
	for _, piece := range pieces {
		part := piece[:min(len(piece), max(room-len(o.pending.B), 0))]
		o.pending, n = buffer.Append(o.pending, part), n+len(part)
		if full = len(part) < len(piece); full {
			break
		}
	}
	o.bytes, o.full = o.bytes+n, full
	c.net.Budget.AddReplies(o.pending.Cap() - before)
	c.startWriter()
	return n, full, nil
}

// ask has the connection shut once its output is written.
func (c *netConn) ask(how shut) {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	if c.out.asked = how; how == shutAll && c.out.stuck {
		c.net.running.Go(c.reset)
	}
	c.startWriter()
}

func (c *netConn) startWriter() {
	if o := &c.out; !o.writing {
		o.writing = true
		c.net.running.Go(c.write)
	}
}

// write runs until it has nothing to do.
func (c *netConn) write() {
	for o := &c.out; ; {
		o.mu.Lock()
		out, asked, done, wasFull := o.pending, o.asked, o.done, o.full
		if o.pending, o.full, o.writing = nil, false, out != nil || asked > done; !o.writing {
			o.mu.Unlock()
			return
		}
		if out == nil {
			o.done = asked
		}
		if o.mu.Unlock(); wasFull {
			c.notify()
		}
		if out == nil {
			c.step(0, func() error { c.shut(asked); return nil })
			continue
		}
		for part := range slices.Chunk(out.B, writeStep) {
			c.step(len(part), func() (err error) {
				if o.err.Load() == nil { // or else the peer could get a stream with a gap
					_, err = c.conn.Write(part)
				}
				return err
			})
		}
		c.net.Budget.AddReplies(-out.Cap())
		out.Release()
	}
}

// shut has no errors to report: they show in the next read.
func (c *netConn) shut(how shut) {
	if how == shutAll {
		c.close()
		return
	}
	if c.halfCloser != nil {
		_ = c.halfCloser.CloseWrite()
	}
	if how == shutBoth && c.kernel != nil {
		c.kernel.shutBoth()
	} else if how == shutBoth {
		c.drain()
	}
}

// step makes one call that may wait for the peer, and that disposes of so many bytes.
func (c *netConn) step(bytes int, call func() error) {
	o := &c.out
	if o.timer == nil {
		o.timer = time.AfterFunc(stuckAfter, c.noteStuck)
	} else {
		o.timer.Reset(stuckAfter)
	}
	c.failOutput(call())
	o.timer.Stop()

	now := time.Now()
	o.mu.Lock()
	wasStuck, wait := o.stuck, max(o.deliveredBy.Sub(now), 0)+time.Duration(bytes)*time.Second/slowPace
	o.deliveredBy = now.Add(min(wait, longestDelivery+leastWindow*time.Second/slowPace))
	o.bytes, o.stuck = o.bytes-bytes, false
	if o.mu.Unlock(); wasStuck {
		c.notify()
	}
}

// failOutput keeps the first error that is not nil.
func (c *netConn) failOutput(err error) {
	if err == nil {
		return
	}
	if failure := socketError(err); c.out.err.CompareAndSwap(nil, &failure) {
		c.notify()
	}
}

// noteStuck may come just after the call has returned, so it believes only an outbox that holds something.
func (c *netConn) noteStuck() {
	o := &c.out
	o.mu.Lock()
	o.stuck = o.bytes > 0
	stuck, released := o.stuck, o.asked == shutAll
	switch o.mu.Unlock(); {
	case !released:
		c.notify()
	case stuck:
		c.reset()
	default: // only a wrapper's goodbye is waiting, and the kernel may still have replies to deliver
		c.closeBeneath()
	}
}
