package workers

import (
	"slices"
	"time"

	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/internal/machine"
	"github.com/hsha-go/hsha/internal/memory"
)

const (
	// unchargedWorkers is how many of a pool without a size are free of charge, as those of a default pool are.
	unchargedWorkers = 256
	// keptWorkers stay parked for good. The others end when they have not been needed for retireAfter: a new worker
	// must grow its stack again.
	keptWorkers = 16
	retireAfter = time.Second
	// workerSpin is how long a worker polls for its next job while traffic is hot and thin.
	workerSpin = 100 * time.Microsecond
)

// A crew counts a pool's workers. The pool's lock guards it.
type crew struct {
	size    int
	busy    int // with a job, and not detached
	coming  int // about to look at the line
	parked  []*worker
	unused  int // the fewest that have been parked since the last retirement
	retirer *time.Timer
	stopped bool
}

func (c *crew) unpark() *worker {
	last := len(c.parked) - 1
	if last < 0 {
		return nil
	}
	w := c.parked[last]
	c.parked[last], c.parked, c.unused = nil, c.parked[:last], min(c.unused, last)
	return w
}

// dismiss ends the workers that have been parked longest.
func (c *crew) dismiss(count int) {
	for _, w := range c.parked[:count] {
		w.wakeup <- false
	}
	c.parked = slices.Delete(c.parked, 0, count)
}

func (c *crew) stop() {
	c.stopped = true
	if c.dismiss(len(c.parked)); c.retirer != nil {
		c.retirer.Stop()
	}
}

func (p *Pool) scheduleRetirement() {
	if c := &p.crew; c.retirer == nil && len(c.parked) > keptWorkers {
		c.unused, c.retirer = len(c.parked), time.AfterFunc(retireAfter, p.retire)
	}
}

func (p *Pool) retire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := &p.crew
	c.dismiss(max(min(c.unused, len(c.parked)-keptWorkers), 0))
	c.retirer = nil
	p.scheduleRetirement()
}

// A worker is one pond task: it takes jobs, spins, parks, and in the end retires.
type worker struct {
	runner handler.Runner
	wakeup chan bool // false dismisses it
	// The pool's lock guards these.
	placed   bool // it counts against the pool's size
	detached bool // it has given that up, to wait for a peer
	charged  int  // to the budget, for its job
	kept     int  // of that, for a body
}

// work is the pond task. It also ends when a handler calls runtime.Goexit, and then another takes its place.
func (p *Pool) work() {
	w := &worker{wakeup: make(chan bool, 1)}
	w.runner.OnDetach = func() { p.detach(w) }
	dismissed := false
	defer func() {
		if !dismissed {
			p.mu.Lock()
			p.finish(w)
			p.forecast.front = nil
			p.recruitAndUnlock()
		}
		p.host.Tasks.Done()
	}()
	p.mu.Lock()
	p.crew.coming--
	for task, ok := p.next(w); ok; task, ok = p.next(w) {
		w.runner.Run(task)
		last := w.runner.Last()
		p.mu.Lock()
		p.finish(w)
		p.forecast.clock = max(p.forecast.clock, last.Ended)
		p.forecast.learn(last.Ended - last.Started)
		p.line.Learn(last.ReplySize)
	}
	dismissed = true
}

// next is called with the lock held, and releases it. It reports false when the worker should end.
func (p *Pool) next(w *worker) (_ handler.Task, ok bool) {
	c := &p.crew
	for maySpin := true; ; c.coming-- {
		if p.line.Advance() && c.busy < c.size {
			task, replySize := p.line.Take()
			p.place(w, task, replySize)
			p.recruitAndUnlock()
			return task, true
		}
		if p.forecast.front == w {
			p.forecast.front = nil
		}
		switch {
		case c.stopped:
			p.unlock()
			return handler.Task{}, false
		case maySpin && c.coming == 0 && p.spin.Load():
			c.coming++
			p.unlock()
			for start := time.Now(); p.ready.Load() == 0 && time.Since(start) < workerSpin; {
				machine.YieldCPU()
			}
		default:
			c.parked = append(c.parked, w)
			p.scheduleRetirement()
			if p.unlock(); !<-w.wakeup {
				return handler.Task{}, false
			}
		}
		maySpin = false
		p.mu.Lock()
	}
}

// place charges a large reply before it is made, since all the workers could be making one.
func (p *Pool) place(w *worker, task handler.Task, replySize int) {
	p.crew.busy++
	p.forecast.front, p.forecast.since, w.placed = w, p.forecast.clock, true
	if replySize > handler.SmallReply {
		w.charged = replySize
	}
	if p.crew.size == memory.Unlimited && p.crew.busy > unchargedWorkers {
		w.charged += memory.HandlerCost
	}
	if w.kept = 0; task.Job.StreamsBody() {
		w.kept = memory.KeptBody
	}
	w.charged += w.kept
	p.host.Budget.AddReplies(w.charged)
}

func (p *Pool) unplace(w *worker, charge int) {
	if w.placed {
		p.crew.busy--
	}
	p.host.Budget.AddReplies(charge - w.charged)
	w.placed, w.charged = false, charge
}

func (p *Pool) finish(w *worker) {
	if p.unplace(w, 0); w.detached {
		w.detached = false
		p.detached.Add(-1)
	}
}

// detach gives the place of a handler that is about to wait for a peer to another worker.
func (p *Pool) detach(w *worker) {
	p.mu.Lock()
	p.unplace(w, memory.HandlerCost+w.kept)
	w.detached = true
	p.detached.Add(1)
	p.forecast.front = nil
	p.recruitAndUnlock()
}
