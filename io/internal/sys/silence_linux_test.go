package sys

import (
	"io"
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect returns both ends of a TCP connection, and the server's descriptor.
func connect(t *testing.T) (client, server net.Conn, fd int) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer func() { _ = listener.Close() }()
	client, err = net.Dial("tcp", listener.Addr().String())
	check(t, err)
	server, err = listener.Accept()
	check(t, err)
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	raw, err := server.(*net.TCPConn).SyscallConn()
	check(t, err)
	check(t, raw.Control(func(descriptor uintptr) { fd = int(descriptor) }))
	return client, server, fd
}

func awaitSilence(t *testing.T, fd int, wanted func(quiet time.Duration, lost bool) bool) {
	t.Helper()
	for end := time.Now().Add(30 * time.Second); !wanted(Silence(fd)); time.Sleep(time.Millisecond) {
		if quiet, lost := Silence(fd); time.Now().After(end) {
			t.Fatalf("quiet for %v, and lost: %v", quiet, lost)
		}
	}
}

func TestSilenceIsTimedOnlyWhileTheWindowCannotHaveClosed(t *testing.T) {
	client, server, fd := connect(t)
	pass := func(size int) {
		go func() { _, _ = client.Write(make([]byte, size)) }() // a failure shows in the read
		_, err := io.ReadFull(server, make([]byte, size))
		check(t, err)
	}
	pass(100)
	awaitSilence(t, fd, func(quiet time.Duration, lost bool) bool { return quiet >= 20*time.Millisecond && !lost })
	pass(64 << 10)
	time.Sleep(20 * time.Millisecond)
	if quiet, _ := Silence(fd); quiet != 0 {
		t.Errorf("quiet for %v after a window's worth", quiet)
	}
}

func TestSilenceSeesInputBehindALostSegment(t *testing.T) {
	client, _, fd := connect(t)
	dropShort := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_LEN},
		{Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: 500, Jt: 1},
		{Code: unix.BPF_RET | unix.BPF_K},
		{Code: unix.BPF_RET | unix.BPF_K, K: 1 << 20},
	}
	program := unix.SockFprog{Len: uint16(len(dropShort)), Filter: &dropShort[0]}
	check(t, unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &program))
	for _, size := range []int{1, 1000} {
		_, err := client.Write(make([]byte, size))
		check(t, err)
	}
	awaitSilence(t, fd, func(_ time.Duration, lost bool) bool { return lost })
}
