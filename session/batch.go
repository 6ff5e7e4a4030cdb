package session

import (
	"slices"
	"sync"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/buffer"
)

const (
	maxBatch = 4096
	// requestSize and batchOverhead are charged beside the payload, so that empty requests are not free.
	requestSize   = 16
	batchOverhead = 128
)

// A Request locates one payload in its job.
type Request struct {
	start, end uint32
	// Tag goes to the codec with the reply.
	Tag       codec.Tag
	exclusive bool
}

// A batch is consecutive requests that share one buffer. Jobs borrow runs of them.
type batch struct {
	kind     Kind // Requests or Failure
	err      error
	requests []Request
	data     []byte
	buffer   *buffer.Buffer // holds data
	body     *Body
	arrived  Time
	next     int // the first request that no job has
	jobs     int // how many are out
	charged  int
}

var batchPool = sync.Pool{New: func() any { return new(batch) }}

func newBatch(kind Kind) *batch {
	b := batchPool.Get().(*batch)
	b.kind = kind
	return b
}

// queueGathered makes the scan's requests wait for a job.
func (s *Session) queueGathered(now Time) {
	sc := &s.env.scan
	b := sc.batch
	if b == nil {
		return
	}
	sc.batch = nil
	data := sc.data[sc.from:][:b.requests[len(b.requests)-1].end]
	switch {
	case s.joinLast(b, data):
		b.recycle()
		return
	case sc.kept && len(data) >= largeFrame:
		sc.kept = false
		b.buffer, b.data = s.takeKept(), data
	default:
		b.buffer = buffer.Copy(data)
		b.data = b.buffer.B
	}
	s.queue(b, now)
}

// joinLast adds b's requests to the last waiting batch, so that a backlog of small reads becomes one job.
func (s *Session) joinLast(b *batch, data []byte) bool {
	waiting := &s.work.waiting
	if waiting.Len() == 0 || s.env.ExactArrival || b.body != nil {
		return false
	}
	last := waiting.At(waiting.Len() - 1)
	size := len(last.data) + len(data)
	if last.kind != Requests || last.body != nil || size >= largeFrame || len(last.requests)+len(b.requests) > maxBatch {
		return false
	}
	for _, request := range b.requests {
		request.start += uint32(len(last.data))
		request.end += uint32(len(last.data))
		last.requests = append(last.requests, request)
	}
	last.buffer = buffer.Append(last.buffer, data)
	last.data = last.buffer.B
	s.recharge(last)
	return true
}

func (s *Session) queueFailure(err error, tag codec.Tag, now Time) {
	b := newBatch(Failure)
	b.err, b.requests = err, append(b.requests, Request{Tag: tag})
	s.queue(b, now)
}

func (s *Session) queue(b *batch, now Time) {
	b.arrived = now
	s.work.waiting.Push(b)
	s.recharge(b)
}

func (s *Session) recharge(b *batch) {
	size := batchOverhead + b.buffer.Cap() + cap(b.requests)*requestSize
	s.holdRequests(size - b.charged)
	b.charged = size
}

// releaseIfSpent frees a batch that no job has and none will get.
func (s *Session) releaseIfSpent(b *batch) {
	if b.jobs > 0 || b == s.work.front {
		return
	}
	if b.body != nil && !b.body.claimed {
		s.abandonBody(b.body)
	}
	s.holdRequests(-b.charged)
	b.buffer.Release()
	b.recycle()
}

func (b *batch) recycle() {
	const keptRequests = 128 // half the allowance
	requests := b.requests[:0]
	if cap(requests) > keptRequests {
		requests = nil
	}
	*b = batch{requests: requests}
	batchPool.Put(b)
}

// dropWaiting gives up the requests that no job has.
func (s *Session) dropWaiting() {
	w := s.work
	if b := w.front; b != nil {
		w.front = nil
		s.releaseIfSpent(b)
	}
	for w.waiting.Len() > 0 {
		s.releaseIfSpent(w.waiting.Pop())
	}
}

func anyExclusive(requests []Request) bool {
	return slices.ContainsFunc(requests, func(r Request) bool { return r.exclusive })
}
