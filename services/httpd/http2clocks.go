package httpd

import (
	"context"
	"sync"
	"time"

	"github.com/hsha-go/hsha"
)

const (
	// briefWait is how long a handler keeps its place among Workers while it waits for its client.
	briefWait = 20 * time.Millisecond
	// stalledAfter is the wait from which a stream makes way for those that find no memory.
	stalledAfter = 5 * time.Second
)

// A stallWatch times an HTTP/2 stream's waits for its client in one direction. net/http's own timeouts would bound
// the whole transfer, and the reactor's cannot see flow control.
type stallWatch struct {
	shared *http2Service
	limit  time.Duration
	vacate func()
	expire func(forMemory bool)

	mu    sync.Mutex
	since time.Time // zero between waits
	timer *time.Timer
}

func (w *stallWatch) init(shared *http2Service, limit time.Duration, vacate func(), expire func(forMemory bool)) {
	w.shared, w.limit, w.vacate, w.expire = shared, limit, vacate, expire
}

func (w *stallWatch) begin() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.since = time.Now(); w.timer == nil {
		w.timer = time.AfterFunc(briefWait, w.look)
	} else {
		w.timer.Reset(briefWait)
	}
}

func (w *stallWatch) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since = time.Time{}
	w.timer.Stop()
}

func (w *stallWatch) look() {
	if overdue, forMemory := w.judge(); overdue || forMemory {
		w.expire(forMemory)
	}
}

func (w *stallWatch) judge() (overdue, forMemory bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.since.IsZero() {
		return false, false
	}
	w.vacate()
	waited, next, refused := time.Since(w.since), stalledAfter, w.shared.refused.Load()
	if waited < w.limit {
		next = min(next, w.limit-waited)
	}
	w.timer.Reset(next)
	return w.limit != hsha.Off && waited >= w.limit,
		waited >= stalledAfter && refused != nil && time.Since(*refused) < stalledAfter
}

// A renewedTimeout is a context that ends at RequestTimeout, which reading and writing renew. A nil one never does.
type renewedTimeout struct {
	context.Context // the stream's, for its values
	ending          context.Context
	limit           time.Duration
	timer           *time.Timer
}

func newRenewedTimeout(parent context.Context, limit time.Duration) *renewedTimeout {
	ending, cancel := context.WithCancelCause(parent)
	return &renewedTimeout{parent, ending, limit, time.AfterFunc(limit, func() { cancel(context.DeadlineExceeded) })}
}

func (t *renewedTimeout) Done() <-chan struct{} { return t.ending.Done() }

func (t *renewedTimeout) Err() error {
	if t.expired() {
		return context.DeadlineExceeded
	}
	return t.ending.Err()
}

func (t *renewedTimeout) expired() bool {
	return t != nil && context.Cause(t.ending) == context.DeadlineExceeded //nolint:errorlint // It is set bare.
}

// pause leaves a wait for the client to WriteTimeout.
func (t *renewedTimeout) pause() {
	if t != nil {
		t.timer.Stop()
	}
}

func (t *renewedTimeout) renew() {
	if t != nil {
		t.timer.Reset(t.limit)
	}
}
