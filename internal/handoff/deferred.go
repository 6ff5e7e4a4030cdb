package handoff

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

var errReplyDone = errors.New("hsha: the reply is already done")

// ChunkOverhead is charged for each chunk of output beside its buffer: the job or other record that holds it.
const ChunkOverhead = 256

// A Deadline is the state of a deadline that a handler has set for its own reads or writes.
type Deadline uint8

// The states of a deadline.
const (
	NoDeadline Deadline = iota
	DeadlineSet
	DeadlinePassed
)

// A Deferred is a reply that comes after its handler has moved on. Its methods in this file are for the goroutines
// that produce the reply. Those that take post call it with the events that the session must get.
// It is never reused, so it is kept small.
type Deferred struct {
	// Observer, if set, is to be told of a failure.
	Observer func(reply []byte, err error)
	// Tag is that of the request's frame.
	Tag codec.Tag
	// Record is the session's own, and finds what it knows of the reply.
	Record int32

	mu      sync.Mutex
	done    bool
	dropped bool    // nothing more will be sent
	stream  *stream // nil unless it has written

	due  atomic.Int64
	body atomic.Pointer[Body] // nil if the request has none
}

// A stream is the state of a deferred reply that is written in parts. The Deferred's lock guards it.
type stream struct {
	changed     sync.Cond
	first, last *buffer.Buffer // written, and not yet taken by the session
	lastSize    int
	unsent      int
	limit       Deadline
	posted      bool // an event is on its way
	leading     bool // the earlier replies are all out
	parked      bool // the handler is waiting for that
	midFrame    bool // what has been written ends inside one of its frames
	begun       bool // something has been written
	bulk        bool // the budget has been charged for the kernel's queue
	torn        bool // the output may end inside a frame, so no error reply can follow
}

// A Part is something to add to a streamed reply.
type Part struct {
	Data []byte
	// Framed says that Data is whole frames.
	Framed bool
	// FromHandler says that the request's handler has not returned.
	FromHandler bool
}

func (d *Deferred) withStream() *stream {
	if d.stream == nil {
		d.stream = new(stream)
		d.stream.changed.L = &d.mu
	}
	return d.stream
}

// Write streams a part. It blocks while window bytes are unsent, and while memory is tight until it is this reply's
// turn. Before it first blocks it calls waits. It fails if no more will be sent. Calls must not overlap.
func (d *Deferred) Write(part Part, window int, budget *memory.Budget, post func(Event), waits func()) (int, error) {
	const largestChunk, leastWindow = 128 << 10, 4 << 10
	d.mu.Lock()
	defer d.mu.Unlock()
	s, written, warned := d.withStream(), 0, false
	tell := func() {
		if !s.posted {
			s.posted = true
			post(Event{Kind: ReplyMoved, Reply: d})
		}
	}
	for written < len(part.Data) {
		share := budget.Share()
		room := min(window, max(share, leastWindow))
		mustWait := s.unsent >= room || share != memory.Unlimited && !s.leading
		switch {
		case d.done:
			return written, errReplyDone
		case d.dropped:
			return written, net.ErrClosed
		case s.limit == DeadlinePassed:
			s.torn = s.torn || written > 0
			return written, os.ErrDeadlineExceeded
		case len(part.Data) >= leastWindow && !s.bulk && (part.FromHandler || !mustWait):
			// Charging the kernel's queue any later would not hold back a burst of downloads. Other writers than
			// the handler may be many to one socket, so they pay when their turn comes.
			s.bulk = true
			budget.AddReplies(memory.KernelCost)
			tell()
			continue
		case mustWait:
			if !warned {
				d.mu.Unlock()
				waits()
				d.mu.Lock()
				warned = true
				continue
			}
			if s.parked = part.FromHandler && !s.leading; !s.leading {
				tell() // the session must know of the reply to give it its turn
			}
			s.changed.Wait()
			s.parked = false
			continue
		}
		size := min(len(part.Data)-written, largestChunk, room)
		s.append(part.Data[written:][:size], room, budget)
		written, s.torn = written+size, s.torn || !part.Framed
		s.begun, s.midFrame = true, written < len(part.Data)
		tell()
	}
	return written, nil
}

// append fills the last chunk if the session has not taken it, so that small writes travel together.
func (s *stream) append(data []byte, room int, budget *memory.Budget) {
	const largestGathering = 32 << 10
	if s.last == nil || s.last.Cap()-len(s.last.B) < len(data) {
		size := len(data)
		if s.last != nil {
			size = max(size, min(2*s.lastSize, largestGathering, room))
		}
		// Many writers can outrun the reactor's accounting, so each charges the budget itself, and does so first:
		// the allocation may wait for the collector.
		budget.AddReplies(size)
		chunk := buffer.Get(size)
		budget.AddReplies(chunk.Cap() - size)
		if s.last == nil {
			s.first = chunk
		} else {
			s.last.Next = chunk
		}
		s.last, s.lastSize = chunk, size
		s.unsent += chunk.Cap() + ChunkOverhead
	}
	s.last.B = append(s.last.B, data...)
}

// Read streams the request's body.
func (d *Deferred) Read(p []byte, post func(Event)) (int, error) {
	b := d.body.Load()
	if b == nil {
		return 0, io.EOF
	}
	return b.read(p, func() { post(Event{Kind: ReplyMoved, Reply: d}) })
}

// HasBody reports whether Read may block.
func (d *Deferred) HasBody() bool { return d.body.Load() != nil }

// LimitWrites sets the state of the deadline for Write.
func (d *Deferred) LimitWrites(limit Deadline) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.withStream().limit = limit
	d.stream.changed.Broadcast()
}

// LimitReads sets the state of the deadline for Read.
func (d *Deferred) LimitReads(limit Deadline, post func(Event)) {
	if b := d.body.Load(); b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.limit = limit
		b.changed.Broadcast()
		post(Event{Kind: ReplyMoved, Reply: d})
	}
}

// Claim ends the writing. It reports whether the caller is the first, who must post ReplyDone or ReplyFailed, and
// whether an error reply could still be sent.
func (d *Deferred) Claim() (first, answerable bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	first, answerable, d.done = !d.done, !d.dropped, true
	if s := d.stream; s != nil {
		s.changed.Broadcast()
		answerable = answerable && !s.torn && !s.midFrame
	}
	return first, answerable
}

// Claimed reports whether Claim has been called.
func (d *Deferred) Claimed() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.done
}

// Due is when the request times out.
func (d *Deferred) Due() mono.Time { return mono.Time(d.due.Load()) }

// Renew moves that.
func (d *Deferred) Renew(due mono.Time) { d.due.Store(int64(due)) }

// Hijack adds all input behind the request to its body. It reports false if the reply is done or hijacked already.
func (d *Deferred) Hijack(post func(Event)) bool {
	if d.body.CompareAndSwap(nil, NewBody()); d.Claimed() || !d.body.Load().prolong() {
		return false
	}
	d.mu.Lock()
	d.withStream().torn = true // an error reply would be in a protocol that the peer no longer speaks
	d.mu.Unlock()
	post(Event{Kind: Hijacked, Reply: d})
	return true
}
