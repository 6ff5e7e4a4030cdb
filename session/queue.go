package session

import (
	"math/bits"
	"slices"
	"sync"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/internal/fifo"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/mono"
)

const (
	maxBatchBits = 12
	maxBatch     = 1 << maxBatchBits
	// requestSize and batchOverhead are charged beside the payload, so that empty requests are not free.
	requestSize   = 16
	batchOverhead = 256
	smallData     = 112
)

func anyExclusive(requests []handoff.Request) bool {
	return slices.ContainsFunc(requests, func(r handoff.Request) bool { return r.Exclusive })
}

// A batch is a session's record of consecutive requests.
type batch struct {
	handoff.Batch
	err     error // answers the one, empty request in the handler's place
	arrived mono.Time
	next    int // the first request that no job has
	users   int // jobs and deferred replies
	charged int

	// A lone, small request needs no other memory.
	oneRequest [1]handoff.Request
	smallData  [smallData]byte
}

// batchPools[i] holds batches with room for 1<<i requests.
var batchPools [maxBatchBits + 1]sync.Pool

func poolFor(requests int) int { return bits.Len(uint(requests - 1)) }

// A requestQueue holds whole requests until jobs take them, and their memory until they are answered.
type requestQueue struct {
	env     *Env
	waiting fifo.Queue[*batch] // oldest first
	front   *batch             // being handed out; goes before waiting
	bytes   int
}

func (q *requestQueue) empty() bool { return q.front == nil && q.waiting.Len() == 0 }

func (q *requestQueue) count() (requests int) {
	if q.front != nil {
		requests = len(q.front.Requests) - q.front.next
	}
	for i := range q.waiting.Len() {
		requests += len(q.waiting.At(i).Requests)
	}
	return requests
}

func (q *requestQueue) charge(bytes int) {
	q.bytes += bytes
	q.env.Account.AddInput(bytes)
}

func (q *requestQueue) newBatch(room int) *batch {
	if room == 1 {
		b := q.env.smallBatches.get()
		b.Requests = b.oneRequest[:0]
		return b
	}
	class := poolFor(room)
	if b, ok := batchPools[class].Get().(*batch); ok {
		return b
	}
	return &batch{Batch: handoff.Batch{Requests: make([]handoff.Request, 0, 1<<class)}}
}

// add queues requests that lie in data. It copies that, unless it is given the buffer that holds it.
// With a body, there is just one.
func (q *requestQueue) add(
	requests []handoff.Request, data []byte, holder *buffer.Buffer, body *handoff.Body, now mono.Time,
) {
	if body == nil && holder == nil && q.joinLast(requests, data) {
		return
	}
	b := q.newBatch(len(requests))
	switch b.Requests, b.Body = append(b.Requests, requests...), body; {
	case holder != nil:
		b.Buffer, b.Data = holder, data
	case len(data) <= smallData:
		b.Data = append(b.smallData[:0], data...)
	default:
		b.Buffer = buffer.Copy(data)
		b.Data = b.Buffer.B
	}
	q.push(b, now)
}

func (q *requestQueue) addFailure(err error, tag codec.Tag, now mono.Time) {
	b := q.newBatch(1)
	b.Requests, b.err = append(b.Requests, handoff.Request{Tag: tag}), err
	q.push(b, now)
}

func (q *requestQueue) push(b *batch, now mono.Time) {
	b.arrived = now
	q.waiting.Push(b)
	q.recharge(b)
}

// joinLast adds requests to the last waiting batch, so that a backlog of small reads becomes one job.
// With MaxQueueWait they stay apart, so that each one's wait is known.
func (q *requestQueue) joinLast(requests []handoff.Request, data []byte) bool {
	if q.waiting.Len() == 0 || q.env.MaxQueueWait != mono.Never {
		return false
	}
	last := q.waiting.At(q.waiting.Len() - 1)
	count := len(last.Requests) + len(requests)
	if last.err != nil || last.Body != nil || len(last.Data)+len(data) >= handoff.LargeFrame || count > maxBatch {
		return false
	}
	if last.Buffer == nil {
		last.Buffer = buffer.Copy(last.Data)
	}
	if count > cap(last.Requests) {
		old := last
		last = q.newBatch(count)
		moved := append(last.Requests, old.Requests...)
		*last = *old
		last.Requests = moved
		q.waiting.Set(q.waiting.Len()-1, last)
		q.recycle(old)
	}
	for _, request := range requests {
		request.Start += uint32(len(last.Data))
		request.End += uint32(len(last.Data))
		last.Requests = append(last.Requests, request)
	}
	last.Buffer = buffer.Append(last.Buffer, data)
	last.Data = last.Buffer.B
	q.recharge(last)
	return true
}

func (q *requestQueue) recharge(b *batch) {
	size := batchOverhead + b.Buffer.Cap() + cap(b.Requests)*requestSize
	q.charge(size - b.charged)
	b.charged = size
}

// peek returns the batch whose requests are next. The queue must not be empty.
func (q *requestQueue) peek() *batch {
	if q.front != nil {
		return q.front
	}
	return q.waiting.At(0)
}

// take lends the next count requests of the batch that peek returns.
func (q *requestQueue) take(count int) {
	if q.front == nil {
		q.front = q.waiting.Pop()
	}
	b := q.front
	b.users++
	if b.next += count; b.next == len(b.Requests) {
		q.front = nil
	}
}

// giveBack makes a batch's requests, from next on, the first in line again.
func (q *requestQueue) giveBack(b *batch, next int) { b.next, q.front = next, b }

// release ends one use of a batch, and frees it if that was the last and no job will follow.
func (q *requestQueue) release(b *batch) {
	if b.users--; b.users > 0 || b == q.front {
		return
	}
	if b.Body != nil {
		q.charge(-b.Body.Abandon())
	}
	q.charge(-b.charged)
	b.Buffer.Release()
	q.recycle(b)
}

func (q *requestQueue) recycle(b *batch) {
	if *b = (batch{Batch: handoff.Batch{Requests: b.Requests[:0]}}); cap(b.Requests) == 1 {
		q.env.smallBatches.put(b)
	} else {
		batchPools[poolFor(cap(b.Requests))].Put(b)
	}
}

// drop gives up the requests that no job has.
func (q *requestQueue) drop() {
	for !q.empty() {
		b := q.peek()
		q.take(len(b.Requests) - b.next)
		q.release(b)
	}
}
