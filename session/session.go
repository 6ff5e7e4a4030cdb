// Package session is one connection as a state machine: frames, reply order, back-pressure, deadlines and closing.
// It is a part of the engine, not of hsha's API.
//
// It does no I/O and reads no clock. Its reactor tells it what happened ([Session.Receive], [Session.Apply],
// [Session.Wrote], [Session.Tick]) and then asks what to do ([Session.NextJob], [Session.Output], [Session.Settle]).
// A Session and its [Env] belong to that one goroutine. Package handoff has all that it shares with the workers.
//
// A Session only connects its parts, each of which owns its state:
//
//	input ──frames──▶ requestQueue ──▶ schedule ──jobs──▶ output
//	                                   deferrals ────────▶
//
// A readClock and a writeClock time the peer, and the [Phase] says how far a close has come.
package session

import (
	"time"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/guard"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

// An Env is a Config on one reactor.
type Env struct {
	handoff.Config
	Account *memory.Account
	Guard   *guard.Guard
	// Deferred, if set, counts the requests that are.
	Deferred *int
	// OnPanic is told when the decoder panics.
	OnPanic func(*fault.PanicError)
	// OnPause is told when a limit pauses a session's reading.
	OnPause func()

	scan         scan
	works        freeList[work]
	jobs         freeList[job]
	deferrals    freeList[deferral]
	places       freeList[place]
	smallBatches freeList[batch]
}

func (e *Env) countDeferred(change int) {
	if e.Deferred != nil {
		*e.Deferred += change
	}
}

// frameShare is how much of its share a session may hold of input that cannot be handled yet. Clients and relays,
// whose input frees memory, may use it all.
func (e *Env) frameShare(share int) int {
	if share == memory.Unlimited || e.Duplex {
		return share
	}
	return min(share, memory.FrameShare)
}

// pendingLimit is how many bytes of whole requests and replies a session may hold, given its share of the budget.
func (e *Env) pendingLimit(share int) int { return min(e.MaxPending, max(share, memory.LeastShare)) }

// A Session is kept small, since it is most of what an idle connection costs.
type Session struct {
	env     *Env
	work    *work     // nil while idle
	extras  *extras   // nil on most connections
	mark    int64     // the decoder's
	active  mono.Time // when bytes last moved or a job last finished
	history history
	phase   Phase
	hooked  handoff.Kind // the close hook, if an earlier protocol had one
	heard   bool         // the peer has sent something
}

// extras is what only some sessions need, for as long as they last.
type extras struct {
	decoder codec.Decoder
	beat    heartbeat
}

// work is the parts that a session needs only while something is under way.
type work struct {
	input     input
	queue     requestQueue
	schedule  schedule
	deferrals deferrals
	output    output
	reading   readClock
	writing   writeClock
	ending    ending
}

// Init readies the session of a new connection. It is Opening until [Session.Open], or the timeout.
func (s *Session) Init(env *Env, now mono.Time, timeout time.Duration) {
	if *s = (Session{env: env, active: now}); timeout != mono.Never {
		s.busy().reading.awaitOpening(mono.Later(now, timeout), now)
	}
}

// Open lets an Opening session take requests.
func (s *Session) Open(now mono.Time) {
	if s.phase = Open; s.work != nil {
		s.work.reading.frameDue = 0
		s.work.input.endGrant()
		if s.work.ending.stopping() {
			s.work.schedule.hooks |= s.env.Hooks & handoff.DrainHook
		}
	}
	if s.env.Hooks&handoff.OpenHook != 0 {
		w := s.busy()
		w.schedule.hooks |= handoff.OpenHook
		w.input.pivot, w.input.undecoded = mayPivot, true // the hook may change the protocol
	} else if s.work != nil {
		s.reviewInput(false, now) // half a record may have come with the end of the handshake
	}
}

func (s *Session) busy() *work {
	if s.work == nil {
		w := s.env.works.get()
		w.input.env, w.queue.env, w.output.env = s.env, s.env, s.env
		s.work = w
	}
	return s.work
}

// Status is what a session wants from its reactor.
type Status struct {
	// Runnable says that NextJob has a job.
	Runnable bool
	// Paused says that input is waiting and must be left unread.
	Paused bool
	// Farewell says that all else is written, and [Session.Farewell] is due.
	Farewell bool
	// Wants says that the pause is for want of memory.
	Wants memory.Want
	// Shut is how much of the socket should be shut down by now.
	Shut Shut
	// Deadline is when to call Tick, or Never.
	Deadline mono.Time
}

// Settle ends a round of calls, after the output has been offered to the socket. The caller says whether the socket
// may hold unread input, and how many jobs the session may have out.
func (s *Session) Settle(now mono.Time, inputWaiting bool, jobs int) (status Status) {
	w := s.work
	if w == nil && !inputWaiting {
		return Status{Deadline: s.deadline()}
	}
	w = s.busy()
	s.resumeDecoding(now)
	w.output.settle(w.writing.blocked, w.writing.stalled(now))
	w.input.repay(w.queue.bytes, s.phase == Closed)
	if s.phase == Answering && w.output.empty() && !w.hasWaiting() && !s.halfOpen() {
		status.Farewell = s.env.Farewell && !w.output.final && !w.output.ended &&
			!w.output.discarding && !w.ending.stop.unopened
		if !status.Farewell {
			s.startLingering(now)
		}
	}
	status.Runnable = s.next(now, jobs) != 0
	if inputWaiting {
		var room int
		room, status.Wants = s.room()
		status.Paused = room == 0
	}
	s.setPaused(status.Paused && s.takesInput(), now)
	if status.Shut, status.Deadline = s.shut(), s.deadline(); w.output.ended && w.output.drained() {
		status.Shut = max(status.Shut, ShutWrite)
	}
	if s.phase == Open && w.idle() {
		s.rest()
	}
	return status
}

// halfOpen reports whether the output outlasts the input.
func (s *Session) halfOpen() bool {
	w := s.work
	return s.env.HalfOpen && w.input.eof && !w.output.ended && !w.output.discarding
}

func (w *work) hasWaiting() bool { return !w.queue.empty() || w.schedule.hooks != 0 }

func (w *work) hasRequests() bool {
	return w.hasWaiting() || len(w.schedule.running) > 0 || len(w.deferrals.open) > 0
}

func (w *work) idle() bool {
	return w.output.empty() && w.queue.bytes == 0 && w.schedule.idle() && w.input.idle() && !w.output.discarding &&
		!w.output.ended && !w.writing.watching && !w.reading.paused && w.reading.lookedAt == 0 && !w.ending.stopping()
}

// rest gives up the work, keeping only its slices for the next session.
func (s *Session) rest() {
	const keptSlots = 16
	w := s.work
	s.work = nil
	waiting, running, open := w.queue.waiting, w.schedule.running, w.deferrals.open
	if waiting.Cap() <= keptSlots && cap(running) <= keptSlots && cap(open) <= keptSlots*keptSlots {
		*w = work{}
		w.queue.waiting, w.schedule.running, w.deferrals.open = waiting, running, open
		s.env.works.put(w)
	}
}

// Phase is the stage of the session's life.
func (s *Session) Phase() Phase { return s.phase }

// Running is the number of the session's jobs that are out.
func (s *Session) Running() int {
	if s.work == nil {
		return 0
	}
	return len(s.work.schedule.running)
}

// Waiting reports whether some request has no job yet.
func (s *Session) Waiting() bool { return s.work != nil && !s.work.queue.empty() }

// Load is what a session holds and does.
type Load struct {
	// Requests is the number read and not yet answered, and Hooks the number still to finish.
	Requests, Hooks int
	// InputBytes and OutputBytes are memory held.
	InputBytes, OutputBytes int
	// Unsent is the number of reply bytes that the socket has not taken.
	Unsent int
	// Active is when bytes last moved or a job last finished.
	Active mono.Time
	// Heard says that the peer has sent something, and Paused that a limit has paused the reading.
	Heard, Paused bool
}

// Load counts what the session holds now.
func (s *Session) Load() Load {
	load := Load{Active: s.active, Heard: s.heard}
	if w := s.work; w != nil {
		load.Requests, load.Hooks = w.schedule.unfinished()
		load.Requests += w.queue.count() + len(w.deferrals.open)
		load.InputBytes, load.OutputBytes = w.input.charged+w.queue.bytes, w.output.bytes
		load.Unsent, load.Paused = w.output.unsent(), w.reading.paused
	}
	return load
}
