package session

import "time"

const (
	// samplesPerTimeout is how often the kernel's queue is looked at within one write timeout. A slow reader drains
	// it for a long time before the socket turns writable.
	samplesPerTimeout = 16
)

// timing is the clocks of a session at work. A due time of 0 is not set.
type timing struct {
	lastInput  Time
	frameDue   Time
	pausedAt   Time
	reservedAt Time
	lastOutput Time // when the peer was last seen to take output
	sampleDue  Time
	lingerDue  Time
	delayDue   Time // no request starts until then
	heldUntil  Time // requests were last held back by a delay or by unsent output
	queued     int  // in the kernel at the last sample, or -1
	paused     bool // since pausedAt
	backlogged bool // output is waiting for the peer
	stuck      bool // some of it in our own buffers
}

type heartbeat struct {
	interval time.Duration
	due      Time
}

func (h *heartbeat) renew(now Time) { h.due = later(now, h.interval) }

func later(t Time, d time.Duration) Time { return t + min(d, Never-t) }

func (s *Session) setHeartbeat(interval time.Duration, now Time) {
	if s.extras == nil {
		s.extras = new(extras)
	}
	s.extras.beat.interval = max(interval, 0)
	s.extras.beat.renew(s.readingTime(now))
}

// beat is nil while the heartbeat is off.
func (s *Session) beat() *heartbeat {
	if s.extras != nil && s.extras.beat.interval > 0 {
		return &s.extras.beat
	}
	return nil
}

func (s *Session) delay(d time.Duration, now Time) {
	if d > 0 && s.state <= Draining && !s.busy().stopping {
		s.work.timing.delayDue = max(s.work.timing.delayDue, later(now, d))
	}
}

func (s *Session) delayDeadline() Time {
	if s.work != nil && s.work.timing.delayDue != 0 {
		return s.work.timing.delayDue
	}
	return Never
}

// readingTime stands still during a pause; its end then moves the due times on.
func (s *Session) readingTime(now Time) Time {
	if s.Paused() {
		return s.work.timing.pausedAt
	}
	return now
}

func (s *Session) timeFrame(frameEnded bool, now Time) {
	w := s.work
	if frameEnded {
		w.timing.frameDue = 0
	}
	if w.midFrame() && !w.undecoded || w.bodyStarves() && w.body.awaited {
		s.awaitFrame(now)
	}
}

func (s *Session) awaitFrame(now Time) {
	if t := &s.work.timing; t.frameDue == 0 && s.env.ReadTimeout > 0 {
		t.frameDue = later(s.readingTime(now), s.env.ReadTimeout)
	}
}

func (s *Session) setPaused(paused bool, now Time) {
	t := &s.work.timing
	if paused == t.paused {
		return
	}
	t.paused = paused
	if paused {
		t.pausedAt = now
		s.env.OnPause()
		return
	}
	t.lastInput, t.reservedAt, s.active = now, now, now
	if t.frameDue != 0 {
		t.frameDue = later(t.frameDue, now-t.pausedAt)
	}
	if beat := s.beat(); beat != nil {
		beat.due = later(beat.due, now-t.pausedAt)
	}
}

func (s *Session) timeOutput(moved, stuck bool, now Time) {
	t := &s.work.timing
	if moved {
		s.active = now
	}
	if stuck && (moved || !t.backlogged) {
		s.watchBacklog(now)
	}
	t.backlogged, t.stuck = stuck, stuck
}

func (s *Session) watchBacklog(now Time) {
	t := &s.work.timing
	t.backlogged, t.lastOutput, t.queued = true, now, -1
	t.sampleDue = later(now, s.samplePeriod())
}

func (s *Session) samplePeriod() time.Duration {
	if s.env.WriteTimeout == 0 {
		return time.Second
	}
	return max(s.env.WriteTimeout/samplesPerTimeout, time.Millisecond)
}

func (s *Session) deadline() Time {
	if s.work == nil && s.extras == nil && s.env.IdleTimeout == 0 {
		return Never
	}
	return min(s.frameDeadline(), s.beatDeadline(), s.idleDeadline(), s.sampleDeadline(), s.delayDeadline())
}

func (s *Session) frameDeadline() Time {
	if w := s.work; w != nil && w.timing.frameDue != 0 && !w.timing.paused {
		return w.timing.frameDue
	}
	return Never
}

func (s *Session) beatDeadline() Time {
	if beat := s.beat(); beat != nil && s.state == Open && !s.Paused() {
		return beat.due
	}
	return Never
}

func (s *Session) idleDeadline() Time {
	w := s.work
	working := w != nil && (len(w.running) > 0 || w.requestBytes > 0 || w.timing.backlogged || w.timing.paused)
	if s.env.IdleTimeout > 0 && s.state == Open && !working {
		return later(s.active, s.env.IdleTimeout)
	}
	return Never
}

func (s *Session) sampleDeadline() Time {
	if w := s.work; s.state == Lingering || w != nil && w.timing.backlogged {
		return w.timing.sampleDue
	}
	return Never
}

// Due reports whether Tick has anything to do.
func (s *Session) Due(now Time) bool { return now >= s.deadline() }

// Tick acts on the deadlines that have passed. It is told how much output the kernel holds unacknowledged.
func (s *Session) Tick(now Time, queued int) {
	switch {
	case now >= s.delayDeadline():
		s.work.timing.delayDue = 0
	case now >= s.sampleDeadline() && s.state == Lingering:
		s.tickLinger(now, queued)
	case now >= s.sampleDeadline():
		s.sampleBacklog(now, queued)
	case now >= s.beatDeadline():
		s.Abort(ErrHeartbeat)
	case now >= s.frameDeadline() && s.env.OneWay && s.state == Open:
		s.Close(ErrReadTimeout, now)
	case now >= s.frameDeadline():
		s.endInput(ErrReadTimeout)
	case now >= s.idleDeadline() && queued > 0: // a slow download is not idle
		s.busy()
		s.watchBacklog(now)
	case now >= s.idleDeadline():
		s.Close(ErrIdleTimeout, now)
	}
}

// NoteQueued takes in how much output the kernel holds unacknowledged. Less than before is progress.
func (s *Session) NoteQueued(now Time, queued int) {
	t := &s.work.timing
	if queued < t.queued {
		t.lastOutput, s.active = now, now
	}
	t.queued = queued
}

func (s *Session) sampleBacklog(now Time, queued int) {
	t := &s.work.timing
	s.NoteQueued(now, queued)
	t.sampleDue = later(now, s.samplePeriod())
	switch {
	case queued == 0 && !t.stuck:
		t.backlogged = false
	case s.env.WriteTimeout > 0 && now-t.lastOutput >= s.env.WriteTimeout:
		s.Abort(ErrWriteTimeout)
	}
}
