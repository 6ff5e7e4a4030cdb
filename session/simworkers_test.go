package session

import (
	"slices"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

type simLine struct {
	memory.Line[*simJob]
}

func (w *world) newLine() simLine {
	return simLine{memory.Line[*simJob]{Budget: w.budget, OnHold: func(job *simJob) {
		w.seen["held job"]++
		job.conn.post(handoff.Event{Kind: handoff.Nudge})
	}}}
}

// runAll is for a reactor's own line.
func (l *simLine) runAll() {
	for l.Advance() {
		job, _ := l.Take()
		job.run(l)
	}
}

// A simPool moves each of its workers one step at a time. Between any two, a session may act.
type simPool struct {
	w          *world
	line       simLine
	size, busy int
	jobs       []*simJob
}

func (p *simPool) start() bool {
	if p.busy == p.size || !p.line.Advance() {
		return false
	}
	job, expected := p.line.Take()
	p.busy, p.jobs, job.placed = p.busy+1, append(p.jobs, job), true
	if expected > 4<<10 {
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
	w := p.w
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
	j.line.Learn(j.Length / max(j.Finished, 1))
	c.post(handoff.Event{Kind: handoff.JobDone, Job: j.Job})
	pool.unplace(j, 0)
}
