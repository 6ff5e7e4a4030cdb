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
