package session

import (
	"cmp"
	"errors"
	"net"
	"time"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/mono"
)

// Phase is the stage of a session's life.
type Phase uint8

// A session goes through these in order, and may skip any.
const (
	// Opening waits for a PROXY header or a TLS handshake. If it closes from here, it runs no hook.
	Opening Phase = iota
	// Open takes requests.
	Open
	// Finishing decodes only what it has read, and the rest of a body that has begun.
	Finishing
	// Answering runs and answers the requests that it has, and discards new input.
	Answering
	// Lingering has written everything, and waits until the peer has acknowledged it and stopped sending.
	// Closing with unread input would reset the peer and drop our last reply.
	Lingering
	// Closed needs its socket no more. Jobs may still be out.
	Closed
)

// Shut is how much of a socket is shut down.
type Shut uint8

// Each includes those before it.
const (
	// ShutHint ends the output to tell a one-way peer to stop, where that cannot make it reset the connection.
	ShutHint Shut = iota + 1
	// ShutWrite ends the output.
	ShutWrite
	// ShutBoth also ends the input after what has arrived, and makes the peer's next write fail.
	ShutBoth
)

const (
	// lingerSilence is how long a peer that has everything must be silent to be closed before its end of input,
	// and lingerGlance the same for one that may well be asleep.
	lingerSilence = time.Second
	lingerGlance  = 20 * time.Millisecond
	// lingerLimit is how long one that keeps sending, as in a refused upload, has to notice our last reply.
	lingerLimit = 30 * time.Second
)

// An Ending says why a session closes, and what that cost.
type Ending struct {
	// Cause is nil for an orderly close by either side.
	Cause error
	// Dropped says that requests or replies were lost, so the peer must not see a clean end.
	Dropped bool
	// Torn says that the last reply failed after a part of it was sent, which a clean end would pass off as whole.
	Torn bool
	// CutOff says that a one-way peer was ahead of the server when a stop ended its input.
	CutOff bool
}

// ending is the particulars of a close, beside its phase.
type ending struct {
	cause                 error
	dropped, cutOff, torn bool
	stop                  stop
	// since is when the peer of a Lingering session was last seen without all of its output.
	since mono.Time
}

func (e *ending) stopping() bool { return e.stop.until != 0 }

// Ending is final once the session is Closed.
func (s *Session) Ending() Ending {
	if w := s.work; w != nil {
		return Ending{Cause: w.ending.cause, Dropped: w.ending.dropped, Torn: w.ending.torn, CutOff: w.ending.cutOff}
	}
	return Ending{}
}

// advance moves on to a later phase. The first cause stays.
func (s *Session) advance(to Phase, cause error) {
	w := s.busy()
	if s.phase < Lingering {
		w.ending.cause = cmp.Or(w.ending.cause, cause)
	}
	if s.phase == Opening {
		w.ending.stop.unopened = true
	}
	s.phase = max(s.phase, to)
}

// Close takes no more requests, answers those already read, and closes.
func (s *Session) Close(cause error, now mono.Time) {
	switch in := &s.busy().input; s.phase {
	case Opening:
		s.EndInput(cause)
	case Open:
		if s.env.OneWay && !in.eof {
			in.eof, in.cut = true, true
			s.work.deferrals.watchExpiry(now)
		}
		if s.advance(Finishing, cause); !in.undecoded {
			s.decode(in.bytes(), now)
		}
	default:
	}
}

// EndInput is Close for input that cannot go on: not even a body does.
func (s *Session) EndInput(cause error) {
	s.advance(Answering, cause)
	s.work.input.stop(cause)
	s.work.reading.frameDue = 0
}

// LosePeer takes in that the peer reads no more. Its requests still run.
func (s *Session) LosePeer(cause error) {
	if s.phase >= Lingering {
		s.Abort(cause)
		return
	}
	w := s.busy()
	w.output.discarding, w.ending.cause, w.writing = true, cmp.Or(w.ending.cause, cause), writeClock{}
	w.output.settle(false, false)
	w.deferrals.watchExpiry(s.active) // its end of input may lie behind requests that are paused
}

