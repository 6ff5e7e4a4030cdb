package session

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

// facts is what the simulation knows of a connection without asking its session.
type facts struct {
	transcript transcript
	ending     Ending
	cutoff     int // the input that the session was given while Open
	firstJob   mono.Time
	lastMoved  mono.Time // when bytes last did

	opened, stopped      bool
	owedHooks            handoff.Kind // the close hook of the protocol before a switch
	sawEOF, sawCut       bool
	wasHijacked          bool // which ends the pushes
	farewells            int
	drainDue             bool
	overshot, evicted    bool
	closeAsked, timedOut bool
	aborted              bool // so requests and replies may be dropped
	deaf                 bool // so replies may be
	torn                 bool // a stream failed inside a record
	heartbeat            time.Duration
	delayedUntil         mono.Time
	delays               int

	hooks       []handoff.Kind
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
	if c.env.Duplex {
		return
	}
	c.drainDue = c.drainDue || !c.stopped && c.Phase() == Open
	c.stopped, c.stoppedAt, c.delayedUntil, c.delays = true, c.w.now, 0, 0
}

func (c *simConn) noteSwitch() {
	c.w.seen["switch"]++
	must(slices.Equal(c.hooks, c.hooksOf(handoff.OpenHook)), "switched after hooks %v", c.hooks)
	must(len(c.running) == 0, "switched under a handler")
	c.owedHooks |= c.env.Hooks & handoff.CloseHook
	c.hooks, c.aborted = nil, c.aborted || c.w.second.HalfOpen && c.sawCut
}

// hooksOf lists those of a set of hooks that the protocol has, in their order.
func (c *simConn) hooksOf(set handoff.Kind) (hooks []handoff.Kind) {
	for hook := handoff.OpenHook; hook <= handoff.CloseHook; hook <<= 1 {
		if (c.env.Hooks|c.owedHooks)&set&hook != 0 {
			hooks = append(hooks, hook)
		}
	}
	return hooks
}

func (c *simConn) noteEvent(event *handoff.Event) {
	switch event.Kind {
	case handoff.CloseAsked:
		c.closeAsked = true
	case handoff.AbortAsked:
		c.aborted = c.aborted || c.Phase() != Closed
	case handoff.HeartbeatSet:
		c.heartbeat = event.Interval
	case handoff.Pushed:
		if c.Phase() < Lingering {
			c.pushesOwed++
		}
	case handoff.Hijacked:
		c.wasHijacked = true
	case handoff.ReplyDone:
		torn := event.Reply.Shape().Torn()
		c.aborted = c.aborted || c.env.Unordered && errors.Is(event.Err, errSim) && torn
		// Past the budget, a connection that is far behind pays. The event may bring output of its own.
		share, brings := c.env.Account.Share(), event.Reply.Record == unadopted || event.Reply.Shape().Streams
		c.overshot = share == 0 && c.Load().OutputBytes > c.env.MaxPending || brings && share <= memory.LeastShare
	case handoff.DelayAsked, handoff.DelayEnded:
		switch {
		case c.stopped:
		case event.Kind == handoff.DelayEnded:
			c.delays--
		case event.Interval == mono.Never:
			c.delays++
		default:
			c.w.seen["delay"]++
			c.delayedUntil = max(c.delayedUntil, c.w.now+event.Interval)
		}
	default:
	}
}

func (c *simConn) checkHandOut(job *handoff.Job) {
	w := c.work
	switch c.firstJob = cmp.Or(c.firstJob, c.w.now); {
	case job.Repeat:
		c.w.seen["late failure"]++
		for _, other := range c.running {
			parked := other.reply != nil && other.reply.writing || c.wasHijacked && other.Kind == handoff.Requests
			must(c.env.Parallel > 1 || parked || job.Verdict != nil, "OnError runs beside a handler")
		}
	case len(job.Requests) > 0:
		must(c.deaf || c.env.Duplex || w.output.bytes < c.env.MaxPending, "a job started past the output limit")
		must(c.delays == 0 && c.w.now >= c.delayedUntil, "a job started during a delay")
		must(c.Running() <= c.jobLimit, "%d jobs are out", c.Running())
	}
}

func (c *simConn) checkStart(job *simJob) {
	must(!slices.Contains(c.hooks, handoff.CloseHook), "a job ran after the close hook")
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
	must(slices.Equal(c.hooks, c.hooksOf(handoff.OpenHook)), "a request ran after hooks %v", c.hooks)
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
	w, limit := c.work, max(c.w.config.MaxPending, c.w.second.MaxPending)
	if w == nil {
		return
	}
	if c.env.Unordered && !c.driver.sending && !c.isTouched {
		c.checkNoneWaits()
	}
	must(w.queue.bytes >= 0 && w.output.bytes >= 0 && w.input.charged >= 0, "negative holding")
	// A frame and a read may come on top of the limit, and likewise for its body.
	const slack = 4 // of a pooled buffer
	most := limit + 4*slack*c.env.MaxFrame + len(w.deferrals.open)*deferredOverhead
	must(w.queue.bytes <= most, "holds %d of requests", w.queue.bytes)
	if jobs := max(c.w.config.Parallel, c.w.second.Parallel) + 1; !c.sideOutput {
		must(w.output.bytes <= jobs*slack*(limit+c.w.largestReply+1024), "holds %d of output", w.output.bytes)
	}
	if w.input.undecoded {
		c.w.seen["undecoded"]++
	}
}

// checkNoneWaits is for unordered replies, which only a stream inside a frame may hold up.
func (c *simConn) checkNoneWaits() {
	head := c.work.output.head
	if head == nil || head.streams && head.early {
		return
	}
	for p := head.next; p != nil; p = p.next {
		must(p.pushes || p.raw || !p.finished || len(p.chunks) == 0, "a finished reply waits for another")
	}
}

