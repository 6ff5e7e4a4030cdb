package session

import (
	"errors"

	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

// lateFailure is what next calls a Failure job that answers a deferred request.
const lateFailure = handoff.CloseHook << 1

// next returns the kind of job that may start now, or 0. At most limit may be out.
func (s *Session) next(now mono.Time, limit int) handoff.Kind {
	w := s.work
	sched := &w.schedule
	hasRoom := sched.hasRoom(min(limit, s.env.Parallel))
	if w.deferrals.failed.Len() > 0 && (hasRoom || s.env.Parallel > 1 || w.handlerStandsAside()) {
		return lateFailure
	}
	if !hasRoom {
		return 0
	}
	if hook := sched.nextHook(); hook == handoff.OpenHook || w.queue.empty() {
		if len(sched.running) > 0 || hook == handoff.DrainHook && s.phase < Answering {
			return 0
		}
		return hook
	}
	if s.outputRoom() <= 0 && !w.output.discarding || sched.delay != (delay{}) {
		sched.heldUntil = mono.Never
		w.deferrals.watchWindow(w.output.bytes, now)
		return 0
	}
	sched.heldUntil = min(sched.heldUntil, now)
	if len(sched.running) > 0 && s.exclusive(s.nextRequests()) {
		return 0
	}
	return handoff.Requests
}

// handlerStandsAside reports whether the one running job may be waiting for an earlier reply: to write behind it, or
// as a hijacker, for a peer that wants it first.
func (w *work) handlerStandsAside() bool {
	running := w.schedule.running
	return len(running) == 1 && running[0].Kind == handoff.Requests && (w.input.raw || w.deferrals.handlerParked())
}

// outputRoom is how much more of replies the session may ask for.
func (s *Session) outputRoom() int {
	return s.env.pendingLimit(s.env.Account.Share()) - s.owed() - s.work.deferrals.promised
}

func (s *Session) nextRequests() (*batch, []handoff.Request) {
	b := s.work.queue.peek()
	if s.history.slow {
		return b, b.Requests[b.next:][:1]
	}
	return b, b.Requests[b.next:]
}

func (s *Session) exclusive(b *batch, requests []handoff.Request) bool {
	return b.err != nil || s.env.Parallel > 1 && anyExclusive(requests)
}

// NextJob returns a job to hand to a worker, or nil if none may start now. At most limit may be out.
func (s *Session) NextJob(now mono.Time, limit int) *handoff.Job {
	w := s.work
	if w == nil {
		return nil
	}
	kind := s.next(now, limit)
	if kind == 0 {
		return nil
	}
	job := s.env.jobs.get()
	job.Kind, job.Arrived, job.Budget, job.Inline, job.place.job = kind, now, s.env.Account.Budget, s.env.Inline, job
	switch kind {
	case handoff.Requests:
		s.assignRequests(job)
	case lateFailure:
		s.assignFailure(job)
	default:
		job.Err, job.exclusive = w.ending.cause, true
	}
	if w.schedule.add(job); s.phase != Closed && kind != lateFailure {
		w.output.insert(&job.place, nil)
	}
	return &job.Job
}

func (s *Session) assignRequests(job *job) {
	w := s.work
	b, requests := s.nextRequests()
	if b.err != nil {
		job.Kind, job.Err = handoff.Failure, b.err
	}
	job.lend(b, b.next, len(requests))
	job.Expected, job.Arrived = s.history.replySize, max(b.arrived, w.schedule.heldUntil)
	job.Room, job.Promise, job.exclusive = s.outputRoom(), promiseOf(s.history.deferredSize), s.exclusive(b, requests)
	if size := s.history.deferredSize; size.Measured() && size > memory.LeastShare {
		job.Pledge = int(size)
	}
	w.queue.take(len(requests))
}

// assignFailure has the job answer a failed deferred request, in that request's place.
func (s *Session) assignFailure(job *job) {
	w := s.work
	failure := w.deferrals.failed.Pop()
	d := failure.reply
	job.Kind, job.Err, job.Repeat, job.Observer = handoff.Failure, failure.err, true, d.deferred.Observer
	job.lend(d.batch, d.index, 1)
	if d.batch.users++; d.listed {
		w.output.insert(&job.place, d.next)
	} else {
		job.Verdict = failure.err
	}
	s.retire(d)
}

// Splittable reports whether a job of several requests is out on a worker.
func (s *Session) Splittable() bool {
	return s.work != nil && s.work.schedule.splittable != nil && !s.env.Inline
}

// Split is due a [Slice] after a job of several requests is handed out or posts its Nudge, and again for as long
// as it returns true. From a job that has run that long it takes the finished replies and the unstarted requests.
func (s *Session) Split(now mono.Time) (again bool) {
	if !s.Splittable() {
		return false
	}
	job := s.work.schedule.splittable
	if !job.Announce() {
		return false
	}
	if now-job.Started < Slice {
		return true
	}
	begun := job.Recall()
	s.collect(job, job.Published())
	s.work.schedule.cut(begun, &s.work.queue)
	s.history.judgeSpeed(now-job.Started, begun, s.env.Parallel)
	return false
}

// collect puts a job's deferred replies, and its output up to length, in line ahead of the job.
func (s *Session) collect(job *job, length int) {
	job.Collect(length, func(replies []byte) {
		if job.place.listed {
			s.work.output.insertPart(buffer.Copy(replies).Parted(), &job.place)
		}
	}, func(d *handoff.Deferred, index int) { s.adopt(d, job, index) })
}

func (s *Session) admitPushes(job *job) {
	s.collect(job, 0)
	job.PassPushes()
	s.work.output.letPushesPass(&job.place)
	s.collect(job, job.Published()) // a split may have stopped here
}

func (s *Session) complete(job *job, now mono.Time) {
	w := s.work
	s.active = now
	if w.schedule.remove(job); job == w.schedule.splittable {
		w.schedule.cut(job.Finished, &w.queue)
	}
	if job.Kind == handoff.Requests && job.Finished > 0 {
		s.history.judgeSpeed(job.Ended-job.Started, job.Finished, s.env.Parallel)
		s.history.replySize.Add(job.Length / job.Finished)
	}
	s.env.Account.AddReplies(-job.Charged())
	s.takeOutput(job)
	if job.Verdict != nil && job.place.listed {
		s.closeAfter(&job.place, job.Verdict)
	}
	if job.batch != nil {
		w.queue.release(job.batch)
	}
	w.output.finish(&job.place)
}

func (s *Session) takeOutput(job *job) {
	out := &s.work.output
	if job.place.listed && job.deferred == 0 && !job.HasHoles() {
		if framed, start := job.TakeInPlace(); framed != nil {
			job.place.sent = start
			out.add(&job.place, framed)
		}
	}
	if whole := job.TakeOutput(); whole != nil {
		out.add(&job.place, whole)
	} else {
		s.collect(job, job.Length)
		job.DropOutput()
	}
}

// closeAfter makes last the final reply. Pushes already accepted still follow it, unless it failed inside a frame.
func (s *Session) closeAfter(last *place, verdict error) {
	if errors.Is(verdict, fault.ErrClose) {
		verdict = nil
	}
	w, begun, torn := s.work, false, false
	if verdict != nil && last.deferred != nil {
		shape := last.deferred.Shape()
		begun, torn = shape.Begun, shape.Torn()
	}
	if s.env.Unordered && torn { // it has gone ahead of replies that are owed, and nothing can follow it
		s.Abort(verdict)
		return
	}
	if job := w.schedule.splittable; s.env.Unordered && job != nil {
		w.schedule.cut(job.Recall(), &w.queue)
	}
	if job, body := last.job, w.input.body; job != nil && job.deferred > 0 && body != nil && job.Batch.Body == body {
		s.advance(Finishing, verdict) // the deferred reply may still read its body
		w.input.last = true
	} else {
		s.EndInput(verdict)
	}
	if w.queue.drop(); len(w.deferrals.open) == 0 {
		w.schedule.hooks &^= handoff.DrainHook
	}
	w.output.sealAfter(last, torn)
	// Whole frames would pass for the whole reply too, and a peer that has half-closed expects our end of output.
	w.ending.torn = begun || errors.Is(verdict, errForgotten) && len(last.chunks) == 0
}
