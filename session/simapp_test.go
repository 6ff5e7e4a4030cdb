package session

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

// simApp is what the application does with a connection, beside its handlers.
type simApp struct {
	running            []*simJob
	replies            []*simReply // not yet done, or forgotten
	backlog            handoff.Backlog
	halted, pushedTo   bool
	halfClosed, joined bool
	delaying           int // untimed delays to be ended
}

func (c *simConn) interrupt(event handoff.Event) {
	c.post(event)
	c.halted = true
}

func (c *simConn) push() {
	if !c.opened || c.backlog.Flow() == handoff.Ended || c.backlog.Bytes() >= c.env.MaxPending && !c.env.Duplex {
		return
	}
	c.w.seen["push"]++
	size := c.w.IntN(100)
	if c.env.Duplex && c.w.oneIn(4) {
		size = largeReply
	}
	message := buffer.Copy(record(pushed, len(c.pushedAfter), size))
	message.Holders.Store(1)
	c.w.budget.AddReplies(message.Cap())
	defer handoff.Unshare(message, c.w.budget)
	c.backlog.Add(message)
	c.pushedAfter, c.sideOutput = append(c.pushedAfter, c.lastStarted), true
	c.post(handoff.Event{Kind: handoff.Pushed, Data: message, Backlog: &c.backlog})
	c.pushedTo = true
}

func (c *simConn) closeWrite() bool {
	if c.halfClosed || !c.opened {
		return false
	}
	c.w.seen["half-close"]++
	c.halfClosed = true
	c.backlog.Change(handoff.Ended)
	c.post(handoff.Event{Kind: handoff.OutputEnded})
	return true
}

func (c *simConn) join() bool {
	if c.joined || !c.opened || !c.w.second.HalfOpen {
		return false
	}
	c.joined = true
	c.change(switches)
	return true
}

func (c *simConn) delay(d time.Duration) {
	if c.interrupt(handoff.Event{Kind: handoff.DelayAsked, Interval: d}); d == mono.Never {
		c.delaying++
	}
}

func (c *simConn) endDelay() bool {
	if c.delaying == 0 {
		return false
	}
	c.delaying--
	c.post(handoff.Event{Kind: handoff.DelayEnded})
	return true
}

// A call is a Read or a Write, on a goroutine that runs only while the simulation waits for it. It stands in for the
// lock of the condition that it may wait on, so that once woken it goes on only when told to, and never if not woken.
type call struct {
	mu          *sync.Mutex
	cond        *sync.Cond
	resume      chan bool
	woken, over bool
	problem     any
}

func startCall(mu *sync.Mutex, cond *sync.Cond, f func()) *call {
	c := &call{mu: mu, cond: cond, resume: make(chan bool)}
	cond.L = c
	go func() {
		defer func() { c.over, c.problem = true, recover() }()
		f()
	}()
	c.await()
	return c
}

func (c *call) Unlock() { c.mu.Unlock() }

func (c *call) Lock() {
	c.woken = true
	goOn := <-c.resume
	c.woken = false
	if c.mu.Lock(); !goOn {
		runtime.Goexit()
	}
}

func (c *call) await() {
	synctest.Wait()
	must(c.problem == nil, "%v", c.problem)
}

func (c *call) step() bool {
	if c.await(); !c.woken {
		return false
	}
	c.resume <- true
	c.await()
	return true
}

func (c *call) abandon() {
	if c != nil && !c.over {
		c.cond.Broadcast()
		c.resume <- false
	}
}

// A simReply is a deferred reply, produced as package handler's Reply would: body first, then stream, then Done.
type simReply struct {
	handoff.Deferred
	conn     *simConn
	request  *scripted
	number   int
	handler  *simJob // if that produces it
	call     *call
	writing  bool
	read     int
	bodyOver bool
	unsent   []byte // of the answer
	err      error  // from Write
	over     bool
	claimed  bool // by Done, or known to be by the session
}

func (c *simConn) newReply(number int) *simReply {
	r := &c.requests[number]
	d := &simReply{conn: c, request: r, number: number, bodyOver: !r.readsBody}
	if !r.silent {
		d.unsent = record(answer, number, r.replySize)
	}
	c.replies, c.sideOutput = append(c.replies, d), true
	return d
}

