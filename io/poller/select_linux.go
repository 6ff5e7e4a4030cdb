package poller

import (
	"math/bits"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A bitmap is an fd_set of any length. The limit of 1,024 is the C library's, not the kernel's.
type bitmap []uint

func (b bitmap) has(fd int) bool { return b[fd/bits.UintSize]>>(fd%bits.UintSize)&1 != 0 }

func (b bitmap) put(fd int, member bool) {
	word, bit := &b[fd/bits.UintSize], uint(1)<<(fd%bits.UintSize)
	if *word &^= bit; member {
		*word |= bit
	}
}

type selector struct {
	reading, writing   bitmap
	readable, writable bitmap // copies for the kernel to overwrite
	// select can tell a failure only as "readable" or "writable", which a paused connection is all the time.
	// So descriptors with no interest rest in an epoll set, which turns readable when one of them fails.
	resting *epoll
	events  []Event
}

// NewSelect returns a level-triggered poller that calls select(2), for descriptors of any number. Each wait takes
// time in proportion to the highest.
func NewSelect() (Poller, error) {
	resting, err := NewEpoll()
	if err != nil {
		return nil, err
	}
	s := &selector{resting: resting.(*epoll)}
	s.want(s.resting.fd, Readable)
	return s, nil
}

func (s *selector) Add(fd int, interest Events) error {
	if err := checkOpen(fd); err != nil {
		return err
	}
	if s.want(fd, interest); interest == 0 {
		return s.resting.Add(fd, 0)
	}
	return nil
}

func (s *selector) Modify(fd int, interest Events) error {
	s.Remove(fd, false)
	return s.Add(fd, interest)
}

func (s *selector) Remove(fd int, closing bool) {
	if !s.reading.has(fd) && !s.writing.has(fd) {
		s.resting.Remove(fd, closing)
	}
	s.want(fd, 0)
}

func (s *selector) want(fd int, interest Events) {
	for len(s.reading) <= fd/bits.UintSize {
		s.reading, s.writing = append(s.reading, 0), append(s.writing, 0)
	}
	s.reading.put(fd, interest&Readable != 0)
	s.writing.put(fd, interest&Writable != 0)
}

func (s *selector) Wait(timeout time.Duration) ([]Event, error) {
	s.readable, s.writable = append(s.readable[:0], s.reading...), append(s.writable[:0], s.writing...)
	if errno := s.wait(timeout); errno != 0 {
		return nil, waitError("pselect6", errno)
	}
	s.events = s.events[:0]
	if s.readable.has(s.resting.fd) {
		s.readable.put(s.resting.fd, false)
		failures, err := s.resting.Wait(0)
		if err != nil {
			return nil, err
		}
		s.events = append(s.events, failures...)
	}
	for i, readable := range s.readable {
		for ready := readable | s.writable[i]; ready != 0; ready &= ready - 1 {
			bit := bits.TrailingZeros(ready)
			events := Events(readable>>bit&1)*Readable | Events(s.writable[i]>>bit&1)*Writable
			s.events = append(s.events, Event{FD: int32(i*bits.UintSize + bit), Events: events})
		}
	}
	return s.events, nil
}

func (s *selector) wait(timeout time.Duration) (errno unix.Errno) {
	size, limit := uintptr(len(s.readable)*bits.UintSize), timespec(timeout)
	readable, writable := unsafe.Pointer(&s.readable[0]), unsafe.Pointer(&s.writable[0])
	if timeout == 0 {
		_, _, errno = unix.RawSyscall6(unix.SYS_PSELECT6,
			size, uintptr(readable), uintptr(writable), 0, uintptr(unsafe.Pointer(limit)), 0)
	} else {
		_, _, errno = unix.Syscall6(unix.SYS_PSELECT6,
			size, uintptr(readable), uintptr(writable), 0, uintptr(unsafe.Pointer(limit)), 0)
	}
	return errno
}

func (*selector) EdgeTriggered() bool { return false }

func (s *selector) Close() { s.resting.Close() }
