package session

import (
	"time"

	"github.com/hsha-go/hsha/internal/memory"
)

// grantTenure is how long a frame that only trickles keeps its grant while others wait.
const grantTenure = 250 * time.Millisecond

// Paused reports whether a limit has paused the reading.
func (s *Session) Paused() bool { return s.work != nil && s.work.reading.paused }

// Wants says what a paused session needs from the budget, as [memory.Holder] asks.
func (s *Session) Wants() (want memory.Want, next, most int) {
	if w := s.work; w != nil && w.reading.paused {
		_, want = s.room()
		next, most = w.input.frameSizes()
	}
	return want, next, most
}

// Grant gives the frame that is arriving room to grow. What the kernel holds of it says nothing about the peer's pace.
func (s *Session) Grant(grant memory.Grant, kernel Queues, now Time) {
	const small, slack = 64 << 10, 4 << 10
	w := s.work
	// With so little sent, the frame is small or has stalled. Room for what has arrived settles that, for many at once.
	// A peer that has sent more may have met a closed window, and its TCP may have backed off.
	if arrived := w.input.partial() + kernel.Unread; arrived >= small-slack {
		w.reading.pace.Start(now)
	} else if !grant.Overdraft {
		grant.Size = min(grant.Size, arrived+slack)
	}
	w.input.grant, w.reading.lastBulk = grant, now
	w.input.recharge()
	w.reading.pace.Discount(kernel.Unread)
}

// Excuse says that an Opening session has been waiting for the server, which must not cost its peer any time.
func (s *Session) Excuse(now Time) {
	if w := s.work; s.phase == Opening && w != nil {
		w.reading.frameDue = max(w.reading.frameDue, now+memory.Patience)
		w.reading.pace.Start(now)
	}
}

// Stalled returns the memory that closing the session would free, if its peer has stalled, and else 0. It asks for
// the kernel's queues before it says so. It is called only while others wait, so it also takes back an unused grant.
func (s *Session) Stalled(now Time, kernel func() Queues) int {
	w := s.work
	if w == nil || s.phase == Closed {
		return 0
	}
	if !w.input.grant.Overdraft && now-w.reading.lastBulk >= grantTenure {
		w.input.endGrant()
	}
	reading, writing := w.reading.stalled(now) || w.bodyStalled(now), w.writing.watching && w.writing.pace.Stalled(now)
	if !reading && !writing {
		return 0
	}
	queues := kernel()
	if writing {
		w.writing.sample(queues.Undelivered, now)
		writing = w.writing.pace.Stalled(now) && (w.writing.blocked || queues.Undelivered > 0)
	}
	// A peer that has yet to get its replies may be waiting for them before it sends on.
	if reading = reading && queues.Unread == 0 && !w.writing.watching; !reading && !writing {
		return 0
	}
	bytes := w.input.charged + w.queue.bytes + max(w.output.bytes, w.output.undelivered) + w.deferrals.charged
	return max(bytes+min(len(w.schedule.running), len(w.deferrals.open))*memory.HandlerCost, 1)
}

// bodyStalled judges a body that has begun to arrive while its handler has yet to ask for it, as when its job waits for
// memory. Before the first byte, the peer may be waiting for permission.
func (w *work) bodyStalled(now Time) bool {
	body, running := w.input.body, w.schedule.running
	return body != nil && body.charged > 0 && !body.awaited && !w.input.raw && !w.reading.paused &&
		w.reading.pace.Stalled(now) && len(running) > 0 && now-running[len(running)-1].Arrived >= memory.Patience
}
