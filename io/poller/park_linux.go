package poller

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// idleWaits is how many ordinary waits in a row end a parker's registration, which makes every event also wake the
// thread that waits in Go's poller.
const idleWaits = 64

// A parker waits for an epoll descriptor through Go's own poller.
type parker struct {
	file     *os.File // nil until it is needed
	raw      syscall.RawConn
	deadline time.Time
	unused   int

	try    func(uintptr) bool
	events []Event
	err    error
}

// Park is Wait that parks the goroutine and not only its thread. A thread that sleeps in a system call keeps its P
// until the runtime notices, and with no P idle, nobody polls the sockets and runs the timers of other goroutines.
// The price is two more thread switches.
func (p *epoll) Park(timeout time.Duration) ([]Event, error) {
	k := &p.parker
	if k.file == nil && !k.open(p) {
		return p.Wait(timeout)
	}
	// A deadline that is too early only costs a turn, and moving it costs more.
	if due := time.Now().Add(timeout); timeout > 0 && (k.deadline.IsZero() || due.Before(k.deadline)) {
		k.deadline = due
		_ = k.file.SetReadDeadline(due) // it is open
	}
	k.events, k.err, k.unused = nil, nil, 0
	if k.raw.Read(k.try) != nil {
		k.deadline = time.Time{}
		_ = k.file.SetReadDeadline(k.deadline)
	}
	return k.events, k.err
}

func (k *parker) open(p *epoll) bool {
	fd, err := unix.FcntlInt(uintptr(p.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return false
	}
	_ = unix.SetNonblock(fd, true) // which has os.NewFile register it, and means nothing to epoll
	k.file, k.deadline = os.NewFile(uintptr(fd), "epoll"), time.Time{}
	if k.raw, err = k.file.SyscallConn(); err != nil || k.file.SetReadDeadline(k.deadline) != nil {
		k.close()
		return false
	}
	k.try = func(uintptr) bool {
		k.events, k.err = p.Wait(0)
		return len(k.events) > 0 || k.err != nil
	}
	return true
}

func (k *parker) noteWait() {
	if k.unused++; k.unused == idleWaits {
		k.close()
	}
}

func (k *parker) close() {
	if k.file != nil {
		_ = k.file.Close()
		k.file = nil
	}
}
