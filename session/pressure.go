package session

import (
	"time"

	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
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
func (s *Session) Grant(grant memory.Grant, kernel Queues, now mono.Time) {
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
func (s *Session) Excuse(now mono.Time) {
	if w := s.work; s.phase == Opening && w != nil {
		w.reading.frameDue = max(w.reading.frameDue, now+memory.Patience)
		w.reading.pace.Start(now)
	}
}

// Expects reports whether the peer owes input that the session would read. That includes a body that has begun while
// its handler has yet to ask for it, as when its job waits for memory. Before the first byte, the peer may be waiting
// for permission.
func (s *Session) Expects() bool {
	w := s.work
	if w == nil || w.reading.paused {
		return false
	}
	body := w.input.body
	return w.reading.frameDue != 0 ||
		body != nil && body.Charged > 0 && !body.Awaited && !w.input.raw && len(w.schedule.running) > 0
}

// hear takes in what the kernel knows of a silent peer. One that stalled in the listener's backlog, or during a pause,
// need not be waited for again, unless it may be waiting for us.
func (s *Session) hear(kernel Queues, now mono.Time) {
	w := s.work
	if w.reading.asked = true; kernel.Lost && s.phase != Opening {
		w.reading.excuseLoss(now)
	} else if kernel.Quiet > 0 && kernel.Undelivered == 0 {
		load := s.Load()
		if w.input.body != nil {
			load.Requests--
		}
		if load.Requests+load.Hooks+load.Unsent <= 0 {
			w.reading.pace.Backdate(now - kernel.Quiet)
		}
	}
}

// YieldGrant is called while others wait for memory. It gives back the room of a frame that only trickles.
func (s *Session) YieldGrant(now mono.Time) {
	w := s.work
	if w == nil || s.phase == Closed || now-w.reading.lastBulk < grantTenure {
		return
	}
	// Overdrafts are few, and a lost segment can take minutes. What it has so far stays charged, so the budget must hold.
	in, budget := &w.input, s.env.Account.Budget
	if in.grant.Overdraft && w.reading.excused && !budget.Full() {
		in.grant.Overdraft = false
		budget.Repay()
	}
	if !in.grant.Overdraft {
		in.endGrant()
	}
}

// Stalled returns the memory that closing the session would free, if its peer has stalled, and else 0. It brings the
// peer's clocks up to date from the kernel before it says so.
func (s *Session) Stalled(now mono.Time, kernel func() Queues) int {
	w := s.work
	if w == nil || s.phase == Closed {
		return 0
	}
	// A peer that has yet to get its replies may be waiting for them before it sends on.
	reading := !w.writing.watching && s.Expects() && (!w.reading.asked || w.reading.pace.Stalled(now))
	writing := w.writing.watching && w.writing.pace.Stalled(now)
	if !reading && !writing {
		return 0
	}
	var stalled bool
	queues := kernel()
	if writing {
		w.writing.sample(queues.Undelivered, now)
		stalled = w.writing.pace.Stalled(now) && (w.writing.blocked || queues.Undelivered > 0)
	} else {
		s.hear(queues, now)
		stalled = w.reading.pace.Stalled(now) && queues.Unread == 0
	}
	if !stalled {
		return 0
	}
	// An overdraft counts in full, since it keeps another frame from having it.
	bytes := max(w.input.charged, w.input.grant.Size) + w.queue.bytes + max(w.output.bytes, w.output.undelivered)
	bytes += w.deferrals.charged + min(len(w.schedule.running), len(w.deferrals.open))*memory.HandlerCost
	return max(bytes, memory.ConnCost)
}
