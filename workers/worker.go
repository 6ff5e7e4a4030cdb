package workers

import (
	"time"

	"github.com/hsha-go/hsha/session"
	"github.com/hsha-go/hsha/wake"
)

const (
	// mostParked is how many workers wait for more jobs instead of ending. A new one must grow its stack again.
	mostParked = 16
	// workerLinger is how long a worker polls for its next job while traffic is hot and thin.
	workerLinger = 100 * time.Microsecond
)

// A worker is one pond task: it takes jobs, lingers, parks, and in the end gives up its seat.
type worker struct {
	runner
	wakeup chan struct{}
}

// work is the pond task. It also ends when a handler calls runtime.Goexit, and then another takes its place.
func (p *Pool) work() {
	w := &worker{runner: runner{pool: p}, wakeup: make(chan struct{}, 1)}
	dismissed := false
	defer func() {
		if !dismissed {
			p.mu.Lock()
			p.leave(w)
			p.recruitAndUnlock()
		}
		p.tasks.Done()
	}()
	p.mu.Lock()
	p.coming--
	for job := p.next(w); job != nil; job = p.next(w) {
		w.run(job)
		p.mu.Lock()
		p.learn(w.took, w.ended)
	}
	dismissed = true
}

func (p *Pool) learn(took time.Duration, now session.Time) {
	p.clock = max(p.clock, now)
	if took > p.jobTime {
		p.jobTime += (took - p.jobTime) / 2
	} else {
		p.jobTime -= (p.jobTime - took) / 8
	}
}

// next is called with the lock held, and releases it. It returns nil when the worker should end.
func (p *Pool) next(w *worker) *session.Job {
	if w.vacated {
		p.leave(w)
		if p.seated >= p.size {
			p.mu.Unlock()
			return nil
		}
		p.seated++
	}
	for mayLinger := true; ; p.coming-- {
		if job := p.take(); job != nil {
			p.front, p.frontSince = w, p.clock
			p.recruitAndUnlock()
			return job
		}
		if p.front == w {
			p.front = nil
		}
		switch {
		case mayLinger && p.coming == 0 && p.linger.Load():
			p.coming++
			p.mu.Unlock()
			p.pollForJob()
		case p.stopped || len(p.parked) >= mostParked:
			p.seated--
			p.mu.Unlock()
			return nil
		default:
			p.parked = append(p.parked, w)
			p.mu.Unlock()
			<-w.wakeup
		}
		mayLinger = false
		p.mu.Lock()
	}
}

func (p *Pool) pollForJob() {
	for start := time.Now(); p.waiting.Load() == 0 && time.Since(start) < workerLinger; {
		wake.YieldCPU()
	}
}

// vacate gives the seat of a handler that is about to wait for its peer to another worker.
func (p *Pool) vacate() {
	p.mu.Lock()
	p.seated--
	p.vacated++
	p.front = nil
	p.pond.Resize(p.size + p.vacated)
	p.recruitAndUnlock()
}

func (p *Pool) leave(w *worker) {
	p.front = nil
	if !w.vacated {
		p.seated--
		return
	}
	w.vacated = false
	p.vacated--
	p.pond.Resize(p.size + p.vacated)
}
