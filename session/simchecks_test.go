package session

import (
	"bytes"
	"errors"
	"slices"
	"time"
)

// facts is what the simulation knows of a connection without asking its session.
type facts struct {
	transcript transcript
	ending     Ending
	cutoff     int  // the input that the session was given while Open
	lastMoved  Time // when bytes last did

	opened, sawEOF, stopped bool
	drainDue                bool
	closeAsked, timedOut    bool
	aborted                 bool // so requests and replies may be dropped
	deaf                    bool // so replies may be
	torn                    bool // a stream failed inside a record
	heartbeat               time.Duration
	delayedUntil            Time
	delays                  int

	hooks       []Kind
	lastStarted int
	quitted     bool
	pushedAfter []int // for each push, the last request started before it
	pushesOwed  int
	sideOutput  bool // pushes and deferred replies have limits of their own
}

// A transcript is the output, checked and cut into records as the kernel takes it.
type transcript struct {
	records []outputRecord
	header  []byte
	left    int // of the record whose header is whole
}

type outputRecord struct {
	kind   byte
	number int
}

func (t *transcript) add(data []byte) {
	for len(data) > 0 {
		if missing := min(headerSize-len(t.header), len(data)); missing > 0 {
			if t.header, data = append(t.header, data[:missing]...), data[missing:]; len(t.header) < headerSize {
				return
			}
			_, _, t.left = parseHeader(t.header)
		}
		kind, number, _ := parseHeader(t.header)
		n := min(t.left, len(data))
		must(bytes.Count(data[:n], t.header[1:2]) == n, "record %d is corrupt", number)
		if t.left, data = t.left-n, data[n:]; t.left == 0 {
			t.records, t.header = append(t.records, outputRecord{kind, number}), t.header[:0]
		}
	}
}

func (c *simConn) noteStop() {
	c.drainDue = c.drainDue || !c.stopped && c.Phase() == Open
	c.stopped, c.delayedUntil, c.delays = true, 0, 0
}

func (c *simConn) noteEvent(event *Event) {
	switch event.Kind {
	case CloseAsked:
		c.closeAsked = true
	case AbortAsked:
		c.aborted = c.aborted || c.Phase() != Closed
	case HeartbeatSet:
		c.heartbeat = event.Interval
	case Pushed:
		if c.Phase() < Lingering {
			c.pushesOwed++
		}
	case ReplyDone:
		c.aborted = c.aborted || c.env.Account.Share() == 0 && c.Load().OutputBytes > c.env.MaxPending
	case DelayAsked, DelayEnded:
		switch {
		case c.stopped:
		case event.Kind == DelayEnded:
			c.delays--
		case event.Interval == Never:
			c.delays++
		default:
			c.w.seen["delay"]++
			c.delayedUntil = max(c.delayedUntil, c.w.now+event.Interval)
		}
	default:
	}
}

func (c *simConn) checkHandOut(job *Job) {
	w := c.work
	switch {
	case job.Repeat:
		c.w.seen["late failure"]++
		for _, other := range c.running {
			parked := other.reply != nil && other.reply.writing
			must(c.env.Parallel > 1 || parked || job.Verdict != nil, "OnError runs beside a handler")
		}
	case len(job.Requests) > 0:
		must(c.deaf || w.output.bytes < c.env.MaxPending, "a job started past the output limit")
		must(c.delays == 0 && c.w.now >= c.delayedUntil, "a job started during a delay")
		must(c.Running() <= c.jobLimit, "%d jobs are out", c.Running())
	}
}

func (c *simConn) checkStart(job *simJob) {
	must(!slices.Contains(c.hooks, CloseHook), "a job ran after the close hook")
	if job.Repeat {
		must(c.requests[job.number].defers, "request %d failed late without being deferred", job.number)
		return
	}
	running := 0
	for _, other := range c.running {
		if !other.Repeat || c.env.Parallel == 1 {
			running++
			must(other == job || !other.alone && !job.alone, "an exclusive job had company")
		}
	}
	must(running <= c.env.Parallel, "%d handlers at once", running)
	if running > 1 {
		c.w.seen["parallel"]++
	}
	if len(job.Requests) == 0 {
		c.hooks = append(c.hooks, job.Kind)
		return
	}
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
}

func (c *simConn) checkBodyCut(d *simReply, err error) {
	must(c.Phase() > Open || d.Claimed(), "body %d failed on an open connection: %v", d.number, err)
}

func (c *simConn) checkBounds() {
	w, limit := c.work, c.env.MaxPending
	if w == nil {
		return
	}
	must(w.queue.bytes >= 0 && w.output.bytes >= 0 && w.input.charged >= 0, "negative holding")
	// A frame and a read may come on top of the limit, and likewise for its body.
	const slack = 4 // of a pooled buffer
	most := limit + 4*slack*c.env.MaxFrame + len(w.deferrals.open)*deferredOverhead
	must(w.queue.bytes <= most, "holds %d of requests", w.queue.bytes)
	if most := (c.env.Parallel + 1) * slack * (limit + c.w.largestReply + 1024); !c.sideOutput {
		must(w.output.bytes <= most, "holds %d of output", w.output.bytes)
	}
	if w.input.undecoded {
		c.w.seen["undecoded"]++
	}
}

