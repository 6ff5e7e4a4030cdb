package transport

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/internal/fifo"
	"github.com/hsha-go/hsha/internal/guard"
	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
	eventloop "github.com/hsha-go/hsha/io/reactor"
	"github.com/hsha-go/hsha/session"
	"github.com/hsha-go/hsha/workers"
)

const (
	// slowHandler is the time from which a request is not worth polling for.
	slowHandler = 20 * time.Microsecond
	// waitersPerProc is how many handlers that wait one P keeps up with.
	waitersPerProc = 8
)

// fairness is what the reactors must know of each other's jobs to divide the pool. Any goroutine may use it.
type fairness struct {
	jobs  atomic.Int64 // out on the pool, as of each reactor's last turn
	conns atomic.Int64 // that have jobs out and may have several
}

// A dispatcher is a reactor's side of the traffic with the pool.
type dispatcher struct {
	loop     *eventloop.Loop
	pool     *workers.Pool
	size     int
	fairness *fairness
	inline   *workers.Inline
	guard    guard.Guard

	tasks        []handler.Task // gathered this turn
	out, counted int            // jobs on the pool, and those of them that fairness knows
	// woke says that this turn made some goroutine runnable.
	woke    bool
	spinner spinner
	procs   procs
	// handlerTime is a recent mean of the time that a request takes.
	handlerTime time.Duration
	// owesYield says that the last turn counted on sleeping to let the workers run.
	owesYield bool

	splitting    fifo.Queue[*conn] // have a job of several requests out
	reviewTimer  *eventloop.Timer
	shedTimer    *eventloop.Timer
	shortestWait time.Duration // of the MaxQueueWaits met so far
	hurried      time.Duration
}

func (d *dispatcher) init(e *Engine, loop *eventloop.Loop, g guard.Guard) {
	*d = dispatcher{
		loop: loop, pool: e.pool, size: e.config.Workers, fairness: &e.fairness, inline: workers.NewInline(e.budget),
		guard: g, spinner: spinner{off: e.config.InMemory}, shortestWait: mono.Never,
	}
	d.reviewTimer, d.shedTimer = loop.NewTimer(func() { d.review(loop.Now()) }), loop.NewTimer(d.shed)
}

// limit is how many jobs a connection may have out. Those beyond its first come from a fair share of the pool, and
// never take its last workers, which are for connections that have none.
func (d *dispatcher) limit(c *conn) int {
	if c.endpoint.Parallel == 1 || d.size == memory.Unlimited {
		return c.endpoint.Parallel
	}
	spare := max(d.size/16, min(d.size/2, 2))
	if placed := int(d.fairness.jobs.Load()) + d.out - d.counted - d.pool.Load().Detached; placed >= d.size-spare {
		return 1
	}
	conns := max(int(d.fairness.conns.Load()), 1)
	return (d.size + conns - 1) / conns
}

// gather takes the jobs that a connection may start.
func (d *dispatcher) gather(c *conn) {
	for {
		job := c.session.NextJob(d.loop.Now(), d.limit(c))
		if job == nil {
			return
		}
		task := handler.Task{Conn: &c.handle, Job: job}
		if c.endpoint.Inline {
			d.inline.Submit(task)
			continue
		}
		d.tasks, d.out, d.shortestWait = append(d.tasks, task), d.out+1, min(d.shortestWait, c.endpoint.MaxQueueWait)
		if c.endpoint.Parallel > 1 && c.session.Running() == 1 {
			d.fairness.conns.Add(1)
		}
	}
}

// finished is called before the connection's session hears that a job is done.
func (d *dispatcher) finished(c *conn, job *handoff.Job) {
	if c.endpoint.Inline {
		return
	}
	if job.Finished > 0 {
		d.handlerTime += (min((job.Ended-job.Started)/time.Duration(job.Finished), 8*slowHandler) - d.handlerTime) / 16
	}
	if d.out--; c.endpoint.Parallel > 1 && c.session.Running() == 1 {
		d.fairness.conns.Add(-1)
	}
}

// submit hands the turn's jobs to the pool, runs the inline ones, and gives way to the workers.
func (d *dispatcher) submit() {
	if len(d.tasks) > 0 {
		now := d.loop.Now()
		_, cores := d.procs.count(now)
		d.pool.SetSpin(d.spinner.noteHandOff(now, d.out) && cores > 1 && !d.handlersWait())
		d.woke = d.pool.Submit(d.tasks, now) || d.woke
		clear(d.tasks)
		d.tasks = d.tasks[:0]
		d.scheduleShedding()
	}
	woke, overdue := d.inline.Run(&d.guard, false) || d.woke, d.owesYield && !d.loop.Slept()
	d.woke = false
	// Parking gives way too, so a reactor that is about to do that saves two thread switches.
	d.owesYield = woke && !overdue && d.handlersWait() && d.loop.SetParking(d.needsProc(false))
	if !d.owesYield && (woke || overdue) {
		d.yield()
	}
}

