// Package session is one connection as a state machine: frames, reply order, back-pressure, deadlines and closing.
//
// It does no I/O and reads no clock. Its reactor tells it what happened ([Session.Receive], [Session.Apply],
// [Session.Wrote], [Session.Tick]) and then asks what to do ([Session.NextJob], [Session.Output], [Session.Settle]).
// A Session and its [Env] belong to that one goroutine. [Job], [Deferred], [Body] and [Budget] are shared with
// the workers, and say which side may call what.
package session

import (
	"math"
	"time"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/fifo"
)

// Time is a monotonic instant, counted from an epoch of the caller's choice.
type Time = time.Duration

// Never is later than any deadline.
const Never Time = math.MaxInt64

// Config is what the sessions of one listener have in common. A timeout of 0 is off.
type Config struct {
	Codec                codec.Codec
	MaxFrame, MaxPending int
	Parallel             int
	// OneWay says that peers cannot learn what was dropped, so a close counts as the end of input and discards nothing.
	OneWay bool
	// Inline says that jobs run on the reactor, which so has no chance to review them.
	Inline bool
	// Unbatched gives each request a job of its own.
	Unbatched bool
	// ExactArrival keeps requests from different reads in different jobs, so that each one's wait is known.
	ExactArrival                           bool
	IdleTimeout, ReadTimeout, WriteTimeout time.Duration
	// Hooks is the set of OpenHook, DrainHook and CloseHook jobs that each session gets.
	Hooks Kind
}

// An Env is a Config on one reactor.
type Env struct {
	Config
	Account *Account
	// OnPanic is told when the decoder panics.
	OnPanic func(*PanicError)
	// OnPause is told when a limit pauses a session's reading.
	OnPause func()

	scan         scan
	works        stock[work]
	jobs         stock[Job]
	smallBatches stock[batch]
}

// State is the stage of a session's life.
type State uint8

// A session goes through these in order, and may skip any.
const (
	// Open takes requests.
	Open State = iota
	// Draining answers the requests that it has, and discards new input.
	Draining
	// Lingering has sent everything. Its socket's write side should be shut, and input is discarded until it ends.
	Lingering
	// Closed needs its socket no more. Jobs may still be out.
	Closed
)

// A Session is kept small, since it is most of what an idle connection costs.
type Session struct {
	env    *Env
	work   *work   // nil while idle
	extras *extras // nil on most connections
	mark   int64
	active Time // when bytes last moved or a job last finished
	state  State
	slow   bool // its last requests were slow, so the next ones travel alone
}

// extras is what only some sessions need, for as long as they last.
type extras struct {
	decoder codec.Decoder
	beat    heartbeat
}

// work is all that a session needs only while something is under way.
type work struct {
	intake
	waiting      fifo.Queue[*batch] // requests not yet in a job, oldest first
	front        *batch             // being handed out; goes before waiting
	running      []*Job
	recallable   *Job // the running job of several requests, if any; always the latest started
	deferred     int
	owedHooks    Kind
	pushes       reply // spares most pushes an allocation
	replies      replyList
	timing       timing
	cause        error
	deaf         bool // the peer has gone, so replies are discarded
	lent         bool // a write of the output is under way
	lastWordSaid bool // a reply has closed the session
	cutShort     bool // replies were dropped
	stopping     bool // the server is
	requestBytes int  // whole requests, their bodies and their deferred replies' places
	outputBytes  int
}

// Init starts the session of a new connection.
func (s *Session) Init(env *Env, now Time) {
	*s = Session{env: env, active: now}
	if env.Hooks&OpenHook != 0 {
		s.busy().owedHooks = OpenHook
	}
	if stateful, ok := env.Codec.(codec.Stateful); ok {
		s.guarded(now, func() { s.extras = &extras{decoder: stateful.NewDecoder()} })
	}
}

func (s *Session) busy() *work {
	if s.work == nil {
		s.work = s.env.works.get()
	}
	return s.work
}

