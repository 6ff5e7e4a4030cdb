package session

import (
	"net"
	"sync"

	"github.com/hsha-go/hsha/internal/buffer"
)

// deferredOverhead is charged beside the request's size, which stands for whatever the handler has kept of it.
const deferredOverhead = 256

// A Deferred is a reply that comes after its handler has moved on. Its exported methods are for the goroutines that
// produce the reply; each chunk and the end then reach the session as events.
type Deferred struct {
	// Body is the request's streamed body, or nil.
	Body *Body
	// Verdict is set before ReplyDone to close the connection after this reply: ErrClose or the cause.
	Verdict error

	mu      sync.Mutex
	changed sync.Cond
	unsent  int
	blocked bool // in AwaitRoom
	leading bool // the earlier replies are all out
	err     error

	// The session's own.
	reply   reply
	charge  int
	adopted bool
}

func (d *Deferred) init(body *Body, requestSize int) {
	d.Body, d.charge = body, deferredOverhead+requestSize
	d.changed.L = &d.mu
	d.reply.deferred = d
}

// AwaitRoom blocks until less than window bytes of the reply are unsent and, if inTurn, until the earlier
// replies are out. It fails if no more will be sent.
func (d *Deferred) AwaitRoom(window int, inTurn bool) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.err == nil && (d.unsent >= window || inTurn && !d.leading) {
		d.blocked = true
		d.changed.Wait()
		d.blocked = false
	}
	return d.err
}

// AwaitsPeer reports whether the writer is blocked by nothing but the peer's pace.
func (d *Deferred) AwaitsPeer() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.blocked && d.leading
}

// Failed reports whether no more of the reply will be sent.
func (d *Deferred) Failed() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.err != nil
}

// lead may read the flag unlocked because only the session writes it.
func (d *Deferred) lead() {
	if d.leading {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.leading = true
	d.changed.Broadcast()
}

// NewChunk copies data for a ReplyWritten event, which must follow. Many writers can outrun the reactor's accounting,
// so it charges the budget itself, and does so first: the allocation may wait for the collector.
func (d *Deferred) NewChunk(data []byte, budget *Budget) *buffer.Buffer {
	budget.AddOutput(len(data))
	chunk := buffer.Copy(data)
	budget.AddOutput(chunk.Cap() - len(data))
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unsent += chunk.Cap() + replyOverhead
	return chunk
}

func (d *Deferred) credit(chunk *buffer.Buffer) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unsent -= chunk.Cap() + replyOverhead
	d.changed.Broadcast()
}

// Fail makes AwaitRoom return err from now on, unless it fails already. Either side may call it.
func (d *Deferred) Fail(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err == nil {
		d.err = err
		d.changed.Broadcast()
	}
}

// adoptDeferred places d ahead of the rest of its job's output.
func (s *Session) adoptDeferred(d *Deferred, job *reply) {
	d.adopted = true
	if d.Body != nil {
		d.Body.claimed = true
	}
	s.work.deferred++
	s.holdRequests(d.charge)
	if job.listed {
		s.work.replies.insert(&d.reply, job)
	} else {
		d.Fail(net.ErrClosed)
	}
}

// locate finds the place of a deferred reply whose job is still out.
func (s *Session) locate(d *Deferred) {
	for _, job := range s.work.running {
		if !d.adopted {
			s.collect(job, 0)
		}
	}
}

func (s *Session) streamed(d *Deferred, chunk *buffer.Buffer) {
	s.env.Account.add(-chunk.Cap(), -chunk.Cap())
	s.addDeferredOutput(d, chunk)
}

func (s *Session) addDeferredOutput(d *Deferred, chunk *buffer.Buffer) {
	s.locate(d)
	if chunk == nil {
		return
	}
	if d.reply.listed {
		s.addOutput(&d.reply, chunk)
	} else {
		chunk.Release()
	}
}

func (s *Session) finishDeferred(d *Deferred, chunk *buffer.Buffer, now Time) {
	// Like a push, a finished reply cannot be paused at its source.
	if s.work.outputBytes > s.env.MaxPending && s.env.Account.Budget.Exhausted() {
		s.Abort(ErrMemoryLimit)
	}
	s.addDeferredOutput(d, chunk)
	s.active = now
	s.work.deferred--
	s.holdRequests(-d.charge)
	if d.Body != nil {
		s.abandonBody(d.Body)
	}
	if d.Verdict != nil && d.reply.listed {
		s.closeAfter(&d.reply, d.Verdict)
	}
	s.finish(&d.reply)
}
