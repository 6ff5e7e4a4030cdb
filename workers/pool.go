// Package workers is the synchronous half: a pond pool whose workers run the jobs that reactors submit. It is a part
// of the engine, not of hsha's API. Workers never touch a descriptor or a session.
package workers

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/alitto/pond/v2"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

// worthAnother is the wait for the worker at the line's front from which another is sent for.
const worthAnother = 100 * time.Microsecond

// A Pool runs tasks in the order submitted. Any goroutine may use it.
//
// Each pond task is a worker that takes jobs until it has been idle for a while. Waking a worker costs more than
// hundreds of cheap jobs, so another is sent for, one at a time, only when the line is worth it or has stopped moving.
type Pool struct {
	host *handler.Host
	pond pond.Pool
	// These are copies, for those who do not take the lock.
	ready, held, busy, detached atomic.Int32
	spin                        atomic.Bool

	mu       sync.Mutex
	line     memory.Line[handler.Task]
	crew     crew
	forecast forecast
}

// A forecast says whether the worker that took the latest job will soon be back for the next.
type forecast struct {
	clock   mono.Time // the latest that any caller has told
	front   *worker
	since   mono.Time
	jobTime time.Duration // a recent mean that rises fast and falls slowly
}

func (f *forecast) learn(took time.Duration) {
	if took > f.jobTime {
		f.jobTime += (took - f.jobTime) / 2
	} else {
		f.jobTime -= (f.jobTime - took) / 8
	}
}

func (f *forecast) frontWillDo(waiting int) bool {
	return f.front != nil && f.clock-f.since+time.Duration(waiting)*f.jobTime < worthAnother
}

// NewPool returns a pool of up to size workers, which start on demand.
func NewPool(size int, host *handler.Host) *Pool {
	p := &Pool{host: host, line: newLine(host.Budget)}
	p.pond = pond.NewPool(0, pond.WithNonBlocking(true)) // the crew keeps to the size, which detached workers are beyond
	p.crew.size, p.forecast.jobTime = size, time.Millisecond
	return p
}

func newLine(budget *memory.Budget) memory.Line[handler.Task] {
	// Some reactor must see to a task that is held.
	nudge := func(t handler.Task) { t.Conn.Post(handoff.Event{Kind: handoff.Nudge}) }
	return memory.Line[handler.Task]{Budget: budget, OnHold: nudge}
}

// Submit queues tasks, under one lock, and never blocks. It reports whether it woke a worker.
// For as long as tasks are ready, the caller must call [Pool.Hurry] now and again.
func (p *Pool) Submit(tasks []handler.Task, now mono.Time) (woke bool) {
	p.mu.Lock()
	p.forecast.clock = max(p.forecast.clock, now)
	for _, task := range tasks {
		p.line.Push(task, task.Job.Demand())
	}
	return p.recruitAndUnlock()
}

// Hurry sends for a worker if the line is stuck behind a job that was expected to be quick, or if the budget now has
// room for the first task that it held back.
func (p *Pool) Hurry(now mono.Time) (woke bool) {
	p.mu.Lock()
	f := &p.forecast
	if f.clock = max(f.clock, now); f.front != nil && p.line.Ready() > 0 {
		f.jobTime = max(f.jobTime, f.clock-f.since)
	}
	return p.recruitAndUnlock()
}

// Reconsider is due now and again for as long as tasks are held.
func (p *Pool) Reconsider() (woke bool) {
	p.mu.Lock()
	p.line.Reconsider()
	return p.recruitAndUnlock()
}

// TakeOverdue removes the tasks that have waited past MaxQueueWait, for the caller to run, which only refuses them.
func (p *Pool) TakeOverdue(now mono.Time) []handler.Task {
	p.mu.Lock()
	defer p.recruitAndUnlock()
	overdue := p.line.Remove(func(t handler.Task) bool { return t.Overdue(now) })
	for _, task := range overdue {
		task.Job.Err = fault.ErrBusy
	}
	return overdue
}

// SetSpin says whether a worker that runs out of jobs should poll briefly for the next.
func (p *Pool) SetSpin(spin bool) {
	if p.spin.Load() != spin {
		p.spin.Store(spin)
	}
}

// Load is a pool's tasks: those that wait for a worker, wait for memory, have a place in it, and have left that.
type Load struct{ Ready, Held, Busy, Detached int }

// Load counts the pool's tasks.
func (p *Pool) Load() Load {
	return Load{int(p.ready.Load()), int(p.held.Load()), int(p.busy.Load()), int(p.detached.Load())}
}

// Stop ends the workers and waits for them. No job may be out.
func (p *Pool) Stop() {
	p.mu.Lock()
	p.crew.stop()
	p.mu.Unlock()
	// pond's goroutines end with their tasks. Its own Stop would wait on a global pool, which testing/synctest forbids.
	p.host.Tasks.Wait()
}

func publish(to *atomic.Int32, value int) {
	if to.Load() != int32(value) {
		to.Store(int32(value))
	}
}

func (p *Pool) unlock() {
	publish(&p.ready, p.line.Ready())
	publish(&p.held, p.line.Held())
	publish(&p.busy, p.crew.busy)
	p.mu.Unlock()
}

// recruitAndUnlock sends for a worker if tasks need one, and reports whether it did.
func (p *Pool) recruitAndUnlock() bool {
	if p.crew.coming > 0 || !p.line.Advance() || p.forecast.frontWillDo(p.line.Ready()) ||
		p.crew.busy >= p.crew.size {
		p.unlock()
		return false
	}
	p.crew.coming++
	if w := p.crew.unpark(); w != nil {
		p.unlock()
		w.wakeup <- true
		return true
	}
	p.host.Tasks.Add(1)
	p.unlock()
	_ = p.pond.Go(p.work) // it has no limit, and is never stopped
	return true
}
