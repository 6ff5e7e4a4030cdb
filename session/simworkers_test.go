package session

import (
	"errors"
	"io"
	"slices"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/buffer"
)

const largeReply = 9000

// simWorkers is the synchronous half of a simulated connection.
type simWorkers struct {
	jobs        []*simJob
	deferred    []*simDeferred
	backlog     Backlog
	hooks       []Kind
	lastStarted int
	quitted     bool
	pushedAfter []int // for each push, the last request started before it
	sideOutput  bool  // pushes and deferred replies have limits of their own
}

type simJob struct {
	*Job
	running bool
	number  int // of the request whose handler is running
	alone   bool
}

type simDeferred struct {
	Deferred
	number int
	unsent []byte
	read   int
	bodyOK bool // the body has been read, or is to be left unread
}

// work moves one worker to its next step: between any two, the session may act.
func (c *simConn) work() bool {
	if len(c.jobs) == 0 {
		return false
	}
	job := pick(c.w, c.jobs...)
	if job.running {
		c.returnFromHandler(job)
		return true
	}
	run, announce := job.Begin(c.w.now)
	if announce {
		c.post(Event{Kind: Nudge})
	}
	if !run {
		c.endJob(job)
		return true
	}
	job.running = true
	c.callHandler(job)
	return true
}

func (c *simConn) callHandler(job *simJob) {
	must(!slices.Contains(c.hooks, CloseHook), "a job ran after the close hook")
	job.alone = job.Kind != Requests
	switch job.Kind {
	case Requests, Failure:
		c.startRequest(job)
	default:
		c.hooks = append(c.hooks, job.Kind)
	}
	running := 0
	for _, other := range c.jobs {
		if other.running {
			running++
			must(other == job || !other.alone && !job.alone, "an exclusive job had company")
		}
	}
	must(running <= c.env.Parallel, "%d handlers at once", running)
	if running > 1 {
		c.w.seen["parallel"]++
	}
}

func (c *simConn) startRequest(job *simJob) {
	request := job.Requests[job.Finished]
	job.number = int(request.Tag)
	must(c.env.Hooks == 0 || slices.Equal(c.hooks, []Kind{OpenHook}), "a request ran after hooks %v", c.hooks)
	if job.number == 0 {
		return
	}
	r := &c.requests[job.number]
	must(!r.ran, "request %d ran twice", job.number)
	if c.env.Parallel == 1 {
		must(job.number == c.lastStarted+1 && !c.quitted, "request %d ran after %d", job.number, c.lastStarted)
	}
	r.ran, c.lastStarted = true, max(c.lastStarted, job.number)
	job.alone = job.alone || r.kind == exclusive
	if job.Kind == Requests && (r.kind == deferring || r.kind == upload) {
		d := &simDeferred{number: job.number, unsent: record(answer, job.number, c.w.IntN(50)), bodyOK: c.w.IntN(4) == 0}
		job.Defer(&d.Deferred)
		c.deferred, c.sideOutput = append(c.deferred, d), true
	}
}

func (c *simConn) returnFromHandler(job *simJob) {
	if len(job.Requests) == 0 {
		c.endJob(job)
		return
	}
	kind := c.requests[job.number].kind
	if job.Kind == Requests {
		payload := job.Payload(job.Requests[job.Finished])
		_, number, _ := parseHeader(payload)
		must(number == job.number && intact(payload), "request %d is corrupt", job.number)
	}
	if kind != silent && kind != deferring && kind != upload {
		size := c.w.IntN(20)
		if kind == large {
			size = largeReply
		}
		must(job.Send(simCodec{}, nil, codec.Tag(job.number<<16|size)) == nil, "the codec failed")
	}
	if kind == quit {
		job.Verdict, c.quitted = ErrClose, true
	}
	if job.Next(c.w.IntN(30) == 0) {
		c.callHandler(job)
	} else {
		c.endJob(job)
	}
}

func (c *simConn) endJob(job *simJob) {
	c.jobs = slices.DeleteFunc(c.jobs, func(other *simJob) bool { return other == job })
	job.Ended = c.w.now
	c.post(Event{Kind: JobDone, Job: job.Job})
}

// advanceDeferred moves some deferred reply on, if any can move without blocking.
func (c *simConn) advanceDeferred() bool {
	for _, i := range c.w.Perm(len(c.deferred)) {
		d := c.deferred[i]
		switch {
		case d.Body != nil && !d.bodyOK && d.Body.parts.Len() == 0 && d.Body.err == nil:
			continue
		case d.Body != nil && !d.bodyOK:
			c.readBody(d)
		case len(d.unsent) > 1 && c.w.IntN(2) == 0:
			chunk := d.NewChunk(d.unsent[:1+c.w.IntN(len(d.unsent)-1)], c.w.account.Budget)
			d.unsent = d.unsent[len(chunk.B):]
			c.post(Event{Kind: ReplyWritten, Reply: &d.Deferred, Data: chunk})
		default:
			c.deferred = slices.Delete(c.deferred, i, i+1)
			c.post(Event{Kind: ReplyDone, Reply: &d.Deferred, Data: buffer.Copy(d.unsent)})
		}
		return true
	}
	return false
}

func (c *simConn) readBody(d *simDeferred) {
	n, err := d.Body.Read(make([]byte, pick(c.w, 2, 4096, 4096)), func() {
		c.post(Event{Kind: BodyRead, Reply: &d.Deferred})
	})
	d.read, d.bodyOK = d.read+n, err != nil
	if errors.Is(err, io.EOF) {
		c.w.seen["body"]++
		must(d.read == c.requests[d.number].bodySize, "body %d ended after %d of %d bytes", d.number, d.read,
			c.requests[d.number].bodySize)
	}
}

func (c *simConn) push() {
	budget := c.w.account.Budget
	message := buffer.Copy(record(pushed, len(c.pushedAfter), c.w.IntN(100)))
	budget.Share(message)
	defer budget.Unshare(message)
	if c.backlog.Admit(message, c.env.MaxPending, budget) {
		c.w.seen["push"]++
		c.pushedAfter, c.sideOutput = append(c.pushedAfter, c.lastStarted), true
		c.post(Event{Kind: Pushed, Data: message, Backlog: &c.backlog})
	}
}