// Abort closes now, and drops the requests and replies that the session holds.
func (s *Session) Abort(cause error) {
	if s.phase == Closed {
		return
	}
	w := s.busy()
	undelivered := w.writing.watching && w.writing.queued > 0
	gaveUp := errors.Is(cause, fault.ErrWriteTimeout) || errors.Is(cause, fault.ErrMemoryLimit) || isTimeout(cause)
	if s.phase != Lingering && errors.Is(w.ending.cause, fault.ErrServerClosed) || gaveUp {
		w.ending.cause = cause
	}
	w.ending.dropped = w.output.head != nil || !w.queue.empty() || w.input.undecoded || undelivered && gaveUp
	if s.env.HalfOpen && s.phase < Lingering || errors.Is(cause, fault.ErrPartnerFailed) {
		w.ending.dropped = true // nothing else tells the peer of a tunnel that its stream was cut
	}
	s.EndInput(cause)
	w.queue.drop()
	for w.output.head != nil {
		w.output.discard(w.output.head)
	}
	s.close()
}

// isTimeout is true of the error with which the kernel gives up on a peer.
func isTimeout(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout()
}

func (s *Session) close() {
	w := s.work
	s.phase, w.reading, w.writing, w.schedule.delay = Closed, readClock{}, writeClock{}, delay{}
	if w.schedule.hooks &= handoff.OpenHook; !w.ending.stop.unopened {
		w.schedule.hooks |= (s.env.Hooks | s.hooked) & handoff.CloseHook
	}
	w.deferrals.watchExpiry(s.active)
	w.output.noteUndelivered(false)
	w.input.repay(0, true)
}

func (s *Session) startLingering(now mono.Time) {
	w := s.work
	if w.output.discarding {
		s.close()
		return
	}
	s.phase, w.ending.since, w.reading.lookedAt = Lingering, now, 0
	w.writing.watch(s.env.WriteTimeout, now)
	if w.writing.blocked = false; w.input.eof {
		w.writing.sampleDue = now
	} else {
		w.writing.sampleDue = min(w.writing.sampleDue, now+s.lingerSilence())
	}
}

// lingerSilence is short where the close is our doing, since the peer's end of input may then never come.
func (s *Session) lingerSilence() time.Duration {
	e := &s.work.ending
	if e.stopping() || e.torn || errors.Is(e.cause, fault.ErrIdleTimeout) || errors.Is(e.cause, fault.ErrReadTimeout) {
		return lingerGlance
	}
	return lingerSilence
}

// linger closes, or says when to look again. No event tells of an acknowledgement.
func (s *Session) linger(now mono.Time, kernel Queues) {
	w, limit := s.work, lingerLimit
	if w.ending.stopping() {
		limit = lingerSilence
	}
	if kernel.Unread > 0 {
		w.reading.last = now
	}
	due := min(max(w.reading.last, w.ending.since)+s.lingerSilence(), w.ending.since+limit)
	switch {
	case kernel.Undelivered > 0:
		w.ending.since, due = now, now+min(max((now-s.active)/2, lingerGlance/4), 5*lingerGlance)
	case w.input.eof || now >= due:
		s.close()
		return
	}
	w.writing.sampleDue = min(w.writing.sampleDue, due)
}

func (s *Session) shut() Shut {
	if s.phase == Lingering && !s.work.ending.torn {
		return max(ShutWrite, s.work.ending.stop.shut)
	}
	return s.work.ending.stop.shut
}

// TakesPushes is false once only pushes could keep a closing session open, or would follow its last reply.
func (s *Session) TakesPushes() bool {
	w := s.work
	return s.phase <= Open || s.phase <= Answering && !w.output.sealed &&
		(s.phase == Finishing || w.hasRequests() || s.halfOpen())
}

// Finished reports whether a closed session has no job out or due. With deferredToo, its deferred replies must be
// done as well.
func (s *Session) Finished(deferredToo bool) bool {
	w := s.work
	return s.phase == Closed && len(w.schedule.running) == 0 && w.schedule.hooks == 0 &&
		(len(w.deferrals.open) == 0 || !deferredToo)
}
