package workers

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/session"
)

const (
	smallReply = 4 << 10
	// largestGuess keeps a guess at a reply's size among the buffers that are pooled.
	largestGuess = 1 << 20
)

// A runner carries one goroutine through jobs.
type runner struct {
	pool *Pool
	// vacated says that the goroutine gave up its place in the pool, to stream.
	vacated bool

	conn    Conn
	service *Service
	job     *session.Job
	shared  *requestContext
	ctx     context.Context // shared, as lent to this job
	loan    *atomic.Pointer[runner]
	reply   *Reply // of the current request, if it deferred
	refusal error  // answers every request of the job

	took  time.Duration // of the latest job
	ended session.Time

	small     [smallReply]byte
	large     *buffer.Buffer
	lastReply int // its size, as a guess at the next one's
}

// run does a job and posts its completion, even if the user's code ends the goroutine.
func (r *runner) run(job *session.Job) {
	r.job, r.conn = job, job.Owner.(Conn)
	r.service = r.conn.Service()
	defer r.complete()
	now := r.service.now()
	run, announce := job.Begin(now)
	if !run {
		return
	}
	if announce {
		r.conn.Post(session.Event{Kind: session.Nudge})
	}
	switch {
	case job.Kind == session.Failure:
		r.refusal = job.Err
	case r.service.overdue(job, now):
		r.refusal = session.ErrBusy
	default:
		r.shared = currentContext(r.conn, now)
		r.ctx, r.loan = r.shared.lend(r)
	}
	if len(job.Requests) == 0 {
		r.runHook()
	} else {
		r.runRequests()
	}
}

func (r *runner) complete() {
	if r.loan != nil {
		r.loan.Store(nil)
		r.shared, r.ctx, r.loan = nil, nil, nil
	}
	if link := r.conn.Link(); link.halted.Load() {
		link.halted.Store(false)
	}
	r.large.Release()
	job, conn := r.job, r.conn
	job.Ended, job.Err = r.service.now(), r.refusal
	r.job, r.conn, r.large, r.refusal = nil, nil, nil, nil
	r.took, r.ended = job.Ended-job.Started, job.Ended
	conn.Post(session.Event{Kind: session.JobDone, Job: job})
}

func (r *runner) runHook() {
	returned := false
	defer func() {
		if !returned {
			r.job.Verdict = session.NewPanicError(recover())
			r.service.OnFailure(r.conn, r.job.Verdict)
		}
	}()
	switch r.job.Kind {
	case session.OpenHook:
		r.job.Verdict = r.service.OnOpen(r.ctx, r.conn)
	case session.DrainHook:
		r.service.OnDrain(r.ctx, r.conn)
	default:
		r.service.OnClose(r.conn, r.job.Err)
	}
	returned = true
}

// runRequests ends the job at a panic. The session then hands out the requests after it again.
func (r *runner) runRequests() {
	job, link, returned := r.job, r.conn.Link(), false
	defer func() {
		if !returned {
			err := session.NewPanicError(recover())
			defer job.Next(true)
			r.settle(job.Requests[job.Finished], nil, err)
		}
	}()
	for more := true; more; more = job.Next(r.vacated || link.halted.Load()) {
		request := job.Requests[job.Finished]
		if r.refusal != nil {
			r.settle(request, nil, r.refusal)
			continue
		}
		payload, reply := job.Payload(request), r.small[:0]
		if size := max(len(payload), min(r.lastReply, largestGuess)); size > smallReply {
			reply = r.largeReply(size)
		}
		reply, err := r.service.Handler(r.ctx, r.conn, payload, reply)
		if r.lastReply = len(reply); reply != nil && err == nil && r.reply == nil {
			reply, err = nil, job.Send(r.service.Codec, reply, request.Tag)
		}
		if err != nil || r.reply != nil {
			r.settle(request, reply, err)
		}
	}
	returned = true
}

// largeReply is never replaced by what a handler returns, which may be memory of the handler's own.
func (r *runner) largeReply(size int) []byte {
	if r.large.Cap() < size {
		r.large.Release()
		r.large = buffer.Get(size)
	}
	return r.large.B
}

// settle deals with every outcome but a plain reply.
func (r *runner) settle(request session.Request, reply []byte, err error) {
	if r.reply != nil {
		r.leaveDeferred(err)
		return
	}
	result := outcome{conn: r.conn, request: r.job.Payload(request), scratch: r.small[:0]}
	result.deliver(reply, err, &r.job.Verdict, func(reply []byte) error {
		return r.job.Send(r.service.Codec, reply, request.Tag)
	})
}

func (r *runner) leaveDeferred(err error) {
	reply := r.reply
	r.reply = nil
	r.vacated = !reply.seated.CompareAndSwap(true, false)
	if errors.Is(err, session.ErrClose) {
		r.job.Verdict = err
	} else if err != nil && !reply.finish(nil, err) {
		result := outcome{conn: r.conn, begun: true}
		result.deliver(nil, err, &r.job.Verdict, nil)
	}
}
