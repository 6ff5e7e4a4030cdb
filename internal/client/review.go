package client

import (
	"context"
	"fmt"
	"time"

	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/mono"
)

func (l *Link) startReviewing() {
	if l.reviewing {
		return
	}
	if l.reviewing, l.reviewedAt = true, time.Now(); l.reviewer == nil {
		l.reviewer = time.AfterFunc(reviewPeriod, l.review)
	} else {
		l.reviewer.Reset(reviewPeriod)
	}
}

// review fails the calls that have been cancelled or have timed out. A handler whose call is slow leaves the pool,
// so that a bad back end costs only its own calls.
func (l *Link) review() {
	l.mu.Lock()
	r := reviewer{link: l, before: l.now}
	now := time.Now()
	l.now, l.reviewedAt = l.now+min(now.Sub(l.reviewedAt), longestStep), now
	r.look(&l.waiting)
	for w := range l.wires {
		if hopeless := r.look(&w.line); hopeless {
			r.failures = append(r.failures, w.endLocked(r.timeout())...)
		}
	}
	if l.closing != nil && l.wire != nil { // a stop may be waiting for a call that has been cancelled
		l.wire.conn.Post(handoff.Event{Kind: handoff.Nudge})
	}
	if l.reviewing = l.count((*call).unanswered, 1) > 0; l.reviewing {
		l.reviewer.Reset(reviewPeriod)
	}
	l.noteChange() // bytes leave without telling the link
	l.mu.Unlock()
	l.tellAll(r.failures)
	for _, ctx := range r.slow {
		_ = handler.Detach(ctx) // a handler that waits is not on a reactor
	}
}

type reviewer struct {
	link     *Link
	before   time.Duration // the last review
	failures []failure
	slow     []context.Context
}

func (r *reviewer) timeout() error {
	return fmt.Errorf("no answer in %v: %w", r.link.config.Protocol.RequestTimeout, context.DeadlineExceeded)
}

// look reports whether an answer is so overdue that the connection must go. Where answers come in order, it holds up
// all the others.
func (r *reviewer) look(line *line) (hopeless bool) {
	l := r.link
	for i := range line.calls.Len() {
		c := line.calls.At(i)
		due := mono.Later(c.since+reviewPeriod, l.config.Protocol.RequestTimeout)
		switch {
		case c.answered:
		case l.now >= due:
			if c.listens() {
				l.counters.Timeouts++
			}
			r.failures = c.fail(l.config.Address, r.timeout(), r.failures)
			hopeless = hopeless || !l.config.Tagged || l.now >= mono.Later(due, l.config.Protocol.RequestTimeout)
		case !c.listens():
		case c.ctx.Err() != nil:
			r.failures = c.fail(l.config.Address, c.ctx.Err(), r.failures)
		case c.waiter != nil && !c.slow && c.since < r.before:
			c.slow, r.slow = true, append(r.slow, c.ctx)
		}
	}
	return hopeless
}
