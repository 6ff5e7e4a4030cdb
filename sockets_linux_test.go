package hsha_test

import (
	"net"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAcceptedSocketsAreTuned(t *testing.T) {
	f := newFixture(t, model{})
	listener := f.listen()
	early := f.dial()
	f.serve(func() error { return f.Serve(listener) }, listener)
	early.ask("a", "a")
	late := f.dial()
	late.ask("a", "a")
	found, port := 0, func(c *client) int { return c.LocalAddr().(*net.TCPAddr).Port }
	for fd := range 1000 {
		address, _ := unix.Getpeername(fd)
		if peer, ok := address.(*unix.SockaddrInet4); ok && (peer.Port == port(early) || peer.Port == port(late)) {
			found++
			noDelay, _ := unix.GetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY)
			keepAlive, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE)
			silence, _ := unix.GetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT)
			if noDelay != 1 || keepAlive != 1 || silence != 300000 {
				t.Errorf("no-delay is %d, keep-alive %d and the user timeout %d ms", noDelay, keepAlive, silence)
			}
		}
	}
	if found != 2 {
		t.Errorf("found %d of the server's 2 sockets", found)
	}
}

func TestARequestBehindPassedDescriptorsIsAnswered(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.TLS, f.clientTLS, f.Reactors = nil, nil, 1
		f.useUnixSocket()
		stall := f.allowStalls()
		f.start()
		c := f.dial()
		c.ask("a", "a")
		stall(f.dial(), func() {
			_, _, err := c.socket.(*net.UnixConn).WriteMsgUnix([]byte("b\n"), syscall.UnixRights(int(os.Stdin.Fd())), nil)
			check(t, err)
			c.send("c\n")
		})
		c.expect("b", "c")
	})
}

func TestALargeReceiveBufferIsKept(t *testing.T) {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	raw, err := conn.SyscallConn()
	check(t, err)
	size := func() (bytes int) {
		check(t, raw.Control(func(fd uintptr) {
			bytes, _ = syscall.GetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF)
		}))
		return bytes
	}
	check(t, raw.Control(func(fd uintptr) {
		err = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUFFORCE, 64<<20)
	}))
	if err != nil {
		_ = conn.Close()
		t.Skip("needs CAP_NET_ADMIN:", err)
	}
	before, f := size(), newFixture(t, model{})
	if f.serve(func() error { return f.ServePacket(conn) }, conn); size() < before {
		t.Errorf("the buffer went from %d to %d bytes", before, size())
	}
}
