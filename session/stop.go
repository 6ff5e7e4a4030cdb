package session

import (
	"time"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/mono"
)

// stopGrace is how long a stop waits for a new connection's first request, for the rest of one that is arriving, and
// for more from a one-way peer. Its client cannot tell our close from a lost request.
const stopGrace = 250 * time.Millisecond

// openingSteps is how many times a new connection gets stopGrace: a handshake takes round trips.
const openingSteps = 4

// A stop is a session's part in stopping the server.
type stop struct {
	// It began at since, and reads on no later than until.
	since, until mono.Time
	shut         Shut
	unopened     bool // the session closed while Opening
}

// Stop is Close for a server that is stopping: input that is on its way is waited for, the drain hook runs, and
// a silent peer is not. A one-way peer is read until it pauses, or until the given time.
func (s *Session) Stop(now, oneWayUntil mono.Time) {
	w := s.busy()
	if w.ending.stopping() || s.phase == Closed || s.env.Duplex {
		return
	}
	st := &w.ending.stop
	st.since, st.until, w.schedule.delay = now, now+stopGrace, delay{}
	if s.phase == Lingering {
		w.writing.sampleDue = min(w.writing.sampleDue, now+lingerGlance)
	}
	// Only the hook may be able to finish a deferred reply.
	if s.phase == Open || s.phase == Finishing || s.phase == Answering && w.hasRequests() {
		w.schedule.hooks |= s.env.Hooks & handoff.DrainHook
	}
	if s.phase == Open && s.env.OneWay {
		if st.until = max(oneWayUntil, 1); s.env.Hooks&handoff.DrainHook == 0 {
			st.shut = ShutHint
		}
	}
}

// stopDeadline is when a stop ends the input.
func (s *Session) stopDeadline() mono.Time {
	w := s.work
	st := &w.ending.stop
	switch {
	case !w.ending.stopping() || s.phase > Open || st.shut == ShutBoth:
		return mono.Never
	case s.env.OneWay && w.reading.paused:
		return st.until
	case s.env.OneWay && s.phase == Open:
		return min(max(w.reading.last, st.since)+stopGrace, st.until)
	case s.awaitsFirstRequest():
		return min(s.active+stopGrace, st.since+openingSteps*stopGrace)
	case w.input.midFrame():
		return min(s.active+stopGrace, st.until)
	}
	return st.since
}

// awaitsFirstRequest holds also after a PROXY header or a handshake, which ask for nothing.
func (s *Session) awaitsFirstRequest() bool {
	running, _ := s.work.schedule.unfinished()
	return !s.history.replySize.Measured() && running == 0 && s.work.queue.empty()
}

// patient reports whether unread input may put off a deadline. It may not keep a stop chasing a stream of requests.
func (s *Session) patient(now mono.Time) bool {
	w := s.work
	st := &w.ending.stop
	if now < s.stopDeadline() {
		return true
	}
	if s.env.OneWay {
		return now < st.until
	}
	return w.reading.last <= st.since || s.awaitsFirstRequest()
}

func (s *Session) tickStop(now mono.Time, kernel Queues) {
	w := s.work
	if s.phase == Opening || !s.env.OneWay {
		s.Close(fault.ErrServerClosed, now)
		return
	}
	// Making its next write fail is the only way to tell the peer. What has arrived is still read, to its end.
	w.ending.stop.shut, w.input.cut = ShutBoth, true
	w.ending.cutOff = w.reading.paused || kernel.Unread > handoff.MaxRead/4
	s.advance(Open, fault.ErrServerClosed)
}
