package session

import (
	"bytes"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/fifo"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

const sweepPeriod = 50 * time.Millisecond

// A simReactor takes the turns of package transport's reactor, with the same calls in the same order.
// It looks at a session only when that one would.
type simReactor struct {
	w       *world
	account memory.Account
	envs    [2]Env // by dialect
	keeper  memory.Keeper[*simConn]
	inline  simLine

	conns              []*simConn // not yet forgotten
	touched, unsettled fifo.Queue[*simConn]
	mailbox            fifo.Queue[simEvent]
	// These timers are Never when not set.
	reviewDue, sweepDue mono.Time
	lastSweep           mono.Time
}

type simEvent struct {
	conn *simConn
	handoff.Event
	do func() // in place of the event
}

func newSimReactor(w *world) *simReactor {
	r := &simReactor{w: w, reviewDue: mono.Never, sweepDue: mono.Never, inline: w.newLine()}
	r.account.Budget, r.keeper.Account = w.budget, &r.account
	for i, config := range [...]handoff.Config{w.config, w.second} {
		r.envs[i] = Env{Config: config, Account: &r.account, Guard: &w.guard, OnPause: func() { w.seen["pause"]++ }}
		r.envs[i].OnPanic = func(err *fault.PanicError) { must(err.Value == "simulated", "%v", err.Value) }
	}
	return r
}

func (r *simReactor) nextTimer() mono.Time {
	due := min(r.reviewDue, r.sweepDue)
	for _, c := range r.conns {
		due = min(due, c.timer)
	}
	return due
}

// turn reports false if the reactor is asleep.
func (r *simReactor) turn() bool {
	w := r.w
	if r.touched.Len()+r.mailbox.Len() == 0 && r.nextTimer() > w.now &&
		!slices.ContainsFunc(r.conns, (*simConn).hasEvents) {
		return false
	}
	w.idleTurns++
	must(w.idleTurns < 100, "the reactor spins")
	for _, c := range r.conns {
		if c.hasEvents() && (w.calm || !w.oneIn(8)) { // else the edge came just after the poll
			c.ready()
		}
	}
	r.runTimers()
	r.startJobs()
	for range r.mailbox.Len() {
		w.meanwhile()
		r.deliver(r.mailbox.Pop())
	}
	r.startJobs()
	for r.unsettled.Len() > 0 {
		w.meanwhile()
		c := r.unsettled.Pop()
		c.isUnsettled, w.wasFull = false, w.wasFull || r.keeper.Account.Share() == 0
		c.settle()
	}
	if r.shareMemory(); len(w.conns) < 10 {
		w.checkAccounts()
		r.checkBatches()
	}
	return true
}

func (r *simReactor) runTimers() {
	now := r.w.now
	for _, c := range r.conns {
		if now >= c.timer {
			c.timer = mono.Never
			if c.touch(); c.Due(now) {
				c.tick()
			}
		}
	}
	if now >= r.reviewDue {
		r.review()
	}
	if now >= r.sweepDue {
		r.sweep()
	}
}

func (r *simReactor) startJobs() {
	var urgent []*simJob
	for r.touched.Len() > 0 {
		c := r.touched.Pop()
		c.isTouched = false
		c.unsettle()
		for job := c.NextJob(r.w.now, c.jobLimit); job != nil; job = c.NextJob(r.w.now, c.jobLimit) {
			c.checkHandOut(job)
			switch task := (&simJob{Job: job, conn: c}); {
			case c.env.Duplex:
				urgent = append(urgent, task)
			case c.env.Inline:
				r.inline.Push(task, task.Demand())
			default:
				r.w.pool.line.Push(task, task.Demand())
			}
		}
	}
	for _, job := range urgent {
		job.run(&r.inline)
	}
	r.inline.runAll()
}

func (r *simReactor) deliver(m simEvent) {
	c := m.conn
	r.w.progress()
	if c.forgotten {
		must(m.Kind != handoff.JobDone && m.Kind != handoff.ReplyDone && m.Kind != handoff.ReplyFailed,
			"forgotten before event %d", m.Kind)
		if m.Kind == handoff.Pushed {
			m.Backlog.Release(m.Data, r.w.budget)
		}
		return
	}
	if c.unsettle(); m.do != nil {
		m.do()
		return
	}
	c.noteEvent(&m.Event)
	if c.Apply(&m.Event, r.w.now); m.Kind == handoff.JobDone && !c.env.Inline && c.Waiting() {
		c.touch()
	}
	c.aborted, c.overshot = c.aborted || c.overshot && c.Phase() == Closed, false
}

func (r *simReactor) review() {
	r.reviewDue = mono.Never
	for _, c := range r.conns {
		if !c.isSplitting {
			continue
		}
		splittable := c.Splittable()
		if c.isSplitting = c.Split(r.w.now); c.isSplitting {
			r.reviewDue = r.w.now + Slice
		} else if splittable && !c.Splittable() {
			r.w.seen["recall"]++
			c.touch()
		}
	}
}

func (r *simReactor) holding() bool { return r.w.pool.line.Held()+r.inline.Held() > 0 }

func (r *simReactor) shareMemory() {
	r.keeper.Serve()
	holding := r.holding()
	if r.inline.runAll(); holding || r.keeper.Waiting() {
		r.sweepDue = min(r.sweepDue, max(r.lastSweep+sweepPeriod, r.w.now))
	}
}

func (r *simReactor) sweep() {
	r.sweepDue, r.lastSweep = mono.Never, r.w.now
	if r.keeper.Serve(); r.holding() {
		r.w.pool.line.Reconsider()
		r.inline.Reconsider()
		r.inline.runAll()
	}
	if r.keeper.Starving() || r.holding() {
		for _, each := range r.w.reactors {
			each.keeper.HeldJobs = r.w.pool.line.Held() / len(r.w.reactors)
			each.keeper.Reclaim(slices.Values(each.conns))
		}
	}
}

// A simConn is a session with its peer, its socket, its handlers and the reactor's bookkeeping around it.
type simConn struct {
	Session
	script
	simApp
	facts
	timing
	w        *world
	reactor  *simReactor
	socket   simSocket
	driver   simDriver
	layer    *simLayer // nil on a plain connection
	changing change

	timer                               mono.Time
	jobLimit                            int
	isTouched, isUnsettled, isSplitting bool
	released, forgotten                 bool
}

// A simLayer stands for TLS: it withholds all input until its handshake ends, and then any part of a record.
type simLayer struct {
	recordSize, passed int
	shaking, ended     bool
}

func (r *simReactor) accept(s script, socket simSocket, layer *simLayer) *simConn {
	w := r.w
	c := &simConn{w: w, reactor: r, script: s, socket: socket, layer: layer, timer: mono.Never, jobLimit: 8}
	r.conns, w.conns, c.lastMoved = append(r.conns, c), append(w.conns, c), w.now
	if c.touch(); layer != nil {
		c.Init(&r.envs[0], w.now, min(w.config.ReadTimeout, 10*time.Second))
	} else {
		c.Init(&r.envs[0], w.now, mono.Never)
		c.open()
	}
	return c
}

func (c *simConn) open() {
	c.opened, c.drainDue = true, c.stopped
	if c.Open(c.w.now); c.w.second.HalfOpen { // it was dialled to be joined
		c.Suspend(false)
	}
}

// change is for a running handler, or for Join.
func (c *simConn) change(to change) {
	c.halted = true
	c.reactor.mailbox.Push(simEvent{conn: c, do: func() {
		c.changing = to
		c.Suspend(to == startsTLS)
	}})
}

func (c *simConn) changeWhenDue() {
	tls := c.changing == startsTLS
	due := c.Suspended(tls) && (!tls || !c.driver.sending)
	if !due && c.Phase() <= Finishing {
		return
	}
	switch envs := &c.reactor.envs; {
	case !due:
	case tls:
		c.w.seen["start TLS"]++
		arrived := c.Switch(c.env, true)
		c.layer = &simLayer{shaking: true, recordSize: 50, passed: c.socket.fed}
		if arrived != nil {
			c.layer.passed -= len(arrived.B)
			must(bytes.HasPrefix(c.input[c.layer.passed:], arrived.B), "the handshake gets the wrong bytes")
		}
		c.cutoff = min(c.cutoff, c.layer.passed)
		c.awaitHandshake()
		arrived.Release()
	case c.env == &envs[0]:
		c.noteSwitch()
		c.Switch(&envs[1], false)
	default:
		c.noteSwitch()
		c.Switch(&envs[0], false)
	}
	c.changing = 0
}

func (c *simConn) awaitHandshake() { c.Withhold(max(c.socket.fed-c.layer.passed, 1), c.w.now) }

func (c *simConn) post(event handoff.Event) { c.reactor.mailbox.Push(simEvent{conn: c, Event: event}) }

func (c *simConn) touch() {
	if !c.isTouched {
		c.isTouched = true
		c.reactor.touched.Push(c)
	}
}

func (c *simConn) unsettle() {
	if !c.isUnsettled {
		c.isUnsettled = true
		c.reactor.unsettled.Push(c)
	}
}

func (c *simConn) shaking() bool { return c.layer != nil && c.layer.shaking }

func (c *simConn) layerRoom() int {
	const mostBeforeHandshake = 32 << 10
	if c.shaking() && c.Phase() <= Open {
		return max(mostBeforeHandshake-c.socket.fed+c.layer.passed, 0)
	}
	return handoff.MaxRead
}

func (c *simConn) readBuffer(shared []byte) []byte {
	shared = shared[:min(len(shared), c.ReadRoom())]
	if c.layer != nil {
		return shared[:min(len(shared), c.layerRoom())]
	}
	return c.ReadBuffer(shared)
}

func (c *simConn) received(data []byte) {
	switch c.lastMoved, c.readSinceStop = c.w.now, c.stopped; {
	case c.layer == nil || c.shaking() && c.Phase() > Open:
		c.receive(data, c.socket.fed)
	case c.shaking():
		c.awaitHandshake()
	default:
		c.passRecords()
	}
}

// receive gives the session the input that ends at the given offset.
func (c *simConn) receive(data []byte, end int) {
	if c.Phase() == Open {
		c.noteFrames(c.cutoff, end)
		c.cutoff = end
	}
	c.Receive(data, c.w.now)
}

func (c *simConn) passRecords() {
	l, whole := c.layer, c.socket.fed
	if whole < len(c.input) {
		whole = max(whole-whole%l.recordSize, l.passed)
	}
	if whole > l.passed {
		c.receive(slices.Clone(c.input[l.passed:whole]), whole)
	}
	if l.passed = whole; whole < c.socket.fed {
		c.w.seen["withheld"]++
	}
	c.Withhold(c.socket.fed-whole, c.w.now)
}

func (c *simConn) endHandshake(err error) bool {
	if !c.shaking() || c.Phase() > Open {
		return false
	}
	if c.touch(); err != nil {
		c.closeAsked = true
		c.EndInput(err)
		return true
	}
	c.listenedAt, c.readSinceStop = c.w.now, c.stopped
	if c.layer.shaking = false; c.Phase() == Opening {
		c.open()
	}
	if c.passRecords(); c.layer.ended {
		c.endInput(c.socket.fed < len(c.input))
	}
	c.reactor.account.Publish() // as the turn that this belongs to would
	return true
}

func (c *simConn) ended() {
	if c.layer != nil {
		c.layer.ended = true
	}
	if !c.shaking() || c.Phase() > Open || c.socket.fed == c.layer.passed {
		c.endInput(c.layer != nil && c.socket.fed < len(c.input)) // close_notify follows the whole input
	}
}

func (c *simConn) endInput(cut bool) {
	c.sawEOF, c.sawCut = true, c.sawCut || cut || c.deaf
	c.aborted = c.aborted || c.env.HalfOpen && c.sawCut && c.Phase() < Lingering
	c.ReceiveEOF(cut, c.w.now)
}

func (c *simConn) failed(err error) {
	if c.Phase() == Opening || !errors.Is(err, syscall.EPIPE) && !c.env.OneWay {
		c.w.seen["reset"]++
		c.abort(err)
		return
	}
	c.w.seen["deaf"]++
	c.touch()
	c.backlog.Change(handoff.Ended)
	c.deaf, c.aborted = true, c.aborted || c.Phase() == Lingering
	c.LosePeer(err)
}

func (c *simConn) abort(cause error) {
	c.touch()
	c.backlog.Change(handoff.Ended)
	c.aborted = c.aborted || c.Phase() != Closed
	c.Abort(cause)
}

func (c *simConn) stop(oneWayUntil mono.Time) {
	c.touch()
	c.noteStop()
	c.Stop(c.w.now, oneWayUntil)
}

func (c *simConn) flush() {
	const writesPerTurn = 4
	for range writesPerTurn {
		if c.driver.sending || c.Phase() == Closed {
			return
		}
		pieces := c.Output(make([][]byte, 0, pick(c.w, 1, 16, 16)))
		if len(pieces) == 0 {
			return
		}
		c.offer(pieces)
	}
	c.touch()
}

func (c *simConn) status() Status {
	return c.Settle(c.w.now, c.driver.inputWaiting && c.layerRoom() > 0, c.jobLimit)
}

func (c *simConn) settle() {
	r, now := c.reactor, c.w.now
	if c.forgotten {
		return
	}
	if c.flush(); c.changing != 0 {
		c.changeWhenDue()
	}
	status := c.status()
	if status.Farewell {
		c.farewells++
		c.Farewell(record(farewell, 0, 5))
		c.flush()
		status = c.status()
	}
	if c.shaking() && c.Phase() > Open && c.layer.ended {
		c.endInput(true)
	}
	if c.Phase() == Lingering && status.Deadline <= now {
		c.tick()
		status = c.status()
	}
	if !c.TakesPushes() {
		c.backlog.Change(handoff.Ended)
	}
	if status.Runnable {
		c.touch()
	}
	if c.Splittable() {
		c.isSplitting, r.reviewDue = true, min(r.reviewDue, now+Slice)
	}
	c.checkBounds()
	c.checkDeadline(status)
	if c.timer = min(c.timer, status.Deadline); c.Phase() != Closed {
		c.await(status)
	} else if c.release(); c.Finished(true) {
		c.forgotten = true
		r.conns = slices.DeleteFunc(r.conns, func(other *simConn) bool { return other == c })
	}
}

func (c *simConn) await(status Status) {
	if k := &c.socket; status.Shut > k.shut {
		k.shut, k.readable = status.Shut, k.readable || status.Shut == ShutBoth
	}
	if status.Wants != memory.WantNothing {
		c.reactor.keeper.Wait(c, status.Wants)
	}
	c.driver.again = c.driver.inputWaiting && !status.Paused && c.layerRoom() > 0
}

func (c *simConn) queues() (q Queues) {
	if c.released {
		return q
	}
	if q.Undelivered = c.socket.undelivered(); c.layerRoom() > 0 {
		q.Unread = c.socket.unread()
	}
	q.Lost = c.socket.lost && q.Unread == 0 && c.Expects()
	return q
}

func (c *simConn) tick() {
	before, kernel := c.Phase(), c.queues()
	c.Tick(c.w.now, kernel)
	c.checkTick(before)
	c.checkPatience(before, kernel)
}

func (c *simConn) release() {
	if !c.released {
		c.released, c.ending = true, c.Ending()
		c.reactor.keeper.Forget(c)
		c.checkRelease()
	}
}

func (c *simConn) Resume(grant memory.Grant) {
	if c.touch(); grant.Size > 0 {
		c.w.noteGrant(grant)
		c.Grant(grant, c.queues(), c.w.now)
	}
}

// settled is as in package transport, which does not judge a peer that may have output coming.
func (c *simConn) settled() bool { return !c.isTouched && !c.isUnsettled }

func (c *simConn) YieldGrant() {
	if c.settled() {
		c.Session.YieldGrant(c.w.now)
	}
}

func (c *simConn) Stalled() int {
	if !c.settled() {
		return 0
	}
	return c.Session.Stalled(c.w.now, c.queues)
}

func (c *simConn) Evict() {
	c.w.seen["eviction"]++
	c.checkEviction()
	c.abort(fault.ErrMemoryLimit)
}
