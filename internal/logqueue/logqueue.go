// Package logqueue moves log output off the goroutines that must not block. A goroutine of its own, alive only
// while lines wait, does the writing; when that falls behind, lines are counted and dropped.
package logqueue

import (
	"sync"
	"time"
)

const maxWaiting = 4096

// Queue runs writes in order, in the background. The zero value is ready, and any goroutine may use it.
type Queue struct {
	// OnDropped, if set before the first Add, is told in the background how many writes were dropped.
	OnDropped func(count int)

	mu      sync.Mutex
	waiting []func()
	dropped int
	idle    chan struct{} // closed when the writer exits; nil while there is none
}

// Add queues write, or drops it if too many are waiting. It never blocks.
func (q *Queue) Add(write func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) >= maxWaiting {
		q.dropped++
		return
	}
	q.waiting = append(q.waiting, write)
	if q.idle == nil {
		q.idle = make(chan struct{})
		go q.run()
	}
}

// Flush waits until the queue is empty, or for patience if the destination has stalled.
func (q *Queue) Flush(patience time.Duration) {
	q.mu.Lock()
	idle := q.idle
	q.mu.Unlock()
	if idle == nil {
		return
	}
	select {
	case <-idle:
	case <-time.After(patience):
	}
}

func (q *Queue) run() {
	for {
		q.mu.Lock()
		writes, dropped := q.waiting, q.dropped
		q.waiting, q.dropped = nil, 0
		if len(writes) == 0 {
			close(q.idle)
			q.idle = nil
			q.mu.Unlock()
			return
		}
		q.mu.Unlock()
		for _, write := range writes {
			write()
		}
		if dropped > 0 && q.OnDropped != nil {
			q.OnDropped(dropped)
		}
	}
}
