package poller

import (
	"os"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hsha-go/hsha/io/internal/sys"
)

type poll struct {
	// A muted entry holds the complement of its descriptor: the kernel skips negative ones.
	entries []unix.PollFd
	places  sys.Table[int32] // by descriptor: its index in entries
	events  []Event
}

// NewPoll returns a level-triggered poller that calls poll(2). Each wait takes time in proportion to the number of
// descriptors watched.
func NewPoll() (Poller, error) { return &poll{}, nil }

func (p *poll) Add(fd int, interest Events) error {
	if err := checkOpen(fd); err != nil {
		return err
	}
	*p.places.At(fd) = int32(len(p.entries))
	p.entries = append(p.entries, unix.PollFd{})
	return p.Modify(fd, interest)
}

func (p *poll) Modify(fd int, interest Events) error {
	p.entries[*p.places.At(fd)] = unix.PollFd{Fd: int32(fd), Events: int16(sys.PollMask(interest))}
	return nil
}

func (p *poll) Remove(fd int, _ bool) {
	place, last := *p.places.At(fd), p.entries[len(p.entries)-1]
	p.entries[place] = last
	*p.places.At(int(max(last.Fd, ^last.Fd))) = place
	p.entries = p.entries[:len(p.entries)-1]
}

func (p *poll) Wait(timeout time.Duration) ([]Event, error) {
	count, errno := p.wait(timeout)
	if errno != 0 {
		return nil, waitError("ppoll", errno)
	}
	p.events = slices.Grow(p.events[:0], count)
	for i := 0; len(p.events) < count; i++ {
		entry := &p.entries[i]
		if entry.Revents == 0 {
			continue
		}
		p.events = append(p.events, Event{FD: entry.Fd, Events: sys.FromPollMask(uint32(entry.Revents))})
		if entry.Events == 0 || entry.Revents&unix.POLLNVAL != 0 {
			entry.Fd = ^entry.Fd // a failure is reported unasked, and for as long as it lasts
		}
	}
	return p.events, nil
}

func (p *poll) wait(timeout time.Duration) (int, unix.Errno) {
	var count uintptr
	var errno unix.Errno
	entries, limit := unsafe.Pointer(unsafe.SliceData(p.entries)), timespec(timeout)
	if timeout == 0 {
		count, _, errno = unix.RawSyscall6(unix.SYS_PPOLL,
			uintptr(entries), uintptr(len(p.entries)), uintptr(unsafe.Pointer(limit)), 0, 0, 0)
	} else {
		count, _, errno = unix.Syscall6(unix.SYS_PPOLL,
			uintptr(entries), uintptr(len(p.entries)), uintptr(unsafe.Pointer(limit)), 0, 0, 0)
	}
	return int(count), errno
}

func (*poll) EdgeTriggered() bool { return false }

func (*poll) Close() {}

// checkOpen refuses a bad descriptor at once, as epoll does, instead of in a later wait.
func checkOpen(fd int) error {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	return os.NewSyscallError("fcntl", err)
}

// timespec is nil for no timeout.
func timespec(timeout time.Duration) *unix.Timespec {
	if timeout < 0 {
		return nil
	}
	limit := unix.NsecToTimespec(int64(timeout))
	return &limit
}

// waitError takes a signal for a wait that ended early.
func waitError(call string, errno unix.Errno) error {
	if errno == unix.EINTR {
		return nil
	}
	return os.NewSyscallError(call, errno)
}
