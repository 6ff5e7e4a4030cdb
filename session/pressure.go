package session

import "time"

const (
	// MaxRead is the most that ReadRoom allows.
	MaxRead        = 256 << 10
	readsPerBudget = 1024
	// reserveTenure is how long a trickle of bytes counts as progress for the holder of the reserve.
	reserveTenure = 4 * time.Second
)

type reserveUse uint8

const (
	noReserve      reserveUse = iota
	reserveReading            // until the frame is whole
	reserveWorking            // until its request is handled
)

// pendingLimit is how many bytes of whole requests and replies the session may hold now.
func (s *Session) pendingLimit() int {
	if s.env.Account.tight() {
		return min(s.env.Account.allowance(), s.env.MaxPending)
	}
	return s.env.MaxPending
}

// ReadRoom is how many bytes the next read may take. It is 0 when reading must pause, or input has ended.
// Call it only when input may be waiting, since it can claim the budget's reserve.
func (s *Session) ReadRoom() int {
	w := s.work
	switch {
	case w == nil:
		return s.roomForFrame(0)
	case w.eof || s.state == Closed:
		return 0
	case !s.takesInput():
		return MaxRead // to discard, so that a peer that is still sending gets to read our replies
	case s.holdsEnough():
		return 0
	}
	if room := s.roomForFrame(len(w.keptBytes())); room > 0 {
		return room
	}
	return s.roomPastAllowance()
}

// holdsEnough reports whether the session's own requests and replies are reason to pause it.
func (s *Session) holdsEnough() bool {
	w := s.work
	finishingOnlyFrame := w.requestBytes == 0 && w.midFrame()
	return w.undecoded || w.requestBytes+w.outputBytes >= s.pendingLimit() && !finishingOnlyFrame && !w.bodyStarves()
}

func (s *Session) roomForFrame(partial int) int {
	if s.env.Account.tight() {
		return s.env.Account.allowance() - partial
	}
	// Buffers of each size are pooled apart, so under a small budget large reads would leave it idle several times over.
	share := int(s.env.Account.Budget.limit / readsPerBudget)
	return min(MaxRead, max(min(s.env.MaxPending, share), partial, allowance))
}

// roomPastAllowance lets a large frame go on while memory is tight.
func (s *Session) roomPastAllowance() int {
	w := s.work
	if spare := cap(w.kept.B) - len(w.kept.B); spare > 0 && w.prepaid {
		return min(spare, MaxRead)
	}
	if s.WantsReserve() && s.env.Account.Budget.reserved.CompareAndSwap(false, true) {
		w.reserve, w.timing.reservedAt = reserveReading, w.timing.lastInput
	}
	if w.reserve == reserveReading || w.reserve == reserveWorking && w.body != nil {
		return MaxRead
	}
	return 0
}

// WantsReserve reports whether a session that is paused now waits for nothing but memory.
func (s *Session) WantsReserve() bool {
	w := s.work
	return w != nil && w.kept != nil && !w.timing.backlogged && !s.holdsEnough() && w.reserve == noReserve
}

func (s *Session) returnReserve() {
	w := s.work
	if w.reserve == noReserve {
		return
	}
	framePassed := w.reserve == reserveWorking || w.kept == nil
	if s.state == Closed || !s.env.Account.tight() || framePassed && w.requestBytes < allowance {
		w.reserve = noReserve
		s.env.Account.Budget.reserved.Store(false)
	}
}

// Hoard returns the memory that only the peer can free, and since when the peer has done nothing about it.
func (s *Session) Hoard() (bytes int, since Time) {
	w := s.work
	switch {
	case w == nil || s.state >= Lingering:
		return 0, Never
	case w.timing.backlogged:
		return w.kept.Cap() + w.requestBytes + w.outputBytes, w.timing.lastOutput
	case w.undecoded || w.timing.paused:
		return 0, Never
	}
	bytes, since = w.kept.Cap(), w.timing.lastInput
	if w.bodyStarves() && w.body.awaited {
		bytes += w.requestBytes // the request that waits for its body
	}
	if w.reserve != noReserve {
		since = min(since, w.timing.reservedAt+reserveTenure)
	}
	return bytes, since
}
