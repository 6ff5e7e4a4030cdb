package handler

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/block"
	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/mono"
)

const (
	// SmallReply is the size up to which a reply needs no buffer but its Runner's.
	SmallReply = 4 << 10
	// largestGuess keeps a guess at a reply's size among the buffers that are pooled.
	largestGuess = 1 << 20
)

// A Task is a job and its connection.
type Task struct {
	Conn *Conn
	Job  *handoff.Job
}

// A Runner carries one goroutine through jobs.
type Runner struct {
	// OnDetach is called at most once a job, by any goroutine, when a handler is about to wait for a peer.
	// A reactor's Runner has none.
	OnDetach func()
	detached atomic.Bool
	woke     bool // on a reactor: a handler has made a goroutine runnable

	conn     *Conn
	protocol *Protocol
	job      *handoff.Job
	tag      codec.Tag // for its reply
	last     Summary

	// The handlers of the contexts up to left have returned. A job always ends by setting it, under mu.
	mu          sync.Mutex
	left        atomic.Uint64
	serial      uint64 // of the latest context
	firstSerial uint64 // of the job's
	// What the running handler has asked for. mu guards it.
	changing bool // its connection's protocol, which ends the job
	deferred *Reply
	observe  func(reply []byte, err error)

	contexts  block.Slab[origin]
	origin    *origin // the latest
	small     [SmallReply]byte
	large     *buffer.Buffer
	lastReply int // its size, as a guess at the next one's
}

// A Summary describes a finished job, which is itself the session's again.
type Summary struct {
	Started, Ended mono.Time
	ReplySize      int
}

// Last describes the latest job.
func (r *Runner) Last() Summary { return r.last }

// Run does a job and posts its completion, even if the user's code ends the goroutine.
func (r *Runner) Run(task Task) {
	job := task.Job
	r.job, r.conn, r.protocol = job, task.Conn, task.Conn.endpoint.Load().Protocol
	defer r.complete(job.Kind == handoff.Requests && job.Err == nil && r.protocol.MaxQueueWait != mono.Never)
	now := r.conn.now()
	run, announce := job.Begin(now)
	if !run {
		return
	}
	if announce {
		r.conn.Post(handoff.Event{Kind: handoff.Nudge})
	}
	r.firstSerial = r.serial + 1
	r.newContexts(mono.Later(now, r.protocol.RequestTimeout), r.conn.layered.Load())
	if job.Observer != nil {
		job.Observer(nil, job.Err)
	}
	switch {
	case job.Verdict != nil:
		r.conn.report(job.Verdict, true)
	case job.Kind >= handoff.OpenHook:
		r.runHook()
	default:
		if task.Overdue(now) {
			job.Err = fault.ErrBusy
		}
		r.runRequests()
	}
}

func (r *Runner) complete(mayBeShed bool) {
	job, conn := r.job, r.conn
	if conn.news.Load() != 0 {
		conn.news.Store(0)
	}
	if r.detached.Load() {
		r.detached.Store(false)
	}
	r.large.Release()
	if job.End(conn.now()); mayBeShed {
		conn.endpoint.Load().Host.thrift.learn(job)
	}
	r.last = Summary{Started: job.Started, Ended: job.Ended, ReplySize: job.Length / max(job.Finished, 1)}
	r.job, r.conn, r.large, r.changing = nil, nil, nil, false
	conn.Post(handoff.Event{Kind: handoff.JobDone, Job: job})
}

func (r *Runner) newContexts(due mono.Time, layered *Layered) {
	from := r.contexts.New(len(r.job.Requests) - r.job.Finished)
	from.conn, from.runner, from.serial, from.due = r.conn, r, r.serial+1, due
	from.layered, from.endpoint, r.origin = layered, r.conn.endpoint.Load(), from
}

func (r *Runner) enter() *requestContext {
	if r.contexts.Spent() {
		r.newContexts(r.origin.due, r.origin.layered)
	}
	r.serial++
	return (*requestContext)(r.contexts.Take())
}

// leave follows a handler with what it returned, and gives its reply if it deferred one.
func (r *Runner) leave(reply []byte, err error) *Reply {
	r.mu.Lock()
	r.left.Store(r.serial)
	deferred, observe := r.deferred, r.observe
	r.deferred, r.observe = nil, nil
	if r.mu.Unlock(); deferred == nil && observe != nil {
		observe(reply, err)
	}
	return deferred
}