// Status is what a session wants from its reactor.
type Status struct {
	State State
	// Paused says that input is waiting and must be left unread.
	Paused bool
	// Starved says that the pause may be for want of memory: settle again when the budget has eased.
	Starved bool
	// Deadline is when to call Tick, or Never.
	Deadline Time
}

// Settle ends a round of calls, after the jobs have been taken and the output offered to the socket.
// The caller says whether the socket may hold unread input.
func (s *Session) Settle(now Time, inputWaiting bool) Status {
	w := s.work
	if w == nil {
		return Status{State: s.state, Deadline: s.deadline()}
	}
	if w.deaf {
		s.discardOutput()
	}
	if head := w.replies.head; head != nil && head.deferred != nil {
		head.deferred.lead()
	}
	s.returnReserve()
	if s.Flushed() && !w.lent {
		s.finishDraining(now)
	}
	account := s.env.Account
	account.wasTight = false
	paused := inputWaiting && s.ReadRoom() == 0
	starved := paused && (account.tight() || account.wasTight)
	s.setPaused(paused && s.takesInput(), now)
	if s.state == Open && w.isIdle() {
		s.rest()
	}
	return Status{State: s.state, Paused: paused, Starved: starved, Deadline: s.deadline()}
}

func (w *work) hasWaiting() bool { return w.front != nil || w.waiting.Len() > 0 || w.owedHooks != 0 }

func (w *work) hasRequests() bool {
	return w.hasWaiting() || len(w.running) > 0 || w.deferred > 0 || w.admits != admitNothing
}

func (w *work) isIdle() bool {
	return w.replies.head == nil && w.requestBytes == 0 && len(w.running) == 0 && w.owedHooks == 0 &&
		!w.midFrame() && w.body == nil && !w.deaf && !w.lent && !w.timing.backlogged && w.timing.delayDue == 0
}

// rest gives up the work, keeping only its slices for the next session.
func (s *Session) rest() {
	const keptSlots = 16
	w := s.work
	s.work = nil
	if w.waiting.Cap() <= keptSlots && cap(w.running) <= keptSlots {
		*w = work{waiting: w.waiting, running: w.running}
		s.env.works.put(w)
	}
}

// State is the session's stage.
func (s *Session) State() State { return s.state }

// Running is the number of the session's jobs that are out.
func (s *Session) Running() int {
	if s.work == nil {
		return 0
	}
	return len(s.work.running)
}

// Load is what a session holds.
type Load struct {
	// Requests is the number read and not yet answered.
	Requests int
	// InputBytes and OutputBytes are memory held.
	InputBytes, OutputBytes int
	// Unsent is the number of reply bytes that the socket has not taken.
	Unsent int
}

// Load counts what the session holds now.
func (s *Session) Load() Load {
	w := s.work
	if w == nil {
		return Load{}
	}
	load := Load{Requests: w.deferred, InputBytes: w.kept.Cap() + w.requestBytes, OutputBytes: w.outputBytes}
	if w.front != nil {
		load.Requests += len(w.front.requests) - w.front.next
	}
	for i := range w.waiting.Len() {
		load.Requests += len(w.waiting.At(i).requests)
	}
	for _, job := range w.running {
		load.Requests += job.covered
	}
	for reply := w.replies.head; reply != nil; reply = reply.next {
		load.Unsent += reply.unsent()
	}
	return load
}

// Active is when bytes last moved or a job last finished.
func (s *Session) Active() Time { return s.active }

// MidFrame reports whether part of a frame has arrived.
func (s *Session) MidFrame() bool { return s.work != nil && s.work.midFrame() }

// Paused reports whether a limit has paused the session's reading.
func (s *Session) Paused() bool { return s.work != nil && s.work.timing.paused }

func (s *Session) holdRequests(bytes int) {
	s.work.requestBytes += bytes
	s.env.Account.add(bytes, 0)
}

func (s *Session) holdOutput(bytes int) {
	s.work.outputBytes += bytes
	s.env.Account.add(bytes, bytes)
}
