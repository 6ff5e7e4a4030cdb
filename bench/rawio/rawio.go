// Package rawio makes the hot system calls of the load generator and the floor without telling Go's scheduler, which
// is the cheapest way there is. It keeps no state. Sockets must be non-blocking.
package rawio

import (
	"io"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Watch adds a descriptor to an epoll instance, edge-triggered in both directions. Its events carry id as their Fd.
func Watch(epoll, fd, id int) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP | unix.EPOLLET, Fd: int32(id)}
	return unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, fd, &event)
}

// Wait returns the ready events, or none after a signal. It keeps its P while it sleeps, so it suits only a process
// that has one to spare or nothing else to run.
func Wait(epoll int, events []unix.EpollEvent, milliseconds int) ([]unix.EpollEvent, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll),
		uintptr(unsafe.Pointer(unsafe.SliceData(events))), uintptr(len(events)), uintptr(milliseconds), 0, 0)
	count, err := result(n, errno)
	return events[:count], err
}

// Receive returns 0 if nothing is waiting, and io.EOF at the end of the input.
func Receive(fd int, p []byte) (int, error) {
	n, errno := transfer(unix.SYS_RECVFROM, fd, p, 0)
	if n == 0 && errno == 0 {
		return 0, io.EOF
	}
	return result(n, errno)
}

// Send returns how much the socket took, which may be nothing.
func Send(fd int, p []byte) (int, error) {
	return result(transfer(unix.SYS_SENDTO, fd, p, unix.MSG_NOSIGNAL))
}

// Accept returns a non-blocking connection, or -1 if none is waiting.
func Accept(listener int) (int, error) {
	fd, _, errno := unix.RawSyscall6(unix.SYS_ACCEPT4, uintptr(listener), 0, 0, unix.SOCK_NONBLOCK, 0, 0)
	if errno != 0 {
		_, err := result(fd, errno)
		return -1, err
	}
	return int(fd), nil
}

func transfer(call uintptr, fd int, p []byte, flags uintptr) (uintptr, unix.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags, 0, 0)
	return n, errno
}

func result(n uintptr, errno unix.Errno) (int, error) {
	switch errno {
	case 0:
		return int(n), nil
	case unix.EAGAIN, unix.EINTR:
		return 0, nil
	}
	return 0, errno
}