// checkTick asks for the reason of whatever a deadline has done.
func (c *simConn) checkTick(before Phase) {
	k, now, cause := &c.socket, c.w.now, c.Ending().Cause
	must(before != Closed || !c.Due(now), "a closed session keeps its deadline")
	for _, d := range c.replies {
		if d.Claimed() && !d.claimed {
			c.w.seen["forgotten"]++
			must(now >= Time(d.Due.Load()), "reply %d was given up before its time", d.number)
			must(c.sawEOF || c.deaf || before == Closed || c.env.OneWay && before > Open,
				"reply %d was given up though its peer is there", d.number)
			d.claimed = true
			c.aborted = c.aborted || before != Closed && (d.dropped || d.stream != nil && d.stream.torn)
		}
	}
	switch {
	case c.Phase() == before || c.aborted:
	case errors.Is(cause, ErrWriteTimeout):
		c.w.seen["write timeout"]++
		c.aborted = true
		must(now-k.lastTaken >= c.env.WriteTimeout/10*9, "a write timeout %v after the peer took output", now-k.lastTaken)
		must(k.undelivered() == 0 || c.Ending().Dropped, "a write timeout does not say what it dropped")
	case before == Lingering:
	case c.Phase() == Closed:
		c.w.seen["heartbeat"]++
		c.aborted = true
		must(c.heartbeat > 0 && before == Open, "closed by a deadline with %v", cause)
	case errors.Is(cause, ErrIdleTimeout) && before == Open:
		c.w.seen["idle timeout"]++
		c.timedOut = true
		must(now-c.lastMoved >= c.env.IdleTimeout && k.undelivered() == 0 && len(c.running) == 0, "not idle")
	case c.stopped && (!c.env.OneWay || before == Opening):
	default:
		c.w.seen["read timeout"]++
		c.timedOut = true
		must(before == Opening || min(c.env.ReadTimeout, c.env.IdleTimeout) != Never, "input ended with %v", cause)
	}
}

// checkRelease is for the moment at which the socket is closed, and the kernel's queues may be lost.
func (c *simConn) checkRelease() {
	if c.aborted {
		return
	}
	must(!c.ending.Dropped, "dropped for no reason: %v", c.ending.Cause)
	must(c.deaf || c.socket.undelivered() == 0, "closed with %d bytes unacknowledged", c.socket.undelivered())
}

// checkEnd reads the output as the peer would.
func (c *simConn) checkEnd() {
	c.checkLent()
	c.checkHooks()
	must(c.backlog.Bytes() == 0, "a backlog of %d is left", c.backlog.Bytes())
	owed := c.owed()
	for _, number := range owed {
		r := &c.requests[number]
		must(r.ran || r.kind == panicking || c.ending.Dropped, "request %d never ran", number)
	}
	unanswered, pushes := c.checkOrder(slices.DeleteFunc(owed, func(n int) bool { return c.requests[n].silent }))
	if c.ending.Dropped || c.deaf {
		return
	}
	c.w.seen["orderly"]++
	must(len(unanswered) == 0, "requests %v were never answered", unanswered)
	must(len(c.transcript.header) == 0 || c.torn, "the output ends inside a record")
	must(pushes == c.pushesOwed || c.torn, "%d of %d pushes came", pushes, c.pushesOwed)
}

func (c *simConn) checkOrder(owed []int) (unanswered []int, pushes int) {
	answered, chunks := 0, 0
	for _, record := range c.transcript.records {
		number := record.number
		switch {
		case record.kind == pushed:
			must(number == pushes, "push %d came in place of %d", number, pushes)
			must(len(owed) == 0 || owed[0] > c.pushedAfter[number], "push %d overtook a reply", number)
			pushes++
			continue
		case record.kind == chunk:
			must(len(owed) == 0 || number <= owed[0], "a chunk of %d before reply %v", number, owed)
			must(number > answered, "a chunk of %d after reply %d", number, answered)
			chunks++
			continue
		case len(owed) > 0:
			untagged := c.requests[owed[0]].kind == panicking
			must(number == owed[0] || number == 0 && untagged, "reply %d before %d", number, owed[0])
			answered, owed = owed[0], owed[1:]
		default: // read after the cutoff, on the way to the end of a body; or the error for a cut frame
			must((number == 0 || number > answered) && !c.requests[answered].endsInput(), "extra reply %d", number)
			answered = max(answered, number)
		}
		must(chunks == c.requests[number].streamed, "reply %d came after %d of its chunks", number, chunks)
		chunks = 0
	}
	return owed, pushes
}

// owed lists the requests that an orderly close must run. With no reason to close, those are all that the peer sent.
func (c *simConn) owed() (numbers []int) {
	cutoff := c.cutoff
	if c.opened && !c.closeAsked && !c.timedOut && !c.aborted && (!c.stopped || c.env.OneWay) {
		if cutoff = c.socket.sent; c.layer != nil && cutoff < len(c.input) {
			cutoff -= cutoff % c.layer.recordSize
		}
	}
	for number, r := range c.requests {
		if number > 0 && (r.decided <= cutoff || r.ran) {
			numbers = append(numbers, number)
		}
		if r.endsInput() {
			break
		}
	}
	return numbers
}

func (c *simConn) checkHooks() {
	if c.env.Hooks == 0 || !c.opened {
		must(len(c.hooks) == 0, "ran hooks %v", c.hooks)
		return
	}
	drained := slices.Equal(c.hooks, []Kind{OpenHook, DrainHook, CloseHook})
	must(drained && c.stopped || slices.Equal(c.hooks, []Kind{OpenHook, CloseHook}), "ran hooks %v", c.hooks)
	closedItself := slices.ContainsFunc(c.requests, func(r scripted) bool { return r.ran && (r.quits || r.closed) })
	must(drained || !c.drainDue || c.aborted || closedItself, "the drain hook never ran")
}
