//go:build !linux

package load

import (
	"os"
	"sync"
	"time"
)

// An alarm sleeps on Go's timers.
type alarm struct {
	closed chan struct{}
	// close may be called twice, and by any goroutine.
	close func()
}

func newAlarm() (*alarm, error) {
	closed := make(chan struct{})
	return &alarm{closed, sync.OnceFunc(func() { close(closed) })}, nil
}

// sleep fails once the alarm is closed.
func (a *alarm) sleep(d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-a.closed:
		return os.ErrClosed
	}
}
