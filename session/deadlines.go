package session

import (
	"time"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/mono"
)

// Queues is what the kernel holds for a connection.
type Queues struct {
	// Unread is input, and Undelivered output that the peer has not acknowledged.
	Unread, Undelivered int
	// These explain an empty input queue, where the kernel can and [Session.Expects] holds. Lost says that the peer
	// has sent more, which was dropped on the way. Quiet is how long it has been free to send, and has not.
	Lost  bool
	Quiet time.Duration
	// Unseen says that input may also be on its way through another goroutine, where Unread does not show it.
	Unseen bool
}

func (s *Session) setHeartbeat(interval time.Duration, now mono.Time) {
	if s.work != nil {
		now = s.work.reading.time(now)
	}
	s.withExtras().beat.interval = max(interval, 0)
	s.extras.beat.renew(now)
}

// beat is nil while the heartbeat is off.
func (s *Session) beat() *heartbeat {
	if s.extras != nil && s.extras.beat.interval > 0 {
		return &s.extras.beat
	}
	return nil
}

func (s *Session) setPaused(paused bool, now mono.Time) {
	switch clock := &s.work.reading; {
	case paused == clock.paused:
	case paused:
		clock.paused, clock.pausedAt = true, now
		s.env.OnPause()
	default:
		s.active = now
		if pause, beat := clock.resume(now), s.beat(); beat != nil {
			beat.due = mono.Later(beat.due, pause)
		}
	}
}

// awaitPeer starts the clocks of the frame or body that is arriving.
func (s *Session) awaitPeer(now mono.Time) {
	w, timeout := s.work, s.env.ReadTimeout
	body := w.input.body
	if body != nil && !body.Paced {
		body.Paced, w.reading.last = true, now
		w.reading.pace.Start(now)
	}
	if body != nil && body.OwnDeadline {
		timeout = mono.Never
	}
	if w.input.awaitsPeer() {
		w.reading.await(timeout, body != nil && !w.input.raw, now)
	}
}

func (s *Session) deadline() mono.Time {
	w := s.work
	if w == nil {
		return min(s.beatDeadline(), mono.Later(s.active, s.env.IdleTimeout))
	}
	input := s.inputDeadline()
	if w.reading.lookedAt != 0 {
		input = w.reading.nextLook
	}
	return min(input, w.writing.deadline(), orNever(w.schedule.delay.due), w.deferrals.deadline())
}

// inputDeadline is the earliest of those that more input could put off.
func (s *Session) inputDeadline() mono.Time {
	return min(s.work.reading.deadline(), s.beatDeadline(), s.idleDeadline(), s.stopDeadline())
}

func (s *Session) beatDeadline() mono.Time {
	// Input that we have yet to decode may hold the beat.
	w := s.work
	behind := w != nil && (w.reading.paused || w.input.undecoded && w.input.kept != nil)
	if beat := s.beat(); beat != nil && s.phase == Open && !behind {
		return beat.due
	}
	return mono.Never
}

func (s *Session) idleDeadline() mono.Time {
	w := s.work
	if s.phase != Open || len(w.schedule.running) > 0 || w.queue.bytes > 0 || w.writing.watching || w.reading.paused {
		return mono.Never
	}
	return mono.Later(s.active, s.env.IdleTimeout)
}

// Due reports whether Tick has anything to do.
func (s *Session) Due(now mono.Time) bool { return now >= s.deadline() }

// Tick acts on the deadlines that have passed, in the light of what the kernel holds.
func (s *Session) Tick(now mono.Time, kernel Queues) {
	w := s.busy()
	if now >= orNever(w.schedule.delay.due) {
		w.schedule.delay.due = 0
	}
	if now >= w.deferrals.deadline() {
		s.tickDeferrals(now)
	}
	if now >= w.writing.deadline() {
		s.tickOutput(now, kernel)
	}
	if s.hear(kernel, now); now >= s.inputDeadline() && s.phase < Lingering {
		if s.patient(now) && w.reading.lookAgain(kernel, s.inputDeadline(), now) {
			return
		}
		s.tickInput(now, kernel)
	}
	w.reading.lookedAt = 0
}

func (s *Session) tickInput(now mono.Time, kernel Queues) {
	switch w := s.work; {
	case now >= s.stopDeadline():
		s.tickStop(now, kernel)
	case now >= s.beatDeadline():
		s.Abort(fault.ErrHeartbeat)
	case now >= w.reading.deadline() && s.env.OneWay && s.phase == Open:
		s.Close(fault.ErrReadTimeout, now)
	case now >= w.reading.deadline():
		s.EndInput(fault.ErrReadTimeout)
	case kernel.Undelivered > 0: // a slow download is not idle
		w.writing.watch(s.env.WriteTimeout, now)
	default:
		s.Close(fault.ErrIdleTimeout, now)
	}
}

func (s *Session) tickOutput(now mono.Time, kernel Queues) {
	clock := &s.work.writing
	if clock.sample(kernel.Undelivered, now) {
		s.active = now
	}
	clock.sampleDue = now + samplePeriod(s.env.WriteTimeout)
	switch waiting := kernel.Undelivered > 0 || clock.blocked; {
	case waiting && now-clock.last >= s.env.WriteTimeout:
		s.Abort(fault.ErrWriteTimeout)
	case s.phase == Lingering:
		s.linger(now, kernel)
	default:
		clock.watching = waiting
	}
}
