package transport

import (
	"runtime"
	"time"

	"github.com/hsha-go/hsha/internal/fifo"
	"github.com/hsha-go/hsha/io/reactor"
	"github.com/hsha-go/hsha/session"
)

// handOff is a hub's side of the traffic with the pool.
type handOff struct {
	jobs    []*session.Job // gathered this turn
	jobsOut int
	// wokeOthers says that this turn made some goroutine runnable.
	wokeOthers bool

	reviewing   fifo.Queue[*Conn]
	reviewTimer *reactor.Timer
	shedTimer   *reactor.Timer
	pace
}

func (h *hub) takeResults() {
	h.results.Drain(func(r *result) {
		if r.audience != nil {
			r.audience.deliver()
			return
		}
		c := r.conn
		c.touch()
		switch r.event.Kind {
		case session.JobDone:
			h.countJob(c, r.event.Job)
		case session.ReplyWritten, session.BodyRead:
			h.wokeOthers = true
		default:
		}
		c.session.Apply(&r.event, h.now())
	})
}

func (h *hub) countJob(c *Conn, job *session.Job) {
	h.jobsOut--
	if h.env.Parallel > 1 && c.session.Running() == 1 {
		h.engine.busyConns.Add(-1)
	}
	if job.Finished == 0 {
		return
	}
	h.stats.Requests += uint64(job.Finished)
	h.stats.QueueWait.observe(job.Started-job.Arrived, job.Finished)
	if job.Err == nil {
		h.stats.HandlerTime.observe((job.Ended-job.Started)/time.Duration(job.Finished), job.Finished)
	}
}

// dispatch hands over the turn's jobs before anything is written, so that the workers can start meanwhile.
func (h *hub) dispatch() {
	for h.touched.Len() > 0 {
		c := h.touched.Pop()
		c.clear(inTouched)
		if !c.is(inFlushing) {
			c.set(inFlushing)
			h.flushing.Push(c)
		}
		h.gatherJobs(c)
	}
	h.submit()
}

func (h *hub) gatherJobs(c *Conn) {
	for {
		job := c.session.NextJob(h.now(), h.fairShare())
		if job == nil {
			break
		}
		job.Owner = c
		h.jobs = append(h.jobs, job)
		if h.env.Parallel > 1 && c.session.Running() == 1 {
			h.engine.busyConns.Add(1)
		}
	}
	if c.session.NeedsReview() && !c.is(inReviewing) {
		c.set(inReviewing)
		h.reviewing.Push(c)
	}
}

// fairShare divides the pool among the connections that have jobs out, and keeps a worker for a newcomer.
// Each may have as many jobs again in the queue, so that no worker idles while its last result goes round.
func (h *hub) fairShare() int {
	if h.env.Parallel == 1 {
		return 1
	}
	size, busy := h.engine.config.Workers, max(int(h.engine.busyConns.Load()), 1)
	return min(2*(size+busy-1)/busy, max(size-1, 1))
}

func (h *hub) submit() {
	if len(h.jobs) == 0 {
		return
	}
	h.jobsOut += len(h.jobs)
	h.notePace()
	h.wokeOthers = h.pool.Submit(h.jobs, h.now()) || h.wokeOthers
	clear(h.jobs)
	h.jobs = h.jobs[:0]
	h.scheduleShedding()
}

// letJobsRun gives way to the goroutines that this turn woke. It reports whether results may have come.
func (h *hub) letJobsRun() bool {
	woke := h.wokeOthers
	h.wokeOthers = false
	if h.engine.config.Session.Inline && h.pool.Waiting() > 0 {
		return h.pool.RunInline()
	}
	if !woke {
		return false
	}
	// The goroutine woken last waits in a slot of our P, which another P raids only after sleeping for 50 µs or more.
	if h.procs() == 1 || h.pool.Busy() < max(h.cores()-1, 1) {
		runtime.Gosched()
		if h.procs() == 1 && h.pool.Waiting() > 0 && !h.loop.Signal().Raised() {
			runtime.Gosched() // now and then the scheduler, to be fair, hands the P straight back
		}
		return h.loop.Signal().Raised()
	}
	// With every core taken, a P that we yield may not come back for long. Push the goroutine out of the slot instead.
	go func() {}()
	return false
}

// review breaks up the batches that have proved slow, and finds workers for the jobs behind a slow one.
func (h *hub) review() {
	h.reviewing.Keep(func(c *Conn) bool {
		if !c.session.NeedsReview() {
			c.clear(inReviewing)
			return false
		}
		if c.session.Review(h.now()) {
			return true
		}
		c.clear(inReviewing)
		if !c.session.NeedsReview() {
			c.touch()
		}
		return false
	})
	if h.pool.Waiting() > 0 && !h.engine.config.Session.Inline {
		h.wokeOthers = h.pool.Hurry(h.now()) || h.wokeOthers || h.procs() == 1
	}
}

// scheduleReview ends a turn. Jobs that wait for a full or choked pool need none.
func (h *hub) scheduleReview() {
	switch {
	case h.jobsOut == 0:
		h.reviewTimer.Stop()
		for h.reviewing.Len() > 0 {
			h.reviewing.Pop().clear(inReviewing)
		}
	case h.reviewing.Len() > 0 || h.pool.Waiting() > 0 && h.pool.Busy() < h.engine.config.Workers && !h.pool.Holding():
		h.reviewTimer.DueBy(h.now() + session.Slice)
	}
}

// shed refuses overdue requests even while no worker is free to notice them.
func (h *hub) shed() {
	h.scheduleShedding()
	h.pool.ShedOverdue(h.now())
}

func (h *hub) scheduleShedding() {
	if wait := h.engine.config.Service.MaxQueueWait; wait > 0 && h.pool.Waiting() > 0 {
		h.shedTimer.DueBy(h.now() + max(wait/10, time.Millisecond))
	}
}
