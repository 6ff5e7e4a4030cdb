package session

import (
	"math/bits"
	"slices"
	"time"

	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

const (
	// Slice is how long a job of several requests may run before [Session.Split] breaks it up.
	Slice = 500 * time.Microsecond
	// worthSpreading is the time per request from which Parallel requests each get a job of their own.
	worthSpreading = 50 * time.Microsecond
)

// history is what a session has learnt about its requests.
type history struct {
	replySize, deferredSize memory.Estimate
	slow                    bool // the last were, so the next ones travel alone
}

func (h *history) judgeSpeed(elapsed time.Duration, requests, parallel int) {
	threshold := Slice
	if parallel > 1 {
		threshold = worthSpreading
	}
	h.slow = elapsed >= threshold*time.Duration(requests)
}

// A job is a session's record of one that it has handed out.
type job struct {
	handoff.Job
	place     place
	batch     *batch
	first     int // index in the batch
	covered   int // requests that the job may still run, and has run
	deferred  int // of those, the ones that the session knows to be deferred
	exclusive bool
}

// lend gives the job count requests of a batch, from first on.
func (j *job) lend(b *batch, first, count int) {
	j.batch, j.Batch, j.first, j.covered, j.Requests = b, &b.Batch, first, count, b.Requests[first:][:count]
}

func (j *job) reset() {
	j.Reset()
	j.place, j.batch, j.first, j.covered, j.deferred, j.exclusive = place{}, nil, 0, 0, 0, false
}

// A schedule knows which of a session's jobs are out, and whether another may join them.
type schedule struct {
	running []*job
	// splittable is the running job of several requests, if any. It is always the latest started.
	splittable *job
	hooks      handoff.Kind // still to run
	delay      delay
	// heldUntil is when requests were last held back by a delay or by unsent output, which is no wait for a worker.
	heldUntil mono.Time
}

// A delay keeps requests from starting.
type delay struct {
	due     mono.Time // or 0
	untimed int
}

func (d *delay) apply(event *handoff.Event, now mono.Time) {
	switch {
	case event.Kind == handoff.DelayEnded:
		d.untimed--
	case event.Interval == mono.Never:
		d.untimed++
	case event.Interval > 0:
		d.due = max(d.due, mono.Later(now, event.Interval))
	}
}

func (s *schedule) idle() bool { return len(s.running) == 0 && s.hooks == 0 && s.delay == delay{} }

// hasRoom reports whether a job may start beside the running ones, if limit may be out.
func (s *schedule) hasRoom(limit int) bool {
	return len(s.running) == 0 || len(s.running) < limit && s.splittable == nil && !s.running[0].exclusive
}

func (s *schedule) nextHook() handoff.Kind { return s.hooks & -s.hooks }

func (s *schedule) add(job *job) {
	s.running = append(s.running, job)
	if s.hooks &^= job.Kind; len(job.Requests) > 1 {
		s.splittable = job
	}
}

func (s *schedule) find(shared *handoff.Job) *job {
	return s.running[slices.IndexFunc(s.running, func(j *job) bool { return &j.Job == shared })]
}

func (s *schedule) remove(job *job) {
	at := slices.Index(s.running, job)
	s.running = slices.Delete(s.running, at, at+1)
}

// cut ends the splittable job after its first few requests, and returns the others to the queue.
func (s *schedule) cut(kept int, queue *requestQueue) {
	job := s.splittable
	s.splittable = nil
	if kept < job.covered && job.place.listed {
		job.covered = kept
		queue.giveBack(job.batch, job.first+kept)
		job.exclusive = job.exclusive && anyExclusive(job.batch.Requests[job.first:][:kept])
	}
}

func (s *schedule) unfinished() (requests, hooks int) {
	for _, job := range s.running {
		if requests += job.covered - job.deferred; job.Kind >= handoff.OpenHook {
			hooks++
		}
	}
	return requests, hooks + bits.OnesCount8(uint8(s.hooks))
}
