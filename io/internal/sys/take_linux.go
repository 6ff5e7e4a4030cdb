package sys

import (
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Accepted sockets inherit these from the listener, which spares each its own calls.
var tcpOptions = []struct{ level, name, value int }{
	{unix.IPPROTO_TCP, unix.TCP_NODELAY, 1},
	{unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1},
	{unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 60},
	{unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 15},
	{unix.IPPROTO_TCP, unix.TCP_KEEPCNT, 4},
}

// TakeListener returns a non-blocking duplicate of the listener's descriptor, which the caller must close.
// Connections accepted from a TCP listener send without delay and are kept alive.
func TakeListener(listener net.Listener) (int, error) {
	conn, ok := listener.(syscall.Conn)
	if !ok {
		return -1, errNoDescriptor(fmt.Sprintf("listener %T", listener))
	}
	return TakeStream(conn)
}

// TakeStream is TakeListener for any stream socket.
func TakeStream(conn syscall.Conn) (int, error) {
	fd, err := duplicate(conn, unix.SOCK_STREAM)
	if err != nil || !LocalAddress(fd).IsIP() {
		return fd, err
	}
	TuneTCP(fd)
	return fd, nil
}

// TuneTCP gives a socket the options of TakeListener. A connection needs it if it was queued before that call.
func TuneTCP(fd int) {
	for _, option := range tcpOptions {
		// Multipath TCP, which net.Listen chooses, refuses some of these on older kernels and works without them.
		_ = unix.SetsockoptInt(fd, option.level, option.name, option.value)
	}
}

// LimitUnsent bounds the kernel memory behind a TCP peer that does not read. Accepted sockets inherit the limit.
// It reports false for a socket that has no such option.
func LimitUnsent(fd, bytes int) bool {
	return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, bytes) == nil
}

// LimitSilence has the kernel give up on a TCP peer that acknowledges nothing for the duration. Keep-alive does not
// cover that: it runs only while no output is in flight. Accepted sockets inherit the limit from their listener.
// It reports false for a socket that has no such option, such as a Multipath TCP listener.
func LimitSilence(fd int, limit time.Duration) bool {
	milliseconds := int(min(limit.Milliseconds(), math.MaxInt32))
	return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, milliseconds) == nil
}

// Backlog is the number of connections that wait in a listener's queue. For a unix socket it is at most 1.
func Backlog(listener int) int {
	if info, err := unix.GetsockoptTCPInfo(listener, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
		return int(info.Unacked) // what the field means for a listener
	}
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}, 0)
	return max(ready, 0)
}

func errNoDescriptor(what string) error {
	return fmt.Errorf("%s has no file descriptor: it must implement syscall.Conn, as those of package net do", what)
}

func duplicate(conn syscall.Conn, wantType int) (fd int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return -1, err
	}
	controlErr := raw.Control(func(original uintptr) {
		if kind, _ := unix.GetsockoptInt(int(original), unix.SOL_SOCKET, unix.SO_TYPE); kind != wantType {
			err = errors.New("wrong type of socket")
		} else if err = unix.SetNonblock(int(original), true); err == nil {
			fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0)
		}
	})
	if err = errors.Join(controlErr, os.NewSyscallError("duplicate descriptor", err)); err != nil {
		return -1, err
	}
	return fd, nil
}
