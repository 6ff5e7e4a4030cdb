package session

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/fifo"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

const (
	// deferredOverhead is charged for each deferred request, whose batch is kept too.
	deferredOverhead = 256
	// leastGuess is as far as borrowing lowers the size expected of replies that have not been measured. It is also
	// all that the budget is charged for one, since most are small and some wait for hours.
	leastGuess = 4 << 10
	// widenAfter is how long a full window waits for a reply before it doubles: the replies may be waiting for later
	// requests, as in a commit of a fixed size. They may also just be slow, so the wait doubles too.
	widenAfter = 500 * time.Millisecond
)

var errForgotten = fmt.Errorf("the peer has left, and Done was not called in time: %w", context.DeadlineExceeded)

// deferrals is a session's deferred requests. They are let in by a window: each but the first is counted as the size
// that their replies have had, since Done cannot be made to wait. Until one has been measured the window is two, and
// what the budget lends.
type deferrals struct {
	open     []*deferral
	failed   fifo.Queue[failure] // open still, until a job answers them
	promised int                 // of the window
	charged  int                 // to the budget
	borrowed int
	widened  uint8     // times since the last reply
	parked   *deferral // whose handler waits for its turn to write
	// These are 0 when not set.
	widenDue, expiryDue mono.Time
}

// A deferral is a session's record of one deferred request. It is recycled once its place is spent.
type deferral struct {
	place
	batch *batch
	index int // in the batch
}

// A Deferred's Record is its position among the open ones, counted from 1, or one of these.
const unadopted, retired = 0, -1

type failure struct {
	reply *deferral
	err   error
}

func promiseOf(size memory.Estimate) int { return cmp.Or(size.Size(), memory.UnknownReply) }

func (ds *deferrals) add(d *deferral) {
	ds.open = append(ds.open, d)
	d.deferred.Record = int32(len(ds.open))
}

func (ds *deferrals) remove(d *deferral) {
	last, record := len(ds.open)-1, d.deferred.Record
	ds.open[record-1], ds.open[last].deferred.Record = ds.open[last], record
	ds.open[last], ds.open, ds.widenDue, ds.widened, d.deferred.Record = nil, ds.open[:last], 0, 0, retired
	if ds.parked == d {
		ds.parked = nil
	}
}

// promise charges no more than fills the window: past that, nothing is let in either way.
func (ds *deferrals) promise(size memory.Estimate, env *Env) {
	counted := max(len(ds.open)-1, 0)
	ds.promised = min(counted*promiseOf(size), env.MaxPending)
	charge := ds.promised
	if !size.Measured() {
		charge = min(charge, counted*leastGuess)
	}
	env.Account.AddReplies(charge - ds.charged)
	ds.charged = charge
}

// borrow widens a window that is filling with requests of unknown reply size, and reports whether the budget lent any.
func (ds *deferrals) borrow(size *memory.Estimate, env *Env) bool {
	if size.Measured() || ds.promised < env.MaxPending/2 {
		return false
	}
	window, overdue := max(env.MaxPending/promiseOf(*size), 1), ds.widened > 1
	more := env.MaxPending/leastGuess - window
	if !overdue {
		more = min(more, 3*window)
	}
	if more = env.Account.Budget.Borrow(more, overdue); more > 0 {
		ds.borrowed, *size = ds.borrowed+more, memory.Guess(env.MaxPending/(window+more))
		ds.promise(*size, env)
	}
	return more > 0
}

// giveBack returns a part of the loan for each request that ends, and the rest with the last.
func (ds *deferrals) giveBack(size *memory.Estimate, env *Env) {
	count := min(ds.borrowed, 1)
	if len(ds.open) == 0 {
		if count = ds.borrowed; !size.Measured() {
			*size = 0
		}
	}
	ds.borrowed -= count
	env.Account.Budget.Return(count)
}

func (ds *deferrals) widen(size *memory.Estimate, env *Env) {
	ds.widenDue, ds.widened = 0, min(ds.widened+1, 16)
	if half := max(promiseOf(*size)/2, 1); size.Measured() {
		*size = memory.Estimate(half)
	} else if !ds.borrow(size, env) {
		*size = memory.Guess(half)
	}
	ds.promise(*size, env)
}

// handlerParked reports whether the running handler cannot go on before the earlier replies are out. A failure among
// those is then answered meanwhile, since waiting for the handler would be waiting for ever.
func (ds *deferrals) handlerParked() bool {
	return ds.parked != nil && !ds.parked.leads && !ds.parked.deferred.Shape().Dropped // a drop wakes it
}

// watchWindow is told when requests are held back.
func (ds *deferrals) watchWindow(outputBytes int, now mono.Time) {
	if ds.widenDue == 0 && ds.promised > max(outputBytes, len(ds.open)) {
		ds.widenDue = now + widenAfter<<ds.widened
	}
}

// watchExpiry is told when the peer has left.
func (ds *deferrals) watchExpiry(now mono.Time) {
	if len(ds.open) > 0 {
		ds.expiryDue = max(now, 1)
	}
}

