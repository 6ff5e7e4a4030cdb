package session

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"time"
)

// A simConn is a session with the peer, the socket and the reactor's bookkeeping around it.
type simConn struct {
	Session
	w *world

	input    []byte
	fed      int
	cutoff   int // the input that had arrived when the server began to close
	sentEOF  bool
	requests []scripted

	status         Status
	reviewing      bool
	lent, lentCopy [][]byte // a write under way
	output         []byte
	lossy          bool // something happened that may drop replies

	simWorkers
}

func newSimConn(w *world) *simConn {
	c := &simConn{w: w}
	c.input, c.requests = w.script()
	c.cutoff = len(c.input)
	c.Init(&w.env, w.now)
	return c
}

func (c *simConn) unfinished() bool { return !c.Finished(true) }

func (c *simConn) settle() {
	c.settleAlone()
	c.w.wakeStarved()
}

func (c *simConn) settleAlone() {
	c.takeJobs()
	c.status = c.Settle(c.w.now, !c.sentEOF)
	if c.status.State == Closed {
		c.takeJobs()
	}
	c.checkBounds()
}

func (c *simConn) takeJobs() {
	for job := c.NextJob(c.w.now, 8); job != nil; job = c.NextJob(c.w.now, 8) {
		w := c.Session.work
		must(len(job.Requests) == 0 || w.deaf || w.outputBytes < c.env.MaxPending, "a job started past the output limit")
		c.jobs = append(c.jobs, &simJob{Job: job})
	}
	c.reviewing = c.reviewing || c.NeedsReview()
}

func (c *simConn) checkBounds() {
	w, limit := c.Session.work, c.env.MaxPending
	if w == nil {
		return
	}
	must(w.requestBytes >= 0 && w.outputBytes >= 0, "negative holding: %+v", c.Load())
	// A frame and a read may come on top of the limit, and likewise for its body.
	const slack = 4 // of a pooled buffer
	most := limit + 4*slack*simMaxFrame + len(c.deferred)*deferredOverhead
	must(w.requestBytes <= most, "holds %d of requests", w.requestBytes)
	if !c.sideOutput {
		must(w.outputBytes <= (c.env.Parallel+1)*slack*(limit+largeReply+1024), "holds %d of output", w.outputBytes)
	}
	if w.reserve != noReserve {
		c.w.seen["reserve"]++
	}
	if w.undecoded {
		c.w.seen["undecoded"]++
	}
}

func (c *simConn) read() bool {
	late := c.status.Paused && !c.w.calm && c.w.IntN(8) == 0 // as with io_uring
	if c.sentEOF || c.State() == Closed || c.status.Paused && !late {
		return false
	}
	defer c.settle()
	room := 16
	if !late {
		room = c.ReadRoom()
	}
	size := min(room, len(c.input)-c.fed, pick(c.w, 1, 7, 100, 1000, simMaxFrame, simMaxFrame))
	if size > 0 {
		into := c.ReadBuffer(make([]byte, size))
		into = into[:copy(into, c.input[c.fed:])]
		c.fed += len(into)
		c.Receive(into, c.w.now)
	} else if room > 0 && (c.w.calm || c.w.IntN(8) == 0) {
		c.sentEOF = true
		c.ReceiveEOF(c.w.now)
	}
	return true
}

// write either starts a write or completes the one under way, often short.
func (c *simConn) write() bool {
	if c.lent == nil {
		if c.lent = c.Output(make([][]byte, 0, pick(c.w, 1, 16))); len(c.lent) == 0 {
			c.lent = nil
			return false
		}
		c.lentCopy = [][]byte{bytes.Join(c.lent, nil)}
		c.Lend(true)
		return true
	}
	offered := bytes.Join(c.lent, nil)
	must(bytes.Equal(offered, c.lentCopy[0]), "lent output changed")
	n := min(len(offered), pick(c.w, 0, 1, 10, 1<<20, 1<<20, 1<<20))
	c.lent = nil
	c.output = append(c.output, offered[:n]...)
	c.Lend(false)
	c.Wrote(n, n < len(offered), c.w.now)
	c.settle()
	return true
}

func (c *simConn) noteCutoff() {
	if c.State() == Open {
		c.cutoff = c.fed
	}
}

func (c *simConn) tick() {
	before := c.State()
	c.noteCutoff()
	c.Tick(c.w.now, 0)
	if c.State() == Open {
		c.cutoff = len(c.input)
	}
	if c.State() != before && before != Lingering || errors.Is(c.Cause(), ErrReadTimeout) {
		c.w.seen["timeout"]++
		c.lossy = c.lossy || c.State() == Closed
	}
	c.settle()
	must(c.status.Deadline > c.w.now || c.State() != Closed, "a closed session has a deadline")
}

func (c *simConn) accident() {
	switch c.w.IntN(6) {
	case 0:
		c.w.seen["reset"]++
		c.lossy = true
		c.Abort(io.ErrClosedPipe)
	case 1:
		c.w.seen["deaf"]++
		c.lossy = true
		c.LosePeer(io.ErrClosedPipe)
	case 2:
		c.noteCutoff()
		c.Drain(c.w.now)
	case 3:
		c.post(Event{Kind: CloseAsked})
	case 4:
		c.post(Event{Kind: HeartbeatSet, Interval: pick(c.w, 0, 50*time.Millisecond)})
	}
	c.settle()
}

func (c *simConn) post(event Event) { c.w.events = append(c.w.events, simEvent{c, event}) }

// checkEnd reads the output as the peer would.
func (c *simConn) checkEnd() {
	owed := c.owed()
	answered, pushes := 0, 0
	for rest := c.output; len(rest) >= headerSize; {
		kind, number, size := parseHeader(rest)
		if len(rest) < headerSize+size {
			must(c.lossy, "the output ends inside a record")
			break
		}
		must(intact(rest[:headerSize+size]), "record %d is corrupt", number)
		rest = rest[headerSize+size:]
		switch {
		case kind == pushed:
			must(number == pushes, "push %d came in place of %d", number, pushes)
			must(len(owed) == 0 || owed[0] > c.pushedAfter[number], "push %d overtook a reply", number)
			pushes++
		case len(owed) > 0:
			untagged := c.requests[owed[0]].kind == panicking
			must(number == owed[0] || number == 0 && untagged, "reply %d before %d", number, owed[0])
			answered, owed = owed[0], owed[1:]
		default: // read after the cutoff, on the way to the end of a body; or the error for a cut frame
			must(number == 0 || number > answered && !c.requests[answered].endsInput(), "extra reply %d", number)
			answered = max(answered, number)
		}
	}
	if !c.lossy {
		c.w.seen["orderly"]++
		must(len(owed) == 0, "requests %v were never answered", owed)
	}
	c.checkHooks()
}

// owed lists the requests that an orderly close must answer.
func (c *simConn) owed() (numbers []int) {
	for number, r := range c.requests {
		if number > 0 && r.kind != silent && (r.decided <= c.cutoff || r.ran) {
			numbers = append(numbers, number)
		}
		if r.endsInput() {
			break
		}
	}
	return numbers
}

func (c *simConn) checkHooks() {
	if c.env.Hooks == 0 {
		must(len(c.hooks) == 0, "ran hooks %v", c.hooks)
		return
	}
	drained := slices.Equal(c.hooks, []Kind{OpenHook, DrainHook, CloseHook})
	must(drained || slices.Equal(c.hooks, []Kind{OpenHook, CloseHook}), "ran hooks %v", c.hooks)
}
