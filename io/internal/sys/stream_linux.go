package sys

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls in this file are raw: they never block, so the scheduler need not hear of them. They return a bare
// syscall.Errno, which is EAGAIN where a blocking socket would wait.

// Accept takes one connection, as a non-blocking descriptor.
func Accept(listener int) (fd int, peer Address, err error) {
	for {
		var raw rawAddress
		size := uint32(rawAddressSize)
		result, _, errno := unix.RawSyscall6(unix.SYS_ACCEPT4, uintptr(listener),
			uintptr(unsafe.Pointer(&raw)), uintptr(unsafe.Pointer(&size)), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0)
		if errno == 0 {
			return int(result), raw.address(), nil
		}
		if !isPeerFault(errno) {
			return -1, Address{}, errno
		}
	}
}

// isPeerFault reports whether a failed accept cost only the one new connection. See accept(2).
func isPeerFault(errno unix.Errno) bool {
	switch errno {
	case unix.EINTR, unix.ECONNABORTED, unix.ENETDOWN, unix.EPROTO, unix.ENOPROTOOPT, unix.EHOSTDOWN, unix.ENONET,
		unix.EHOSTUNREACH, unix.ENETUNREACH:
		return true
	}
	return false
}

// Read reads into p, which must not be empty. It returns 0 and no error at the end of input.
func Read(fd int, p []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM,
		uintptr(fd), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), unix.MSG_DONTWAIT, 0, 0)
	return outcome(n, errno)
}

const sendFlags = unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL

// Write sends as much of p as the kernel takes.
func Write(fd int, p []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO,
		uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), sendFlags, 0, 0)
	return outcome(n, errno)
}

// A Gatherer writes several slices in one call. The zero value is ready.
type Gatherer struct{ vectors []unix.Iovec }

// Write sends as much of the pieces, which are one to MaxPieces, as the kernel takes.
func (g *Gatherer) Write(fd int, pieces [][]byte) (int, error) {
	if len(pieces) == 1 {
		return Write(fd, pieces[0])
	}
	g.vectors = g.vectors[:0]
	for _, piece := range pieces {
		g.vectors = append(g.vectors, vector(piece))
	}
	message := unix.Msghdr{Iov: &g.vectors[0]}
	message.SetIovlen(len(g.vectors))
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), sendFlags)
	clear(g.vectors)
	return outcome(n, errno)
}

func vector(p []byte) unix.Iovec {
	v := unix.Iovec{Base: unsafe.SliceData(p)}
	v.SetLen(len(p))
	return v
}

func outcome(n uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// CloseWrite sends the end of output.
func CloseWrite(fd int) { shutdown(fd, unix.SHUT_WR) }

// CloseBoth also ends input after what has arrived. A peer that sends more is reset.
func CloseBoth(fd int) { shutdown(fd, unix.SHUT_RDWR) }

func shutdown(fd int, how uintptr) {
	_, _, _ = unix.RawSyscall(unix.SYS_SHUTDOWN, uintptr(fd), how, 0) // a failure shows in the next read
}

// Close releases fd, which Linux does even when it reports an error.
func Close(fd int) { _ = unix.Close(fd) }

// ResetOnClose makes Close discard unsent output and reset the peer.
func ResetOnClose(fd int) {
	_ = unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}) // else a plain close
}

// Unacknowledged is how much output the kernel holds that the peer has not taken.
func Unacknowledged(fd int) int {
	count, _ := unix.IoctlGetUint32(fd, unix.SIOCOUTQ) // a failed socket holds none
	return int(count)
}

// Unread is how much input the kernel holds.
func Unread(fd int) int {
	count, _ := unix.IoctlGetUint32(fd, unix.SIOCINQ) // a failed socket holds none
	return int(count)
}

// TakeError returns and clears the socket's pending error.
func TakeError(fd int) error {
	errno, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR)
	if errno != 0 {
		return unix.Errno(errno)
	}
	return os.NewSyscallError("getsockopt", err)
}
