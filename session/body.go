package session

import (
	"cmp"
	"net"
	"sync"

	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/internal/fifo"
)

// A Body is the part of a request that arrives while its handler reads it. Read is for the handler's side.
type Body struct {
	mu      sync.Mutex
	changed sync.Cond
	parts   fifo.Queue[*buffer.Buffer]
	at      int   // in the first part
	freed   int   // memory that the reader has released and the session has not refunded
	err     error // what follows the parts
	dropped bool  // nobody will read on

	// The session's own.
	charged int
	awaited bool // the peer is expected to send it now, so the read timeout applies
	claimed bool // a deferred reply has it, so it outlives its batch
}

func newBody() *Body {
	b := new(Body)
	b.changed.L = &b.mu
	return b
}

// Read blocks until it has bytes or an error. It calls post, which must post a BodyRead event,
// when it has freed memory and before it waits.
func (b *Body) Read(p []byte, post func()) (n int, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.parts.Len() == 0 && b.err == nil {
		post()
	}
	for b.parts.Len() == 0 && b.err == nil {
		b.changed.Wait()
	}
	if b.parts.Len() == 0 {
		return 0, b.err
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
		post()
	}
	return n, nil
}

// add returns the memory that it took.
func (b *Body) add(data []byte) (charge int) {
	const smallestPart = 1 << 10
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
		last = buffer.Get(max(len(data), smallestPart))
		b.parts.Push(last)
		charge = last.Cap()
	}
	last.B = append(last.B, data...)
	b.charged += charge
	b.changed.Broadcast()
	return charge
}

// end makes the reader get err after the bytes that have arrived.
func (b *Body) end(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.err = cmp.Or(b.err, err, net.ErrClosed)
	b.changed.Broadcast()
}

func (s *Session) bodyRead(b *Body, now Time) {
	b.mu.Lock()
	freed := b.freed
	b.freed = 0
	b.mu.Unlock()
	if freed > 0 {
		b.charged -= freed
		s.holdRequests(-freed)
	}
	b.awaited = true
	if s.work != nil && s.work.body == b && b.charged == 0 {
		s.awaitFrame(now)
	}
}

// abandonBody discards what has arrived of a body and what still will.
func (s *Session) abandonBody(b *Body) {
	s.holdRequests(-b.charged)
	b.abandon()
	if b == s.work.body {
		s.afterDecoding(false, s.active)
	}
}

func (b *Body) inUse() bool { return b.claimed && !b.dropped }

func (b *Body) abandon() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.parts.Len() > 0 || b.err == nil {
		b.err = net.ErrClosed
	}
	for b.parts.Len() > 0 {
		b.parts.Pop().Release()
	}
	b.dropped, b.awaited, b.charged, b.freed = true, true, 0, 0
	b.changed.Broadcast()
}
