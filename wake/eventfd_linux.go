package wake

import (
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

type eventFD struct {
	mu sync.Mutex // keeps a late Ring from writing to a descriptor number that has been reused
	fd int
}

// NewEventFD opens an eventfd.
func NewEventFD() (EventFD, error) {
	fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("eventfd", err)
	}
	return &eventFD{fd: fd}, nil
}

func (e *eventFD) FD() int { return e.fd }

func (e *eventFD) Ring() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.fd >= 0 {
		ring(e.fd)
	}
}

func (e *eventFD) Silence() {
	var count [8]byte
	_, _ = unix.Read(e.fd, count[:]) // fails only if it is silent already
}

func (e *eventFD) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	_ = unix.Close(e.fd)
	e.fd = -1
}

// ring cannot block or fail: the counter would take 2^64 calls to fill.
func ring(fd int) {
	one := uint64(1)
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(fd), uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
}
