package handoff

import (
	"cmp"
	"io"
	"net"
	"os"
	"sync"

	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/internal/fifo"
)

// A Body is the part of a request that arrives while its handler reads it, through a [Deferred].
// Its exported fields and methods are the session's.
type Body struct {
	mu      sync.Mutex
	changed sync.Cond
	parts   fifo.Queue[*buffer.Buffer]
	at      int      // in the first part
	freed   int      // memory that the reader has released and the session has not refunded
	err     error    // what follows the parts
	asked   bool     // the reader has waited for it
	limit   Deadline // the reader's own
	dropped bool     // nobody will read on
	endless bool     // it goes on past the request's end, with the rest of the input

	// Charged is the memory that the session has counted.
	Charged int
	// Awaited says that the peer is expected to send it now, and Paced that the read clock has begun to judge it.
	Awaited, Paced bool
	// OwnDeadline says that the reader's deadline stands in for the read timeout.
	OwnDeadline bool
}

// NewBody returns one of which nothing has arrived.
func NewBody() *Body {
	b := new(Body)
	b.changed.L = &b.mu
	return b
}

// read is for the handler's side, and blocks until it has bytes or an error. It calls moved when it has freed memory
// and before it waits.
func (b *Body) read(p []byte, moved func()) (n int, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.asked = true; b.parts.Len() == 0 && b.err == nil {
		moved()
	}
	for b.parts.Len() == 0 && b.err == nil && b.limit != DeadlinePassed {
		b.changed.Wait()
	}
	if b.parts.Len() == 0 {
		return 0, cmp.Or(b.err, os.ErrDeadlineExceeded)
	}
	freedBefore := b.freed
	for n < len(p) && b.parts.Len() > 0 {
		part := b.parts.At(0)
		copied := copy(p[n:], part.B[b.at:])
		n += copied
		if b.at += copied; b.at == len(part.B) {
			b.freed += part.Cap()
			b.parts.Pop().Release()
			b.at = 0
		}
	}
	if b.freed > freedBefore {
		moved()
	}
	return n, nil
}

// Add returns the memory that it took.
func (b *Body) Add(data []byte) (charge int) {
	// The first part fits its bytes, since a crowd may stall after one. The next ones gather a trickle.
	const gathering = 1 << 10
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.dropped || len(data) == 0 {
		return 0
	}
	var last *buffer.Buffer
	if b.parts.Len() > 0 {
		last = b.parts.At(b.parts.Len() - 1)
	}
	if last == nil || last.Cap()-len(last.B) < len(data) {
		last = buffer.Get(max(len(data), min(b.parts.Len(), 1)*gathering))
		b.parts.Push(last)
		charge = last.Cap()
	}
	last.B = append(last.B, data...)
	b.Charged += charge
	b.changed.Broadcast()
	return charge
}

// End makes the reader get err after the bytes that have arrived.
func (b *Body) End(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.err = cmp.Or(b.err, err, net.ErrClosed)
	b.changed.Broadcast()
}

// Complete takes in the request's end.
func (b *Body) Complete() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err == nil && !b.endless {
		b.err = io.EOF
		b.changed.Broadcast()
	}
}

// prolong makes the body endless, even if it was complete, and reports false if it was endless already.
func (b *Body) prolong() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.endless {
		return false
	}
	if b.endless = true; b.err == io.EOF { //nolint:errorlint // Complete sets it bare.
		b.err = nil
	}
	return true
}

// CatchUp takes in what the reader has done, and returns the memory that this freed.
func (b *Body) CatchUp() (refund int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	refund, b.freed = b.freed, 0
	b.Charged -= refund
	b.Awaited, b.OwnDeadline = b.Awaited || b.asked, b.limit != NoDeadline && !b.dropped
	return refund
}

// Abandon discards what has arrived and what still will, and returns the memory that this freed.
func (b *Body) Abandon() (refund int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.parts.Len() > 0 || b.err == nil {
		b.err = net.ErrClosed
	}
	for b.parts.Len() > 0 {
		b.parts.Pop().Release()
	}
	refund = b.Charged
	b.dropped, b.Awaited, b.OwnDeadline, b.Charged, b.freed = true, true, false, 0, 0
	b.changed.Broadcast()
	return refund
}

// Abandoned reports whether Abandon has been called.
func (b *Body) Abandoned() bool { return b.dropped }

// Held is the memory of the parts that the reader has yet to take, against which a simulation checks the budget.
func (b *Body) Held() (bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range b.parts.Len() {
		bytes += b.parts.At(i).Cap()
	}
	return bytes
}
