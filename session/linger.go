package session

import (
	"errors"
	"time"
)

const (
	// lingerLimit is how long input is discarded after our last byte. Closing with unread input would reset the
	// peer and drop our last reply.
	lingerLimit = time.Second
	// lingerGlance is how often a hurried close looks whether the peer has everything.
	lingerGlance = 20 * time.Millisecond
)

func (s *Session) startLingering(now Time) {
	t := &s.work.timing
	s.state = Lingering
	s.watchBacklog(now)
	t.backlogged, t.lingerDue = false, now+lingerLimit
	s.scheduleGlance(now)
}

// hurried reports whether the close is our doing and the peer may well be asleep, so that its EOF may never come.
func (s *Session) hurried() bool {
	cause := s.work.cause
	return s.work.stopping || errors.Is(cause, ErrIdleTimeout) || errors.Is(cause, ErrReadTimeout)
}

func (s *Session) scheduleGlance(now Time) {
	t := &s.work.timing
	if t.sampleDue = t.lingerDue; s.hurried() {
		t.sampleDue = min(t.lingerDue, now+lingerGlance)
	}
}

func (s *Session) tickLinger(now Time, queued int) {
	t := &s.work.timing
	s.NoteQueued(now, queued)
	silence := now - t.lastInput
	timedOut := s.env.WriteTimeout > 0 && now-t.lastOutput >= s.env.WriteTimeout
	switch {
	case now < t.lingerDue && (queued > 0 || silence < lingerGlance):
	case now >= t.lingerDue && queued > 0 && silence < lingerLimit && !timedOut:
		// The peer is still sending, and the reset that this would earn it would destroy the kernel's queue.
		t.lingerDue = now + lingerLimit
	default:
		s.close()
		return
	}
	s.scheduleGlance(now)
}
