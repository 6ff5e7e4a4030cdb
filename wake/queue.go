package wake

import "sync"

// A slice that has grown past keptCapacity goes after so many small drains in a row, so that one burst does not hold
// its memory for good, nor each of many grow it again.
const (
	keptCapacity = 1 << 12
	smallDrains  = 64
)

// A Queue carries values from any goroutine to one reactor.
type Queue[T any] struct {
	signal *Signal

	mu     sync.Mutex
	posted []T
	closed bool

	taken []T // the reactor's; swapped with posted
	next  int
	small int // drains in a row
}

// NewQueue returns a queue that raises signal. Several queues may share one.
func NewQueue[T any](signal *Signal) *Queue[T] { return &Queue[T]{signal: signal} }

// Post queues v for the reactor and wakes it if it is asleep. Any goroutine may call it.
// It reports false once the queue is closed.
func (q *Queue[T]) Post(v T) bool {
	q.mu.Lock()
	if q.closed {
		q.mu.Unlock()
		return false
	}
	q.posted = append(q.posted, v)
	q.mu.Unlock()
	q.signal.Raise()
	return true
}

// Drain calls visit, in order, with what was posted before the call. Only the reactor may call it.
// If visit never returns, the next Drain goes on with the value after.
func (q *Queue[T]) Drain(visit func(*T)) {
	q.visitTaken(visit)
	q.mu.Lock()
	q.posted, q.taken = q.taken, q.posted
	q.mu.Unlock()
	q.visitTaken(visit)
}

func (q *Queue[T]) visitTaken(visit func(*T)) {
	for q.next < len(q.taken) {
		q.next++
		visit(&q.taken[q.next-1])
	}
	clear(q.taken)
	if q.next >= keptCapacity/4 {
		q.small = 0
	} else if q.small = min(q.small+min(q.next, 1), smallDrains); q.small == smallDrains && cap(q.taken) > keptCapacity {
		q.taken = nil
	}
	q.taken, q.next = q.taken[:0], 0
}

// Close makes later posts fail. What was posted before can still be drained.
func (q *Queue[T]) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
}
