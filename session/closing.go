package session

import (
	"cmp"
	"errors"
)

// Close takes no more requests, answers those already read, and closes.
func (s *Session) Close(cause error, now Time) {
	w := s.busy()
	if w.admits != admitAll {
		return
	}
	w.admits, w.eof = admitKept, w.eof || s.env.OneWay
	s.startDraining(cause)
	if !w.undecoded {
		s.decodeKept(now)
	}
}

// EndInput is Close for input that has turned out to be corrupt: not even a body goes on.
func (s *Session) EndInput(cause error) {
	s.busy()
	s.endInput(cause)
}

// Drain is Close for a server that is stopping: the drain hook runs, and a silent peer is not waited for.
func (s *Session) Drain(now Time) {
	if s.busy().stopping {
		return
	}
	s.work.stopping = true
	s.work.timing.delayDue = 0
	switch s.state {
	case Open:
		s.work.owedHooks |= s.env.Hooks & DrainHook
		s.Close(ErrServerClosed, now)
	case Draining: // only the hook may be able to finish a deferred reply
		if s.work.hasRequests() {
			s.work.owedHooks |= s.env.Hooks & DrainHook
		}
	case Lingering:
		s.scheduleGlance(now)
	case Closed:
	}
}

// LosePeer takes in that the peer closed in good order but reads no more. Its requests still run.
func (s *Session) LosePeer(cause error) {
	if s.state >= Lingering {
		return
	}
	w := s.busy()
	w.deaf, w.cause = true, cmp.Or(w.cause, cause)
	w.timing.backlogged, w.timing.stuck = false, false
	s.discardOutput()
}

// Abort closes now, and drops the requests and replies that the session holds.
func (s *Session) Abort(cause error) {
	if s.state == Closed {
		return
	}
	w := s.busy()
	if s.state != Lingering && (w.cause == nil || errors.Is(w.cause, ErrServerClosed)) {
		w.cause = cause
	}
	w.cutShort = w.replies.head != nil || w.front != nil || w.waiting.Len() > 0
	s.endInput(cause)
	s.dropWaiting()
	for w.replies.head != nil {
		s.discard(w.replies.head)
	}
	s.close()
}

func (s *Session) startDraining(cause error) {
	if s.state <= Draining {
		s.state, s.work.cause = Draining, cmp.Or(s.work.cause, cause)
	}
}

// Flushed reports whether a draining session has sent its last byte.
func (s *Session) Flushed() bool {
	w := s.work
	return s.state == Draining && w.admits == admitNothing && w.replies.head == nil && !w.hasWaiting()
}

func (s *Session) finishDraining(now Time) {
	if s.work.eof {
		s.close()
	} else {
		s.startLingering(now)
	}
}

func (s *Session) close() {
	w := s.work
	s.state = Closed
	w.timing = timing{}
	w.owedHooks = w.owedHooks&OpenHook | s.env.Hooks&CloseHook
	s.returnReserve()
}

// Cause is why the session is closing or closed. It is nil for an orderly close by either side.
func (s *Session) Cause() error {
	if s.work == nil {
		return nil
	}
	return s.work.cause
}

// CutShort reports whether Abort dropped anything, in which case the peer should not see a clean end.
func (s *Session) CutShort() bool { return s.work != nil && s.work.cutShort }

// Finished reports whether a closed session has no job out or due. With deferredToo, its deferred replies must be
// done as well.
func (s *Session) Finished(deferredToo bool) bool {
	w := s.work
	return s.state == Closed && len(w.running) == 0 && w.owedHooks == 0 && (w.deferred == 0 || !deferredToo)
}
