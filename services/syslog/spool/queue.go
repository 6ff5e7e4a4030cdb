package spool

import "sync"

// A batch ends with the parcel that reaches either limit.
const (
	batchRecords = 8192
	batchBytes   = 1 << 20
)

// maxReleased bounds the memory of the parcels that no request waits for, which the server's limits do not count.
const maxReleased = 16 << 20

// A queue is the parcels that a sink has not committed, and the account of what became of the others.
// Any goroutine may use it, but only the spool's own changes the batch's length.
type queue struct {
	mu       sync.Mutex
	batch    []Parcel // given to the sink
	waiting  []Parcel
	closed   bool
	released int // bytes

	backlog, stored, dropped uint64 // records
}

func (q *queue) push(parcel Parcel) (taken bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.closed {
		q.waiting = append(q.waiting, parcel)
		q.backlog += uint64(parcel.count)
	}
	return !q.closed
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
}

// nextBatch makes a batch of the oldest parcels. It is empty if none waits; ended says that none will.
func (q *queue) nextBatch() (batch []Parcel, durable, ended bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var length, records, size int
	for ; length < len(q.waiting) && records < batchRecords && size < batchBytes; length++ {
		records += q.waiting[length].count
		size += len(q.waiting[length].messages)
		durable = durable || q.waiting[length].receipt.Answer != nil
	}
	if length == len(q.waiting) {
		q.batch, q.waiting = q.waiting, q.batch[:0]
	} else {
		q.batch = append(q.batch[:0], q.waiting[:length]...)
		clear(q.waiting[:length])
		q.waiting = q.waiting[length:]
	}
	return q.batch, durable, q.closed && length == 0
}

// finishBatch empties the batch. Its parcels are the caller's until the next one is made.
func (q *queue) finishBatch(committed bool) []Parcel {
	q.mu.Lock()
	defer q.mu.Unlock()
	batch := q.batch
	q.batch = batch[:0]
	for i := 0; committed && i < len(batch); i++ {
		q.forget(&batch[i])
		q.stored += uint64(batch[i].count)
	}
	return batch
}

func (q *queue) forget(p *Parcel) {
	q.backlog -= uint64(p.count)
	if p.released {
		q.released -= p.footprint()
	}
}

// release lets the parcel's request be answered without it.
func (q *queue) release(p *Parcel) {
	if !p.released {
		p.released = true
		q.released += p.footprint()
		p.receipt.settle()
	}
}

// remove takes out the parcels that are abandoned, and those for which drop holds, which must be stored elsewhere.
func (q *queue) remove(parcels []Parcel, drop func(*Parcel) bool) []Parcel {
	kept := parcels[:0]
	for i := range parcels {
		switch p := &parcels[i]; {
		case p.abandoned():
			q.forget(p)
			p.receipt.fail(errAbandoned)
		case drop(p):
			q.release(p)
			q.forget(p)
			q.dropped += uint64(p.count)
		default:
			kept = append(kept, *p)
		}
	}
	clear(parcels[len(kept):])
	return kept
}

// relieve spares the senders of a failing sink. With release, it lets go on those whose records are stored elsewhere.
// It reports whether any parcel is left.
func (q *queue) relieve(release bool) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := 0; release && i < len(q.batch); i++ {
		if q.batch[i].storedElsewhere() {
			q.release(&q.batch[i])
		}
	}
	q.waiting = q.remove(q.waiting, func(p *Parcel) bool {
		if !release || p.released || !p.storedElsewhere() {
			return false
		}
		q.release(p)
		return q.released > maxReleased
	})
	return len(q.batch)+len(q.waiting) > 0
}

// thinBatch is remove for a batch that has failed. It does nothing unless there is something to remove and the sink
// agrees to discard; then it returns what is left.
func (q *queue) thinBatch(drop func(*Parcel) bool, discard func() bool) (batch []Parcel, discarded bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range q.batch {
		if p := &q.batch[i]; p.abandoned() || drop(p) {
			if discarded = discard(); discarded {
				q.batch = q.remove(q.batch, drop)
			}
			break
		}
	}
	return q.batch, discarded
}

func (q *queue) stats() Stats {
	q.mu.Lock()
	defer q.mu.Unlock()
	return Stats{Backlog: q.backlog, Stored: q.stored, Dropped: q.dropped}
}
