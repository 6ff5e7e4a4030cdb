package workers

import (
	"golang.org/x/sys/unix"

	"github.com/hsha-go/hsha/session"
)

// NewInline returns a pool without workers, for one reactor that runs the jobs itself with RunInline.
func NewInline(budget *session.Budget) *Pool {
	p := &Pool{inline: true, budget: budget}
	p.inlineRunner = &runner{pool: p}
	return p
}

// RunInline runs the queued jobs of an inline pool, and reports whether there were any.
func (p *Pool) RunInline() (ran bool) {
	if p.reactorThread.Load() == 0 {
		p.reactorThread.Store(int64(unix.Gettid()))
	}
	for p.Waiting() > 0 {
		p.mu.Lock()
		job := p.take()
		p.recruitAndUnlock()
		if job == nil {
			break
		}
		p.inlineRunner.run(job)
		ran = true
	}
	return ran
}

func (p *Pool) onReactor() bool { return p.reactorThread.Load() == int64(unix.Gettid()) }

// ShedOverdue answers, on the caller's goroutine, the jobs that have waited too long while every worker is held up.
func (p *Pool) ShedOverdue(now session.Time) {
	var overdue []*session.Job
	p.mu.Lock()
	p.queue.Keep(func(job *session.Job) bool {
		late := job.Owner.(Conn).Service().overdue(job, now)
		if late {
			overdue = append(overdue, job)
		}
		return !late
	})
	p.recruitAndUnlock()
	if len(overdue) > 0 {
		defer func() { p.Submit(overdue, now) }() // none, unless the user's OnError ends the goroutine
		for r := (&runner{pool: p}); len(overdue) > 0; {
			job := overdue[0]
			overdue = overdue[1:]
			r.run(job)
		}
	}
}