func (ds *deferrals) deadline() mono.Time { return min(orNever(ds.widenDue), orNever(ds.expiryDue)) }

// adopt places a deferred reply ahead of the rest of its job's output.
func (s *Session) adopt(reply *handoff.Deferred, job *job, index int) {
	w, d := s.work, s.env.deferrals.get()
	d.deferred, d.record, d.batch, d.index = reply, d, job.batch, job.first+index
	s.env.countDeferred(1)
	job.deferred++
	d.batch.users++
	w.queue.charge(deferredOverhead)
	w.deferrals.add(d)
	w.deferrals.promise(s.history.deferredSize, s.env)
	w.deferrals.borrow(&s.history.deferredSize, s.env)
	if w.input.eof || w.output.discarding || s.phase == Closed {
		w.deferrals.watchExpiry(s.active)
	}
	if job.place.listed {
		w.output.insert(&d.place, &job.place)
	} else {
		d.deferred.Drop()
	}
}

// recordOf adopts a reply whose job is still out. It returns nil for one that the session has finished with.
func (s *Session) recordOf(d *handoff.Deferred) *deferral {
	for i := 0; d.Record == unadopted; i++ {
		s.collect(s.work.schedule.running[i], 0)
	}
	if d.Record == retired {
		return nil
	}
	return s.work.deferrals.open[d.Record-1]
}

// streamed takes in what a deferred reply has written and read.
func (s *Session) streamed(d *handoff.Deferred, now mono.Time) {
	record := s.recordOf(d)
	if record == nil {
		return // news of a Read that raced with Done
	}
	w := s.work
	chunks, shape := d.TakeWritten()
	if record.streams, record.bulk = shape.Streams, shape.Bulk; shape.Parked {
		w.deferrals.parked = record
	}
	for chunk := chunks; chunk != nil; chunk = chunk.Next {
		s.env.Account.AddReplies(-chunk.Cap())
	}
	if w.output.add(&record.place, chunks); s.env.Unordered {
		w.output.interleave(&record.place, !shape.Torn())
	}
	if body := d.Body(); body != nil {
		had := body.OwnDeadline
		if w.queue.charge(-body.CatchUp()); body == w.input.body {
			if had != body.OwnDeadline {
				w.reading.frameDue = 0
			}
			s.reviewInput(false, now)
		}
	}
}

func (s *Session) finishDeferred(event *handoff.Event, now mono.Time) {
	adopted := event.Reply.Record != unadopted
	w, d := s.work, s.recordOf(event.Reply)
	if !adopted || d.streams {
		s.streamed(event.Reply, now)
	}
	if s.active = now; event.Kind == handoff.ReplyFailed {
		w.deferrals.failed.Push(failure{d, event.Err})
		return
	}
	size := 0
	for chunk := event.Data; chunk != nil; chunk = chunk.Next {
		size += chunk.Cap()
	}
	s.history.deferredSize.Add(size)
	// Replies that grow all at once overshoot the window. Past the budget, this connection alone pays for that.
	if w.output.bytes-2*size > s.env.MaxPending && s.env.Account.Share() == 0 {
		s.Abort(fault.ErrMemoryLimit)
	}
	d.streams = false // its writer has gone
	if w.output.add(&d.place, event.Data); event.Err != nil && d.listed {
		s.closeAfter(&d.place, event.Err)
	}
	s.retire(d)
}

// retire ends the session's dealings with a deferred request, but for the output in its place.
func (s *Session) retire(d *deferral) {
	w := s.work
	w.deferrals.remove(d)
	w.deferrals.giveBack(&s.history.deferredSize, s.env)
	s.env.countDeferred(-1)
	w.deferrals.promise(s.history.deferredSize, s.env)
	w.queue.charge(-deferredOverhead)
	if body := d.deferred.Body(); body != nil {
		w.queue.charge(-body.Abandon())
	}
	if d.bulk {
		s.env.Account.AddReplies(-memory.KernelCost)
	}
	d.bulk = false
	w.queue.release(d.batch)
	w.output.finish(&d.place)
}

// tickDeferrals widens a window that has waited long enough, and fails the requests whose Done is overdue.
func (s *Session) tickDeferrals(now mono.Time) {
	ds := &s.work.deferrals
	if now >= orNever(ds.widenDue) {
		ds.widen(&s.history.deferredSize, s.env)
	}
	if now < orNever(ds.expiryDue) {
		return
	}
	ds.expiryDue = mono.Never
	for _, d := range slices.Clone(ds.open) {
		if due := d.deferred.Due(); now < due {
			next := max(min(due, mono.Later(now, s.env.RequestTimeout)), now+s.env.RequestTimeout/32)
			ds.expiryDue = min(ds.expiryDue, next)
		} else if first, answerable := d.deferred.Claim(); first {
			if s.streamed(d.deferred, now); !answerable {
				s.Abort(errForgotten)
			}
			ds.failed.Push(failure{d, errForgotten})
		}
	}
}
