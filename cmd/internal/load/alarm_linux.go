package load

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// An alarm sleeps on a timerfd. Go's own timers wake an idle process up to a millisecond late, which would be many
// times the latency being measured.
type alarm struct{ timer *os.File }

func newAlarm() (*alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create the pacing timer: %w", err)
	}
	return &alarm{timer: os.NewFile(uintptr(fd), "timerfd")}, nil
}

// sleep fails once the alarm is closed.
func (a *alarm) sleep(d time.Duration) error {
	raw, err := a.timer.SyscallConn()
	if err != nil {
		return err
	}
	setting := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}
	if closed := raw.Control(func(fd uintptr) { err = unix.TimerfdSettime(int(fd), 0, &setting, nil) }); closed != nil {
		return closed
	}
	if err == nil {
		var expirations [8]byte
		_, err = a.timer.Read(expirations[:])
	}
	return err
}

// close may be called twice, and by any goroutine.
func (a *alarm) close() { _ = a.timer.Close() }