func (r *Runner) runHook() {
	returned := false
	defer func() {
		if r.leave(nil, nil); !returned {
			r.job.Verdict = fault.NewPanicError(recover())
			r.conn.report(r.job.Verdict, true)
		}
	}()
	switch r.job.Kind {
	case handoff.OpenHook:
		r.job.Verdict = r.protocol.OnOpen(r.enter(), r.conn)
		if errors.Is(r.job.Verdict, fault.ErrClose) { // here, since the Unwrap of a nil pointer may panic
			r.job.Verdict = fault.ErrClose
		}
	case handoff.DrainHook:
		r.protocol.OnDrain(r.enter(), r.conn)
	default:
		r.runOnClose(r.job.Err)
	}
	returned = true
}

// runRequests ends the job at a panic. The session then hands out the requests after it again.
func (r *Runner) runRequests() {
	job, returned := r.job, false
	defer func() {
		if !returned {
			err := fault.NewPanicError(recover())
			defer job.Next(true)
			if job.Verdict == nil { // else it was OnError that ended the goroutine
				r.settle(r.leave(nil, err), nil, err)
			}
		}
	}()
	for {
		request := job.Requests[job.Finished]
		if r.tag = request.Tag; job.Err != nil {
			r.settle(nil, nil, job.Err)
		} else if r.handle(job.Payload(request)) {
			continue
		}
		if !r.next() {
			break
		}
	}
	returned = true
}

// next moves the job on, unless the session should see to something first, such as a peer that lags on pushes.
func (r *Runner) next() bool {
	c := r.conn
	news := c.news.Load()
	if !r.job.Next(news&halted != 0 || r.detached.Load() || news != 0 && c.backlog.Bytes() >= c.lagLimit()) {
		return false
	}
	if news != 0 {
		c.news.And(^pushedTo)
		c.Post(r.job.AdmitPushes())
	}
	return true
}

// handle runs the handler, and reports whether it has also moved the job on to the next request.
func (r *Runner) handle(payload []byte) bool {
	job, reply := r.job, r.small[:0]
	if max(len(payload), r.lastReply) > SmallReply {
		reply = r.largeReply(len(payload))
	}
	reply, err := r.protocol.Handler(r.enter(), r.conn, payload, reply)
	length, unsent := job.Length, reply != nil
	if r.lastReply = len(reply); err == nil && !job.Touched() {
		if unsent {
			err, unsent = job.Send(r.protocol.Codec, reply, r.tag), false
		}
		if err == nil && r.conn.news.Load() == 0 && job.TryNext() {
			return true
		}
	}
	deferred := r.leave(reply, err)
	if deferred != nil {
		job.Length = length // a goroutine of the handler's may have deferred just now
	} else if unsent && err == nil {
		err = r.send(reply)
	}
	if err != nil {
		r.settle(deferred, reply, err)
	}
	return false
}

// largeReply is never replaced by what a handler returns, which may be memory of the handler's own.
// It follows the request's size only where replies have been large, or each running upload would hold twice as much.
func (r *Runner) largeReply(requestSize int) []byte {
	size := min(r.lastReply, largestGuess)
	if r.job.Expected.Size() > SmallReply {
		size = max(size, requestSize)
	}
	if size <= SmallReply {
		return r.small[:0]
	}
	if r.large.Cap() < size {
		r.large.Release()
		r.large = buffer.Get(size)
	}
	return r.large.B
}

// settle deals with a request that has ended with an error.
func (r *Runner) settle(deferred *Reply, reply []byte, err error) {
	job := r.job
	result := outcome{verdict: &job.Verdict, send: r.send}
	switch {
	case deferred == nil:
		result.answer = r.answer
	case errors.Is(err, fault.ErrClose):
		reply = nil
	case deferred.Done(nil, err):
		return
	}
	result.deliver(r.conn, reply, err)
}

func (r *Runner) send(reply []byte) error {
	return r.job.Send(r.protocol.Codec, reply, r.tag)
}

func (r *Runner) answer(failure error) (stayOpen bool) {
	// What the codec refuses is the peer's fault, and no reason for a warning.
	ours := r.job.Kind == handoff.Requests || r.job.Repeat
	defer func() { r.conn.report(failure, ours && !stayOpen) }()
	if r.protocol.OnError == nil {
		return false
	}
	request := r.job.Payload(r.job.Requests[r.job.Finished])
	reply, stayOpen := r.protocol.OnError(r.conn, failure, request, r.small[:0])
	if reply != nil {
		if err := r.send(reply); err != nil {
			r.conn.report(err, true)
			return false
		}
	}
	return stayOpen && (!r.changing || r.protocol.Datagrams) // the peer would not know which protocol is spoken
}

// detach is called for a running handler, by any goroutine, under the request's lock.
func (r *Runner) detach() {
	if !r.detached.Swap(true) {
		r.OnDetach()
	}
}
