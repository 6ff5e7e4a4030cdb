package workers

import "github.com/hsha-go/hsha/session"

// overdue reports whether a job has waited too long for a worker.
func (s *Service) overdue(job *session.Job, now session.Time) bool {
	return s.MaxQueueWait > 0 && job.Kind == session.Requests && now-job.Arrived > s.MaxQueueWait
}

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
