//go:build linux

package integration

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Traffic is clients that each repeat a request in the background, until stop or the end of the test.
type traffic struct {
	t        *testing.T
	done     chan struct{}
	clients  sync.WaitGroup
	answered atomic.Int64
	stop     func()
}

// startTraffic fails the test at the first error of any request.
func startTraffic(t *testing.T, requests ...func(n int) error) *traffic {
	f := &traffic{t: t, done: make(chan struct{})}
	for _, request := range requests {
		f.clients.Go(func() {
			// The pause keeps a test from using up the machine's ephemeral ports.
			for n := 0; !isClosed(f.done); time.Sleep(time.Millisecond) {
				if err := request(n); err != nil {
					t.Errorf("request %d of a client: %v", n, err)
					return
				}
				n++
				f.answered.Add(1)
			}
		})
	}
	f.stop = sync.OnceFunc(func() {
		close(f.done)
		f.clients.Wait()
	})
	t.Cleanup(f.stop)
	return f
}

// flow waits until more requests have been answered.
func (f *traffic) flow() {
	f.t.Helper()
	goal := f.answered.Load() + 100
	eventually(f.t, "traffic flows", func() bool { return f.answered.Load() >= goal || f.t.Failed() })
}
