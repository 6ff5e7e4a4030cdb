// Package fifo is a first-in, first-out queue for use by one goroutine at a time.
package fifo

// A Queue is a ring that grows on demand. The zero value is empty.
type Queue[T any] struct {
	ring       []T // its length is 0 or a power of two
	head, size int
}

// Len is the number of values queued.
func (q *Queue[T]) Len() int { return q.size }

// At returns the value that has i others before it.
func (q *Queue[T]) At(i int) T { return q.ring[(q.head+i)&(len(q.ring)-1)] }

// Set replaces the value that At(i) returns.
func (q *Queue[T]) Set(i int, v T) { q.ring[(q.head+i)&(len(q.ring)-1)] = v }

// Push adds v at the back.
func (q *Queue[T]) Push(v T) {
	if q.size == len(q.ring) {
		q.grow()
	}
	q.ring[(q.head+q.size)&(len(q.ring)-1)] = v
	q.size++
}

// Pop removes the front value. The queue must not be empty.
func (q *Queue[T]) Pop() T {
	var zero T
	v := q.ring[q.head]
	q.ring[q.head] = zero
	q.head = (q.head + 1) & (len(q.ring) - 1)
	q.size--
	return v
}

// Keep removes the values for which keep is false. Values that keep pushes stay, unvisited.
func (q *Queue[T]) Keep(keep func(T) bool) {
	for range q.size {
		if v := q.Pop(); keep(v) {
			q.Push(v)
		}
	}
}

// Cap is the number of values that fit before the ring grows.
func (q *Queue[T]) Cap() int { return len(q.ring) }

func (q *Queue[T]) grow() {
	ring := make([]T, max(2*len(q.ring), 1))
	copied := copy(ring, q.ring[q.head:])
	copy(ring[copied:], q.ring[:q.head])
	q.ring, q.head = ring, 0
}
