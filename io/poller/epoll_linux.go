package poller

import (
	"math"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hsha-go/hsha/io/internal/sys"
)

const eventsPerWait = 512

type epoll struct {
	fd int
	// A forked child briefly shares our sockets, so a closed descriptor can still report. Each event carries the
	// generation of its descriptor number, and older ones are dropped.
	generations sys.Table[int32]
	raw         [eventsPerWait]unix.EpollEvent
	events      [eventsPerWait]Event
	parker      parker
}

// NewEpoll returns an edge-triggered epoll poller.
func NewEpoll() (Poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	return &epoll{fd: fd}, nil
}

func (p *epoll) Add(fd int, interest Events) error {
	return p.control(unix.EPOLL_CTL_ADD, fd, interest)
}

func (p *epoll) Modify(fd int, interest Events) error {
	return p.control(unix.EPOLL_CTL_MOD, fd, interest)
}

func (p *epoll) Remove(fd int, closing bool) {
	*p.generations.At(fd)++
	if !closing {
		_ = p.control(unix.EPOLL_CTL_DEL, fd, 0) // fails only if fd is gone already
	}
}

func (p *epoll) control(op, fd int, interest Events) error {
	event := unix.EpollEvent{Events: unix.EPOLLET, Fd: int32(fd), Pad: *p.generations.At(fd)}
	if interest&Readable != 0 {
		event.Events |= unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLPRI
	}
	if interest&Writable != 0 {
		event.Events |= unix.EPOLLOUT
	}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.fd, op, fd, &event))
}

func (p *epoll) Wait(timeout time.Duration) ([]Event, error) {
	count, errno := p.wait(timeout)
	if errno == unix.EINTR {
		return nil, nil
	}
	if errno != 0 {
		return nil, os.NewSyscallError("epoll_pwait", errno)
	}
	events := p.events[:0]
	for _, raw := range p.raw[:count] {
		if raw.Pad == *p.generations.Find(int(raw.Fd)) {
			events = append(events, Event{FD: raw.Fd, Events: sys.FromEpollMask(raw.Events)})
		}
	}
	return events, nil
}

func (p *epoll) wait(timeout time.Duration) (count uintptr, errno unix.Errno) {
	if timeout == 0 {
		count, _, errno = unix.RawSyscall6(unix.SYS_EPOLL_PWAIT,
			uintptr(p.fd), uintptr(unsafe.Pointer(&p.raw)), eventsPerWait, 0, 0, 0)
		return count, errno
	}
	p.parker.noteWait()
	milliseconds := -1
	if timeout > 0 {
		milliseconds = int(min((timeout-1)/time.Millisecond+1, math.MaxInt32))
	}
	count, _, errno = unix.Syscall6(unix.SYS_EPOLL_PWAIT,
		uintptr(p.fd), uintptr(unsafe.Pointer(&p.raw)), eventsPerWait, uintptr(milliseconds), 0, 0)
	return count, errno
}

func (*epoll) EdgeTriggered() bool { return true }

func (p *epoll) Close() {
	p.parker.close()
	_ = unix.Close(p.fd)
}
