package workers

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/alitto/pond/v2"

	"github.com/hsha-go/hsha/internal/fifo"
	"github.com/hsha-go/hsha/session"
)

// worthAnother is the wait for the worker at the queue's front from which another is sent for.
const worthAnother = 100 * time.Microsecond

// A Pool runs jobs in the order submitted. Any goroutine may use it.
//
// Each pond task is a worker that takes jobs until none is left. Waking a worker costs more than hundreds of cheap
// jobs, so another is sent for, one at a time, only when the queue is worth it or has stopped moving.
type Pool struct {
	pond   pond.Pool
	tasks  sync.WaitGroup
	size   int
	budget *session.Budget

	inline        bool
	inlineRunner  *runner
	reactorThread atomic.Int64

	waiting atomic.Int32 // the queue's length, for lingering workers
	holding atomic.Bool
	linger  atomic.Bool

	mu       sync.Mutex
	queue    fifo.Queue[*session.Job]
	parked   []*worker
	seated   int // workers that count against size: running, coming or parked
	coming   int // workers about to look at the queue
	vacated  int // pond tasks that gave up their seat to stream
	unchoked int // jobs that may start although the budget is choked
	stopped  bool

	clock      session.Time // the latest that any caller has told
	front      *worker      // took the latest job, and will be back for the next
	frontSince session.Time
	jobTime    time.Duration // a recent mean that rises fast and falls slowly
}

// NewPool returns a pool of up to size workers, which start on demand.
func NewPool(size int, budget *session.Budget) *Pool {
	tasks := pond.NewPool(size, pond.WithNonBlocking(true))
	return &Pool{pond: tasks, size: size, budget: budget, jobTime: time.Millisecond}
}

// Submit queues jobs, under one lock, and never blocks. It reports whether it woke a worker.
// For as long as jobs are [Pool.Waiting], the caller must call [Pool.Hurry] every [session.Slice].
func (p *Pool) Submit(jobs []*session.Job, now session.Time) (woke bool) {
	p.mu.Lock()
	p.clock = max(p.clock, now)
	for _, job := range jobs {
		p.queue.Push(job)
	}
	return p.recruitAndUnlock()
}

// Hurry sends for more workers if the queue is stuck behind a job that was expected to be quick.
func (p *Pool) Hurry(now session.Time) (woke bool) {
	p.mu.Lock()
	if p.clock = max(p.clock, now); p.front != nil && p.queue.Len() > 0 {
		p.jobTime = max(p.jobTime, p.clock-p.frontSince)
	}
	return p.recruitAndUnlock()
}

// SetLinger says whether a worker that runs out of jobs should poll briefly for the next.
func (p *Pool) SetLinger(linger bool) {
	if p.linger.Load() != linger {
		p.linger.Store(linger)
	}
}

// Holding reports whether a choked budget has held a job back since the last Resume.
func (p *Pool) Holding() bool { return p.holding.Load() }

// Resume starts the jobs that a choked budget held back, if it is choked no more. With anyway, up to a pool's worth
// start whatever the budget says.
func (p *Pool) Resume(anyway bool) {
	p.mu.Lock()
	p.holding.Store(false)
	if anyway {
		p.unchoked = min(p.queue.Len(), max(p.size, 1))
	}
	p.recruitAndUnlock()
}

// Waiting is the number of jobs that have no worker yet.
func (p *Pool) Waiting() int { return int(p.waiting.Load()) }

// Busy is the number of workers that have a job.
func (p *Pool) Busy() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.seated - p.coming - len(p.parked)
}

// Stop ends the workers and waits for them. No job may be out.
func (p *Pool) Stop() {
	if p.inline {
		return
	}
	p.mu.Lock()
	p.stopped = true
	for _, w := range p.parked {
		p.coming++
		w.wakeup <- struct{}{}
	}
	p.parked = nil
	p.mu.Unlock()
	// pond's goroutines end with their tasks. Its own Stop would wait on a global pool, which testing/synctest forbids.
	p.tasks.Wait()
}

func (p *Pool) canStart() bool {
	if p.queue.Len() == 0 {
		return false
	}
	if p.unchoked > 0 || !p.budget.Choked() {
		return true
	}
	if !p.holding.Swap(true) { // some reactor must see it, even if the budget is free again by then
		p.queue.At(0).Owner.(Conn).Post(session.Event{Kind: session.Nudge})
	}
	return false
}

func (p *Pool) take() *session.Job {
	if !p.canStart() {
		return nil
	}
	p.unchoked = max(p.unchoked-1, 0)
	return p.queue.Pop()
}

func (p *Pool) frontWillDo() bool {
	return p.front != nil && p.clock-p.frontSince+time.Duration(p.queue.Len())*p.jobTime < worthAnother
}

// recruitAndUnlock sends for a worker if jobs need one, and reports whether it did.
func (p *Pool) recruitAndUnlock() bool {
	p.waiting.Store(int32(p.queue.Len()))
	switch last := len(p.parked) - 1; {
	case p.coming > 0 || !p.canStart() || p.frontWillDo() || last < 0 && p.seated >= p.size:
		p.mu.Unlock()
		return false
	case last >= 0:
		w := p.parked[last]
		p.parked = p.parked[:last]
		p.coming++
		p.mu.Unlock()
		w.wakeup <- struct{}{}
	default:
		p.seated++
		p.coming++
		p.tasks.Add(1)
		p.mu.Unlock()
		_ = p.pond.Go(p.work) // its queue is unbounded, and it is never stopped
	}
	return true
}