func (c *simConn) advanceReply() bool { return tryEach(c.w, c.replies, (*simReply).step) }

func (d *simReply) step() bool {
	w, r := d.conn.w, d.request
	switch {
	case d.over:
		return false
	case d.call != nil && !d.call.over:
		return d.call.step()
	case r.halfCloses && (d.err != nil || r.streamed == r.chunks) && d.conn.closeWrite():
	case d.HasBody() && !d.bodyOver && (!r.halfCloses || d.conn.halfClosed):
		d.readBody()
	case d.err == nil && r.streamed < r.chunks:
		d.write(handoff.Part{Data: record(chunk, d.number, r.chunkSize), Framed: true}, func() { r.streamed++ })
	case d.err == nil && r.unframed && len(d.unsent) > 1 && w.oneIn(2):
		n := 1 + w.IntN(len(d.unsent)-1)
		d.write(handoff.Part{Data: d.unsent[:n]}, func() { d.unsent = d.unsent[n:] })
	default:
		d.finish()
	}
	w.progress()
	return true
}

func (d *simReply) prepareToWait() {
	if d.handler != nil {
		d.conn.w.pool.unplace(d.handler, memory.HandlerCost)
	}
}

func (d *simReply) renew(timeout time.Duration) {
	if d.request.change == hijacks {
		timeout = mono.Never
	}
	if !d.Claimed() {
		d.Renew(mono.Later(d.conn.w.now, timeout))
	}
}

func (d *simReply) start(writing bool, f func()) {
	mu, cond := d.Waits(writing)
	d.call = startCall(mu, cond, f)
}

func (d *simReply) readBody() {
	c, want := d.conn, d.request.body
	into := make([]byte, pick(c.w, 2, 4096, 4096, 4096))
	d.prepareToWait()
	d.start(false, func() {
		n, err := d.Read(into, c.post)
		must(bytes.HasPrefix(want[d.read:], into[:n]), "body %d is corrupt", d.number)
		if d.read, d.bodyOver = d.read+n, err != nil; n > 0 {
			d.renew(c.env.RequestTimeout)
		}
		if errors.Is(err, io.EOF) {
			if c.w.seen["body"]++; d.request.change == hijacks {
				c.w.seen["hijacked input"]++
				must(!c.sawCut, "a hijacked input that was cut looks whole")
				want = want[:c.socket.sent-d.request.decided]
			}
			must(d.read == len(want), "body %d ended after %d of %d bytes", d.number, d.read, len(want))
		} else if err != nil {
			c.checkBodyCut(d, err)
		}
	})
}

func (d *simReply) write(part handoff.Part, then func()) {
	c := d.conn
	part.FromHandler, d.writing = d.handler != nil, true
	d.prepareToWait()
	d.start(true, func() {
		_, d.err = d.Write(part, min(512<<10, max(c.env.MaxPending/2+1, 300)), c.w.budget, c.post, func() {
			c.w.seen["stream waits"]++
			d.renew(mono.Never)
		})
		d.renew(c.env.RequestTimeout)
		if d.writing = false; d.err == nil {
			then()
		}
	})
}

func (d *simReply) finish() {
	c, r := d.conn, d.request
	if d.over = true; r.fate == forgotten {
		return
	}
	c.replies = slices.DeleteFunc(c.replies, func(other *simReply) bool { return other == d })
	first, answerable := d.Claim()
	if d.claimed = true; !first {
		return
	}
	event := handoff.Event{Kind: handoff.ReplyDone, Reply: &d.Deferred}
	switch fails := d.err != nil && r.change != hijacks || r.fate == failed || r.fate == failedAndClose; {
	case fails && answerable:
		event.Kind, event.Err = handoff.ReplyFailed, errSim
	case fails:
		event.Err, r.closed, r.silent = errSim, true, true
		c.torn = c.torn || r.unframed
	case r.fate == doneAndClose:
		event.Err, r.closed = fault.ErrClose, true
		fallthrough
	default:
		if len(d.unsent) > 0 && d.err == nil {
			event.Data = buffer.Copy(d.unsent)
		}
	}
	c.post(event)
	c.halted = c.halted || event.Err != nil
}
