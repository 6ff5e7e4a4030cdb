package session

import (
	"errors"
	"slices"
	"time"

	"github.com/hsha-go/hsha/internal/buffer"
)

const (
	// Slice is how long a job of several requests may run before [Session.Review] breaks it up.
	Slice = 500 * time.Microsecond
	// worthSpreading is the time per request from which Parallel requests each get a job of their own.
	worthSpreading = 50 * time.Microsecond
)

// NextJob returns a job to hand to a worker, or nil if none may start now.
// The share is how many jobs the session may fairly have out.
func (s *Session) NextJob(now Time, share int) *Job {
	w := s.work
	if w == nil {
		return nil
	}
	s.resumeDecoding(now)
	if !w.hasWaiting() || len(w.running) >= min(share, s.env.Parallel) || w.recallable != nil ||
		len(w.running) > 0 && w.running[0].exclusive {
		return nil
	}
	if w.front == nil && w.waiting.Len() > 0 {
		w.front = w.waiting.Pop()
	}
	if w.front == nil || w.owedHooks&OpenHook != 0 {
		return s.nextHook(now)
	}
	return s.nextRequests(now)
}

func (s *Session) nextHook(now Time) *Job {
	w := s.work
	kind := w.owedHooks & -w.owedHooks
	if len(w.running) > 0 || kind == DrainHook && w.admits != admitNothing {
		return nil
	}
	w.owedHooks &^= kind
	job := s.start(kind, true)
	job.Err, job.Arrived = w.cause, now
	return job
}

func (s *Session) nextRequests(now Time) *Job {
	w := s.work
	b := w.front
	room := s.pendingLimit() - w.outputBytes
	requests := b.requests[b.next:]
	if s.slow || s.env.Unbatched {
		requests = requests[:1]
	}
	exclusive := b.kind == Failure || s.env.Parallel > 1 && anyExclusive(requests)
	if room <= 0 && !w.deaf || w.timing.delayDue != 0 {
		w.timing.heldUntil = Never // this is no wait for a worker
		return nil
	}
	if w.timing.heldUntil = min(w.timing.heldUntil, now); exclusive && len(w.running) > 0 {
		return nil
	}
	job := s.start(b.kind, exclusive)
	job.Err, job.Requests, job.Arrived = b.err, requests, max(b.arrived, w.timing.heldUntil)
	job.batch, job.first, job.covered, job.room = b, b.next, len(requests), room
	b.jobs++
	if b.next += len(requests); b.next == len(b.requests) {
		w.front = nil
	}
	if len(requests) > 1 {
		w.recallable = job
	}
	return job
}

func (s *Session) start(kind Kind, exclusive bool) *Job {
	w := s.work
	job := s.env.jobs.get()
	job.Kind, job.exclusive, job.budget = kind, exclusive, s.env.Account.Budget
	job.reply.job, job.inline = job, s.env.Inline
	w.running = append(w.running, job)
	if s.state != Closed {
		w.replies.insert(&job.reply, nil)
	}
	return job
}

// NeedsReview reports whether a job of several requests is out.
func (s *Session) NeedsReview() bool {
	return s.work != nil && s.work.recallable != nil && !s.env.Inline
}

// Review is due a [Slice] after a job of several requests is handed out or posts its Nudge, and again for as long
// as it returns true. From a job that has run that long it takes the finished replies and the unstarted requests.
func (s *Session) Review(now Time) (again bool) {
	if !s.NeedsReview() {
		return false
	}
	job := s.work.recallable
	if job.progress.Or(announce)&started == 0 {
		return false
	}
	if now-job.Started < Slice {
		return true
	}
	word := job.progress.Or(recalled)
	begun := int(word>>lengthBits&finishedMask) + 1
	s.collect(job, int(word&(oneFinished-1)))
	s.handBack(job, begun)
	s.judgeSpeed(now-job.Started, begun)
	return false
}

// handBack returns the recallable job's requests, but for the first few, to the front of the line.
func (s *Session) handBack(job *Job, kept int) {
	w := s.work
	w.recallable = nil
	if kept < job.covered {
		job.covered = kept
		job.batch.next, w.front = job.first+kept, job.batch
		job.exclusive = job.exclusive && anyExclusive(job.batch.requests[job.first:][:kept])
	}
}

func (s *Session) judgeSpeed(elapsed time.Duration, requests int) {
	threshold := Slice
	if s.env.Parallel > 1 {
		threshold = worthSpreading
	}
	s.slow = elapsed >= threshold*time.Duration(requests)
}

// collect puts a job's deferred replies, and its output up to length, in line ahead of the job.
func (s *Session) collect(job *Job, length int) {
	job.mu.Lock()
	defer job.mu.Unlock()
	for _, hole := range job.holes {
		s.collectOutput(job, hole.at)
		s.adoptDeferred(hole.reply, &job.reply)
	}
	job.holes = nil
	s.collectOutput(job, length)
}

func (s *Session) collectOutput(job *Job, length int) {
	if length <= job.collected {
		return
	}
	if job.reply.listed {
		part := &reply{finished: true}
		s.work.replies.insert(part, &job.reply)
		s.addOutput(part, buffer.Copy(job.out.B[job.collected:length]))
	}
	job.collected = length
}

func (s *Session) complete(job *Job, now Time) {
	w := s.work
	s.active = now
	at := slices.Index(w.running, job)
	w.running = slices.Delete(w.running, at, at+1)
	if job == w.recallable {
		s.handBack(job, job.Finished)
	}
	if job.Kind == Requests && job.Finished > 0 {
		s.judgeSpeed(job.Ended-job.Started, job.Finished)
	}
	s.takeOutput(job)
	if job.Verdict != nil && job.reply.listed {
		s.closeAfter(&job.reply, job.Verdict)
	}
	if b := job.batch; b != nil {
		b.jobs--
		s.releaseIfSpent(b)
	}
	s.finish(&job.reply)
}

func (s *Session) takeOutput(job *Job) {
	if job.charged > 0 {
		s.env.Account.add(-job.charged, -job.charged)
	}
	if len(job.holes) == 0 && job.collected == 0 && job.length > 0 && job.reply.listed {
		job.out.B = job.out.B[:job.length]
		s.addOutput(&job.reply, job.out)
		return
	}
	s.collect(job, job.length)
	job.out.Release()
}

// closeAfter makes last the final reply. Pushes already accepted still follow it.
func (s *Session) closeAfter(last *reply, verdict error) {
	if errors.Is(verdict, ErrClose) {
		verdict = nil
	}
	w := s.work
	if job := last.job; w.body != nil && w.body.inUse() && job != nil && job.batch != nil && job.batch.body == w.body {
		s.startDraining(verdict)
		w.admits, w.lastBody = admitKept, true
	} else {
		s.endInput(verdict)
	}
	s.dropWaiting()
	if w.lastWordSaid = true; w.deferred == 0 {
		w.owedHooks &^= DrainHook
	}
	for r := last.next; r != nil; {
		next := r.next
		if r.backlog == nil {
			s.discard(r)
		}
		r = next
	}
}