// checkAccounts compares the budget with the buffers that it can find, at the end of a turn.
func (w *world) checkAccounts() {
	held := 0
	for _, c := range w.conns {
		if c.work == nil {
			continue
		}
		held += c.work.input.kept.Cap() + c.work.input.withheld
		for i := range c.work.queue.waiting.Len() {
			held += c.work.queue.waiting.At(i).Buffer.Cap()
		}
		for _, d := range c.work.deferrals.open {
			if body := d.deferred.Body(); body != nil {
				held += body.Held()
			}
		}
		for p := c.work.output.head; p != nil; p = p.next {
			for _, chunk := range p.chunks {
				held += chunk.Cap()
			}
		}
	}
	counted := int(w.budget.Used()) - w.ballast
	must(held <= counted, "%d bytes are held, and %d counted", held, counted)
}

// checkBatches makes sure that no request is left to wait for the worker of another.
func (r *simReactor) checkBatches() {
	for _, c := range r.conns {
		if c.Splittable() && r.mailbox.Len() == 0 {
			begun := slices.ContainsFunc(c.running, func(j *simJob) bool { return j.Job == &c.work.schedule.splittable.Job })
			must(!begun || c.isSplitting || c.isTouched, "nobody watches a batch that has begun")
		}
	}
}

func (c *simConn) checkEviction() {
	k := &c.socket
	must(k.undelivered() > 0 || c.driver.sending || c.queues().Unread == 0, "evicted while it waited for the server")
	c.evicted = true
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
	check := c.checkOrder
	if c.env.Unordered {
		check = c.checkUnordered
	}
	unanswered, pushes := check(slices.DeleteFunc(owed, func(n int) bool { return c.requests[n].silent }))
	if c.ending.Dropped || c.deaf {
		return
	}
	c.w.seen["orderly"]++
	must(len(unanswered) == 0, "requests %v were never answered", unanswered)
	must(len(c.transcript.header) == 0 || c.torn, "the output ends inside a record")
	must(pushes == c.pushesOwed || c.torn || c.wasHijacked, "%d of %d pushes came", pushes, c.pushesOwed)
	records := c.transcript.records
	said := len(records) > 0 && records[len(records)-1].kind == farewell
	due := c.env.Farewell && c.opened && !c.aborted && !c.torn && !c.halfClosed && !c.wasHijacked
	must(said == (c.farewells == 1) && (said || !due) && c.farewells <= 1, "%d farewells, last: %v", c.farewells, said)
}

func (c *simConn) checkUnordered(owed []int) (unanswered []int, pushes int) {
	chunks, answered, latest, raw := map[int]int{}, map[int]bool{}, 0, false
	for _, record := range c.transcript.records {
		if number := record.number; record.kind <= chunk && number > 0 {
			must(!raw || c.requests[number].change == hijacks, "reply %d came inside a hijacker's output", number)
			raw = raw || c.requests[number].change == hijacks && c.work.input.raw // unless it was too late
		}
		switch number := record.number; record.kind {
		case pushed:
			must(number == pushes, "push %d came in place of %d", number, pushes)
			pushes++
		case chunk:
			must(!answered[number], "a chunk of %d after its answer", number)
			chunks[number]++
		case answer:
			must(!answered[number] && (number == 0 || c.requests[number].ran), "extra reply %d", number)
			must(chunks[number] == c.requests[number].streamed, "reply %d came after %d of its chunks", number, chunks[number])
			if answered[number], latest = true, max(latest, number); 0 < number && number < latest {
				c.w.seen["overtaken"]++
			}
		}
	}
	return slices.DeleteFunc(owed, func(n int) bool {
		return answered[n] || answered[0] && c.requests[n].kind == panicking
	}), pushes
}

func (c *simConn) checkOrder(owed []int) (unanswered []int, pushes int) {
	answered, chunks := 0, 0
	for _, record := range c.transcript.records {
		number := record.number
		switch {
		case record.kind == farewell:
			continue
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
	if c.w.second.HalfOpen && !c.env.HalfOpen {
		return nil // it closed before it was joined
	}
	if c.opened && !c.closeAsked && !c.timedOut && !c.aborted && (!c.stopped || c.env.OneWay) {
		if cutoff = c.socket.sent; c.layer != nil && cutoff < len(c.input) {
			cutoff = max(cutoff-cutoff%c.layer.recordSize, c.layer.passed)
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
	if !c.opened {
		must(len(c.hooks) == 0, "ran hooks %v", c.hooks)
		return
	}
	drained := slices.Contains(c.hooks, handoff.DrainHook)
	if !drained {
		must(slices.Equal(c.hooks, c.hooksOf(handoff.OpenHook|handoff.CloseHook)), "ran hooks %v", c.hooks)
	} else {
		must(slices.Equal(c.hooks, c.hooksOf(c.env.Hooks|c.owedHooks)), "ran hooks %v", c.hooks)
		must(c.stopped && !c.env.HalfOpen || c.env.HalfOpen && c.sawEOF && !c.sawCut, "drained for no reason")
	}
	due := c.drainDue && !c.env.Duplex || c.env.HalfOpen && c.sawEOF && !c.closeAsked && !c.timedOut && !c.deaf
	closedItself := slices.ContainsFunc(c.requests, func(r scripted) bool { return r.ran && (r.quits || r.closed) })
	must(drained || !due || c.env.Hooks&handoff.DrainHook == 0 || c.aborted || closedItself, "the drain hook never ran")
}
