package handoff

import (
	"sync/atomic"

	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/internal/memory"
)

// PushOverhead is charged per receiver of a push, for its place in line.
const PushOverhead = 32

// Flow says what a connection's pushes are waiting for.
type Flow uint32

// The flows.
const (
	// Flowing pushes wait for a peer that makes progress, if for anything.
	Flowing Flow = iota
	// Held pushes wait behind an unfinished reply.
	Held
	// Overdue pushes have been Held for so long that broadcasts wait for them no more.
	Overdue
	// Stalled pushes wait for a peer that makes none.
	Stalled
	// Ended says that the connection takes no more pushes.
	Ended
)

// A Backlog counts the pushed bytes that one peer has not been sent, those still on their way to its session
// included. Any goroutine may use it.
type Backlog struct {
	bytes   atomic.Int64
	waiters atomic.Pointer[backlogWait]
	flow    atomic.Uint32
}

type backlogWait struct {
	changed chan struct{}
	below   int64
}

// Bytes is the backlog now.
func (b *Backlog) Bytes() int { return int(b.bytes.Load()) }

// Flow is what the backlog waits for now.
func (b *Backlog) Flow() Flow { return Flow(b.flow.Load()) }

// Held reports whether the pushes wait behind an unfinished reply.
func (f Flow) Held() bool { return f == Held || f == Overdue }

// Awaited reports whether somebody may be waiting for Changed.
func (b *Backlog) Awaited() bool { return b.waiters.Load() != nil }

// Add counts one more holder of a framed message, which the caller then posts as a Pushed event.
// The first holder is the caller, who has charged the message to the budget and ends with [Unshare].
func (b *Backlog) Add(message *buffer.Buffer) {
	b.bytes.Add(int64(len(message.B) + PushOverhead))
	message.Holders.Add(1)
}

// Release undoes Add.
func (b *Backlog) Release(message *buffer.Buffer, budget *memory.Budget) {
	left := b.bytes.Add(-int64(len(message.B) + PushOverhead))
	if w := b.waiters.Load(); w != nil && left < w.below {
		b.wake()
	}
	Unshare(message, budget)
}

// Unshare ends one holder's use of a message.
func Unshare(message *buffer.Buffer, budget *memory.Budget) {
	if message.Holders.Add(-1) == 0 {
		budget.AddReplies(-message.Cap())
		message.Release()
	}
}

// Changed returns a channel that is closed when the flow changes, or the backlog has fallen to half of limit.
// The caller must look at both again before it waits.
func (b *Backlog) Changed(limit int) <-chan struct{} {
	for {
		if w := b.waiters.Load(); w != nil {
			return w.changed
		}
		b.waiters.CompareAndSwap(nil, &backlogWait{changed: make(chan struct{}), below: int64(max(limit/2, 1))})
	}
}

func (b *Backlog) wake() {
	if w := b.waiters.Swap(nil); w != nil {
		close(w.changed)
	}
}

// Change sets the flow, and reports whether that was a change. Ended is final.
func (b *Backlog) Change(to Flow) bool {
	for from := b.Flow(); from != to && from != Ended; from = b.Flow() {
		if b.flow.CompareAndSwap(uint32(from), uint32(to)) {
			b.wake()
			return true
		}
	}
	return false
}

// Report is the session's view. Pushes that a sender has found held for too long stay Overdue until they move.
func (b *Backlog) Report(held, stalled bool) {
	switch {
	case stalled:
		b.Change(Stalled)
	case !held:
		b.Change(Flowing)
	case b.Flow() != Overdue:
		b.Change(Held)
	}
}
