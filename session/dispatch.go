package session

import (
	"errors"

	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

// lateFailure is what next calls a Failure job that answers a deferred request.
const lateFailure = CloseHook << 1

// next returns the kind of job that may start now, or 0. At most limit may be out.
func (s *Session) next(now mono.Time, limit int) Kind {
	w := s.work
	sched := &w.schedule
	hasRoom := sched.hasRoom(min(limit, s.env.Parallel))
	if w.deferrals.failed.Len() > 0 && (hasRoom || s.env.Parallel > 1 || w.handlerStandsAside()) {
		return lateFailure
	}
	if !hasRoom {
		return 0
	}
	if hook := sched.nextHook(); hook == OpenHook || w.queue.empty() {
		if len(sched.running) > 0 || hook == DrainHook && s.phase < Answering {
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
	return Requests
}

// handlerStandsAside reports whether the one running job may be waiting for an earlier reply: to write behind it, or
// as a hijacker, for a peer that wants it first.
func (w *work) handlerStandsAside() bool {
	running := w.schedule.running
	return len(running) == 1 && running[0].Kind == Requests && (w.input.raw || w.deferrals.handlerParked())
}

// outputRoom is how much more of replies the session may ask for.
func (s *Session) outputRoom() int {
	return s.env.pendingLimit(s.env.Account.Share()) - s.owed() - s.work.deferrals.promised
}

func (s *Session) nextRequests() (*batch, []Request) {
	b := s.work.queue.peek()
	if s.history.slow {
		return b, b.requests[b.next:][:1]
	}
	return b, b.requests[b.next:]
}

func (s *Session) exclusive(b *batch, requests []Request) bool {
	return b.err != nil || s.env.Parallel > 1 && anyExclusive(requests)
}

// NextJob returns a job to hand to a worker, or nil if none may start now. At most limit may be out.
func (s *Session) NextJob(now mono.Time, limit int) *Job {
	w := s.work
	if w == nil {
		return nil
	}
	kind := s.next(now, limit)
	if kind == 0 {
		return nil
	}
	job := s.env.jobs.get()
	job.Kind, job.Arrived, job.budget, job.inline, job.place.job = kind, now, s.env.Account.Budget, s.env.Inline, job
	switch kind {
	case Requests:
		s.assignRequests(job)
	case lateFailure:
		s.assignFailure(job)
	default:
		job.Err, job.exclusive = w.ending.cause, true
	}
	if w.schedule.add(job); s.phase != Closed && kind != lateFailure {
		w.output.insert(&job.place, nil)
	}
	return job
}

func (s *Session) assignRequests(job *Job) {
	w := s.work
	b, requests := s.nextRequests()
	if b.err != nil {
		job.Kind, job.Err = Failure, b.err
	}
	job.Requests, job.Expected, job.Arrived = requests, s.history.replySize, max(b.arrived, w.schedule.heldUntil)
	job.batch, job.first, job.covered, job.exclusive = b, b.next, len(requests), s.exclusive(b, requests)
	job.StreamsBody = b.body != nil
	job.room, job.promise = s.outputRoom(), promiseOf(s.history.deferredSize)
	if size := s.history.deferredSize; size.Measured() && size > memory.LeastShare {
		job.pledge = int(size)
	}
	w.queue.take(len(requests))
}

// assignFailure has the job answer a failed deferred request, in that request's place.
func (s *Session) assignFailure(job *Job) {
	w := s.work
	failure := w.deferrals.failed.Pop()
	d := failure.reply
	job.Kind, job.Err, job.Repeat, job.covered = Failure, failure.err, true, 1
	job.Observer = d.deferred.Observer
	job.batch, job.first, job.Requests = d.batch, d.index, d.batch.requests[d.index:][:1]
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
	if job.progress.Or(announce)&started == 0 {
		return false
	}
	if now-job.Started < Slice {
		return true
	}
	word := job.progress.Or(recalled)
	begun := int(word>>lengthBits&finishedMask) + 1
	s.collect(job, int(word&(oneFinished-1)))
	s.work.schedule.cut(begun, &s.work.queue)
	s.history.judgeSpeed(now-job.Started, begun, s.env.Parallel)
	return false
}

// collect puts a job's deferred replies, and its output up to length, in line ahead of the job.
// It stops at a hole for pushes, which may still be on their way.
func (s *Session) collect(job *Job, length int) {
	take := func(length int) {
		if length > job.collected && job.place.listed {
			s.work.output.insertPart(buffer.Copy(job.out.B[job.collected:length]).Parted(), &job.place)
		}
		job.collected = max(job.collected, length)
	}
	job.mu.Lock()
	defer job.mu.Unlock()
	for ; job.filled < len(job.holes); job.filled++ {
		h := job.holes[job.filled]
		if take(h.at); h.reply == nil {
			return
		}
		s.adopt(h, job)
		s.env.countDeferred(1)
	}
	clear(job.holes)
	job.holes, job.filled = job.holes[:0], 0
	take(length)
}

func (s *Session) admitPushes(job *Job) {
	s.collect(job, 0)
	job.filled++
	s.work.output.letPushesPass(&job.place)
	s.collect(job, int(job.progress.Load()&(oneFinished-1))) // a split may have stopped here
}

func (s *Session) complete(job *Job, now mono.Time) {
	w := s.work
	s.active = now
	if w.schedule.remove(job); job == w.schedule.splittable {
		w.schedule.cut(job.Finished, &w.queue)
	}
	if job.Kind == Requests && job.Finished > 0 {
		s.history.judgeSpeed(job.Ended-job.Started, job.Finished, s.env.Parallel)
		s.history.replySize.Add(job.Length / job.Finished)
	}
	s.env.Account.AddReplies(-job.charged - job.pledged)
	if job.inPlace != nil && job.place.listed && job.deferred+len(job.holes) == 0 {
		w.output.addInPlace(job)
	}
	switch {
	case len(job.holes) > 0 || job.collected > 0 || job.Length == 0 || !job.place.listed:
		s.collect(job, job.Length)
		job.out.Release()
	case job.parts != nil:
		w.output.add(&job.place, job.parts)
	default:
		job.out.B = job.out.B[:job.Length]
		w.output.add(&job.place, job.out)
	}
	job.out, job.parts = nil, nil
	if job.Verdict != nil && job.place.listed {
		s.closeAfter(&job.place, job.Verdict)
	}
	if job.batch != nil {
		w.queue.release(job.batch)
	}
	w.output.finish(&job.place)
}

// closeAfter makes last the final reply. Pushes already accepted still follow it, unless it failed inside a frame.
func (s *Session) closeAfter(last *place, verdict error) {
	if errors.Is(verdict, fault.ErrClose) {
		verdict = nil
	}
	w, begun, torn := s.work, false, false
	if verdict != nil && last.deferred != nil {
		begun, torn = last.deferred.streamState()
	}
	if s.env.Unordered && torn { // it has gone ahead of replies that are owed, and nothing can follow it
		s.Abort(verdict)
		return
	}
	if job := w.schedule.splittable; s.env.Unordered && job != nil {
		w.schedule.cut(job.recall(), &w.queue)
	}
	if job, body := last.job, w.input.body; job != nil && job.deferred > 0 && body != nil && job.batch.body == body {
		s.advance(Finishing, verdict) // the deferred reply may still read its body
		w.input.last = true
	} else {
		s.EndInput(verdict)
	}
	if w.queue.drop(); len(w.deferrals.open) == 0 {
		w.schedule.hooks &^= DrainHook
	}
	w.output.sealAfter(last, torn)
	// Whole frames would pass for the whole reply too, and a peer that has half-closed expects our end of output.
	w.ending.torn = begun || errors.Is(verdict, errForgotten) && len(last.chunks) == 0
}
