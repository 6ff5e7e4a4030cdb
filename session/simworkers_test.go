package session

import (
	"slices"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/fifo"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

// A simLine holds jobs back as the line of package workers does.
type simLine struct {
	w           *world
	ready, held fifo.Queue[*simJob]
	forced      bool
	reserve     memory.Reserve
	replySize   memory.Estimate
}

func (l *simLine) expected(job *simJob) int {
	switch {
	case job.Kind != handoff.Requests:
		return 0
	case job.Expected.Measured():
		return job.Expected.Size()
	}
	guess := min(l.replySize.Size(), l.w.budget.Limit()/64)
	if l.w.budget.Tight() && l.w.budget.PeersCanHelp() {
		return max(guess, memory.HandlerCost+memory.KernelCost)
	}
	return guess
}

func (l *simLine) mayRun(job *simJob) bool {
	return job.Kind != handoff.Requests || l.w.budget.MayRun(l.expected(job), job.Expected.Measured())
}

// take returns the job that may start now, or nil.
func (l *simLine) take() *simJob {
	if l.held.Len() > 0 && l.mayRun(l.held.At(0)) {
		l.forced = false
		return l.held.Pop()
	}
	for l.ready.Len() > 0 {
		job := l.ready.Pop()
		if l.forced || l.mayRun(job) || !job.Expected.Measured() && l.reserve.Admits(l.w.budget, job.Arrived) {
			l.forced = false
			return job
		}
		l.w.seen["held job"]++
		if l.held.Push(job); l.held.Len() == 1 {
			job.conn.post(handoff.Event{Kind: handoff.Nudge})
		}
	}
	return nil
}

func (l *simLine) reconsider() {
	if l.held.Len() > 0 && l.ready.Len() == 0 && !l.w.budget.PeersCanHelp() {
		l.ready.Push(l.held.Pop())
		l.forced = true
	}
	unknown := false
	l.held.Keep(func(job *simJob) bool {
		if !l.mayRun(job) || unknown && !job.Expected.Measured() {
			return true
		}
		unknown = unknown || !job.Expected.Measured()
		l.ready.Push(job)
		return false
	})
}

// runAll is for a reactor's own line.
func (l *simLine) runAll() {
	for job := l.take(); job != nil; job = l.take() {
		job.run(l)
	}
}

// A simPool moves each of its workers one step at a time. Between any two, a session may act.
type simPool struct {
	line       simLine
	size, busy int
	jobs       []*simJob
}

func (p *simPool) start() bool {
	if p.busy == p.size {
		return false
	}
	job := p.line.take()
	if job == nil {
		return false
	}
	p.busy, p.jobs, job.placed = p.busy+1, append(p.jobs, job), true
	if expected := p.line.expected(job); expected > 4<<10 {
		job.charge(expected)
	}
	job.begin(&p.line)
	return true
}

func (p *simPool) unplace(job *simJob, charge int) {
	if job.charge(charge); job.placed {
		p.busy, job.placed = p.busy-1, false
	}
}

func (p *simPool) step() bool {
	w := p.line.w
	if w.oneIn(2) && p.start() {
		return true
	}
	return tryEach(w, p.jobs, (*simJob).step) || p.start()
}

type simJob struct {
	*handoff.Job
	conn    *simConn
	line    *simLine
	placed  bool
	cost    int
	running bool

	// Of the handler that is running.
	number int
	alone  bool
	until  mono.Time
	reply  *simReply // which it must finish before it returns
}

func (j *simJob) charge(cost int) {
	j.conn.w.budget.AddReplies(cost - j.cost)
	j.cost = cost
}

func (j *simJob) begin(line *simLine) {
	c := j.conn
	j.line = line
	run, announce := j.Begin(c.w.now)
	if run && announce {
		c.post(handoff.Event{Kind: handoff.Nudge})
	}
	if !run || j.Verdict != nil {
		j.end()
		return
	}
	j.running, c.running = true, append(c.running, j)
	j.callHandler()
}

func (j *simJob) run(line *simLine) {
	for j.begin(line); j.running; {
		j.returnFromHandler()
	}
}

func (j *simJob) step() bool {
	if j.reply != nil && !j.reply.over || j.conn.w.now < j.until {
		return false
	}
	j.returnFromHandler()
	return true
}

func (j *simJob) callHandler() {
	c := j.conn
	c.w.progress()
	if j.alone = j.Kind != handoff.Requests; len(j.Requests) > 0 {
		j.number = int(j.Requests[j.Finished].Tag)
	}
	r := &c.requests[j.number]
	j.alone = j.alone || r.kind == exclusive
	c.checkStart(j)
	if j.Kind == handoff.OpenHook && c.switchesAtOpen {
		c.switchesAtOpen = false
		c.change(switches)
	}
	if j.Kind != handoff.Requests {
		return
	}
	if r.change == switches || r.change == startsTLS {
		c.change(r.change)
	}
	if j.until = c.w.now + r.takes; r.defers {
		reply := c.newReply(j.number)
		if j.Defer(&reply.Deferred, mono.Later(j.Started, c.env.RequestTimeout)); r.inHandler {
			j.reply, reply.handler = reply, j
		}
		if r.change == hijacks {
			reply.renew(mono.Never)
			must(reply.Hijack(c.interrupt), "cannot hijack")
		}
	}
}

func (j *simJob) returnFromHandler() {
	c := j.conn
	if len(j.Requests) == 0 {
		j.end()
		return
	}
	r := &c.requests[j.number]
	if j.Kind == handoff.Requests {
		payload := j.Payload(j.Requests[j.Finished])
		_, number, _ := parseHeader(payload)
		must(number == j.number && intact(payload), "request %d is corrupt", j.number)
	}
	if !r.silent && (!r.defers || j.Repeat) {
		reply := header(answer, j.number, r.replySize)
		if c.w.oneIn(2) {
			reply = record(answer, j.number, r.replySize)
		}
		must(j.Send(simCodec{}, reply, 0) == nil, "the codec failed")
	}
	if j.Repeat && r.fate == failedAndClose {
		j.Verdict, r.closed = j.Err, true
	} else if !j.Repeat && r.quits {
		j.Verdict, c.quitted = fault.ErrClose, true
	}
	detached := !j.placed && !c.env.Inline
	if j.reply = nil; !j.Next(c.halted || detached || !c.w.calm && c.w.oneIn(30)) {
		j.end()
		return
	}
	if c.pushedTo {
		c.w.seen["push inside a batch"]++
		c.pushedTo = false
		c.post(j.AdmitPushes())
	}
	j.callHandler()
}

func (j *simJob) end() {
	c, pool := j.conn, &j.conn.w.pool
	is := func(other *simJob) bool { return other == j }
	c.running, pool.jobs = slices.DeleteFunc(c.running, is), slices.DeleteFunc(pool.jobs, is)
	j.running, c.halted, c.pushedTo = false, false, false
	j.End(c.w.now)
	j.line.replySize.Add(j.Length / max(j.Finished, 1))
	c.post(handoff.Event{Kind: handoff.JobDone, Job: j.Job})
	pool.unplace(j, 0)
}