// needsProc reports whether work under way elsewhere may need our P, to poll its own sockets. Giving it up costs thread
// switches. Quick handlers are spared those while some P is not a reactor's, and a few that wait while such a P idles.
// With ReserveProcs one always does.
func (d *dispatcher) needsProc(others bool) bool {
	now := d.loop.Now()
	if procs, cores := d.procs.count(now); procs > cores && procs-1 > d.size {
		return false
	}
	if others || d.out == 0 {
		return others
	}
	spare := d.procs.beyondReactors(now)
	return spare <= 0 || d.handlersWait() && (d.out > spare*waitersPerProc || !d.procs.oneIdles(now))
}

// handlersWait reports whether handlers take so long that they are most likely waiting for something.
func (d *dispatcher) handlersWait() bool { return d.handlerTime >= slowHandler }

// yield lets the goroutine woken last run. It waits in a slot of our P, which another P raids only after sleeping for
// 50 µs or more.
func (d *dispatcher) yield() {
	procs, cores := d.procs.count(d.loop.Now())
	if procs > 1 && d.pool.Load().Busy >= max(cores-1, 1) {
		// With every core taken, a P that we yield may not come back for long. Push the goroutine out of the slot instead.
		go func() {}()
		return
	}
	runtime.Gosched()
	if procs == 1 && d.pool.Load().Ready > 0 && !d.loop.Signal().Raised() {
		runtime.Gosched() // now and then the scheduler, to be fair, hands the P straight back
	}
}

// prepareToWait returns how long the loop should spin. Others says that goroutines beside the workers may need Go's
// poller: those of deferred replies, a client's callers or the portable driver's.
func (d *dispatcher) prepareToWait(others bool) time.Duration {
	d.loop.SetParking(d.needsProc(others))
	_, cores := d.procs.count(d.loop.Now())
	if spin := d.spinner.spinTime(d.loop, d.out, cores); !d.handlersWait() {
		return spin
	}
	return 0
}

func (d *dispatcher) watchBatch(c *conn) {
	if c.session.Splittable() && c.in&inSplitting == 0 {
		c.in |= inSplitting
		d.splitting.Push(c)
	}
}

// scheduleReview ends a turn. Jobs that wait for a full pool need none.
func (d *dispatcher) scheduleReview() {
	if d.out != d.counted {
		d.fairness.jobs.Add(int64(d.out - d.counted))
		d.counted = d.out
	}
	if d.out == 0 {
		for d.reviewTimer.Stop(); d.splitting.Len() > 0; {
			d.splitting.Pop().in &^= inSplitting
		}
	} else if load := d.pool.Load(); d.splitting.Len() > 0 || load.Ready > 0 && load.Busy < d.size {
		d.reviewTimer.DueBy(d.loop.Now() + session.Slice)
	}
}

// review splits the batches that have proved slow, and finds workers for the jobs behind a slow one.
// It reports whether it did either.
func (d *dispatcher) review(now mono.Time) (acted bool) {
	d.splitting.Keep(func(c *conn) bool {
		splittable := c.session.Splittable()
		if c.session.Split(now) {
			return true
		}
		if c.in &^= inSplitting; splittable && !c.session.Splittable() {
			c.Touch()
			acted = true
		}
		return false
	})
	if d.pool.Load().Ready > 0 {
		procs, _ := d.procs.count(d.loop.Now())
		woke := d.pool.Hurry(now)
		acted, d.woke = acted || woke, d.woke || woke || procs == 1
	}
	return acted
}

// reviewEarly is for hshatest, whose clock stands still while a handler is blocked.
func (d *dispatcher) reviewEarly() bool {
	if d.out == 0 {
		return false
	}
	d.hurried = max(d.hurried, d.loop.Now()) + session.Slice
	return d.review(d.hurried)
}

// shed refuses overdue requests even while no worker is free to notice them.
func (d *dispatcher) shed() {
	for _, task := range d.pool.TakeOverdue(d.loop.Now()) {
		d.inline.Submit(task)
	}
	d.scheduleShedding()
}

func (d *dispatcher) scheduleShedding() {
	if load := d.pool.Load(); d.shortestWait != mono.Never && load.Ready+load.Held > 0 {
		d.shedTimer.DueBy(d.loop.Now() + max(d.shortestWait/10, time.Millisecond))
	}
}

// holding reports whether jobs wait for memory.
func (d *dispatcher) holding() bool { return d.pool.Load().Held > 0 || d.inline.Holding() }

// resume starts the first job that waits for memory, if there is room now. With all, it looks at each.
func (d *dispatcher) resume(all bool) {
	if all {
		d.woke = d.pool.Reconsider() || d.woke
	} else {
		d.woke = d.pool.Hurry(d.loop.Now()) || d.woke
	}
	d.woke = d.inline.Run(&d.guard, all) || d.woke
}
