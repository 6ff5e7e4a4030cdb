package session

import (
	"math/bits"
	"slices"
	"sync"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/buffer"
)

const (
	maxBatchBits = 12
	maxBatch     = 1 << maxBatchBits
	// requestSize and batchOverhead are charged beside the payload, so that empty requests are not free.
	requestSize   = 16
	batchOverhead = 256
	smallData     = 112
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

	// A lone, small request needs no other memory.
	oneRequest [1]Request
	smallData  [smallData]byte
}

// batchPools[i] holds batches with room for 1<<i requests.
var batchPools [maxBatchBits + 1]sync.Pool

func poolFor(requests int) int { return bits.Len(uint(requests - 1)) }

func emptyBatch(room int) *batch {
	class := poolFor(room)
	if b, ok := batchPools[class].Get().(*batch); ok {
		return b
	}
	return &batch{requests: make([]Request, 0, 1<<class)}
}

func (s *Session) newBatch(kind Kind, requests []Request) (b *batch) {
	if len(requests) == 1 {
		b = s.env.smallBatches.get()
		b.requests = b.oneRequest[:0]
	} else {
		b = emptyBatch(len(requests))
	}
	b.kind, b.requests = kind, append(b.requests, requests...)
	return b
}

func (s *Session) queueGathered(now Time) {
	if len(s.env.scan.gathered) > 0 {
		s.queueGatheredWith(nil, now)
	}
}

// queueGatheredWith makes the scan's requests wait for a job. If there is a body, there is just one.
func (s *Session) queueGatheredWith(body *Body, now Time) {
	sc := &s.env.scan
	requests := sc.gathered
	sc.gathered = requests[:0]
	data := sc.data[sc.from:][:requests[len(requests)-1].end]
	if body == nil && s.joinLast(requests, data) {
		return
	}
	b := s.newBatch(Requests, requests)
	switch b.body = body; {
	case len(data) <= smallData:
		b.data = append(b.smallData[:0], data...)
	case len(data) >= largeFrame && sc.kept:
		sc.kept = false
		b.buffer, b.data = s.takeKept(), data
	default:
		b.buffer = buffer.Copy(data)
		b.data = b.buffer.B
	}
	s.queue(b, now)
}

// joinLast adds requests to the last waiting batch, so that a backlog of small reads becomes one job.
func (s *Session) joinLast(requests []Request, data []byte) bool {
	waiting := &s.work.waiting
	if waiting.Len() == 0 || s.env.ExactArrival {
		return false
	}
	last := waiting.At(waiting.Len() - 1)
	count := len(last.requests) + len(requests)
	if last.kind != Requests || last.body != nil || len(last.data)+len(data) >= largeFrame || count > maxBatch {
		return false
	}
	if count > cap(last.requests) {
		last = s.enlargeLast(count)
	}
	if last.buffer == nil {
		last.buffer = buffer.Copy(last.data)
	}
	for _, request := range requests {
		request.start += uint32(len(last.data))
		request.end += uint32(len(last.data))
		last.requests = append(last.requests, request)
	}
	last.buffer = buffer.Append(last.buffer, data)
	last.data = last.buffer.B
	s.recharge(last)
	return true
}

// enlargeLast moves the last waiting batch into one with room for more requests.
func (s *Session) enlargeLast(room int) *batch {
	waiting := &s.work.waiting
	old, b := waiting.At(waiting.Len()-1), emptyBatch(room)
	requests := append(b.requests, old.requests...)
	*b = *old
	if b.requests = requests; b.buffer == nil {
		b.data = b.smallData[:len(b.data)]
	}
	waiting.Set(waiting.Len()-1, b)
	s.recycleBatch(old)
	return b
}

func (s *Session) queueFailure(err error, tag codec.Tag, now Time) {
	b := s.newBatch(Failure, []Request{{Tag: tag}})
	b.err = err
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
	s.recycleBatch(b)
}

func (s *Session) recycleBatch(b *batch) {
	if *b = (batch{requests: b.requests[:0]}); cap(b.requests) == 1 {
		s.env.smallBatches.put(b)
	} else {
		batchPools[poolFor(cap(b.requests))].Put(b)
	}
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
