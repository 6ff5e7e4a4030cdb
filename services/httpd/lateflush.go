package httpd

import (
	"sync"
	"time"
)

// flushDelay is how long a handler may run on while more of its response is held than net/http would hold.
// Most return sooner, and their response then needs no stream and leaves in one write.
const flushDelay = 10 * time.Millisecond

// A lateFlush sends what a response holds, from a timer. The handler's side takes its lock before it uses the response.
// A nil one needs no lock.
type lateFlush struct {
	mu    sync.Mutex
	timer *time.Timer // nil once it is cancelled
}

func flushLater(w *response) {
	l := new(lateFlush)
	l.mu.Lock()
	defer l.mu.Unlock()
	w.late, l.timer = l, time.AfterFunc(flushDelay, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.timer != nil && w.stage == headOpen {
			w.flush(nil)
		}
	})
}

func (l *lateFlush) lock() {
	if l != nil {
		l.mu.Lock()
	}
}

func (l *lateFlush) unlock() {
	if l != nil {
		l.mu.Unlock()
	}
}

// cancel leaves the response to its handler's side alone.
func (l *lateFlush) cancel() {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
}
