package socket

import (
	"net"

	"github.com/hsha-go/hsha/io/internal/sys"
)

// An Address is a peer's IP address and port, which its method AddrPort returns. For the peer of a unix socket, its
// method IsIP reports false.
type Address = sys.Address

// TakeListener returns a non-blocking duplicate of the listener's descriptor, which the caller must close.
// Connections accepted from a TCP listener send without delay and are kept alive.
func TakeListener(listener net.Listener) (int, error) { return sys.TakeListener(listener) }

// TakePacketConn is TakeListener for a UDP or unixgram socket.
func TakePacketConn(conn net.PacketConn) (int, error) { return sys.TakePacketConn(conn) }

// Read reads into p, which must not be empty. It returns 0 and no error at the end of input, and syscall.EAGAIN
// where a blocking socket would wait.
func Read(fd int, p []byte) (int, error) { return sys.Read(fd, p) }

// Write sends as much of p as the kernel takes, and fails with syscall.EAGAIN if that is nothing.
func Write(fd int, p []byte) (int, error) { return sys.Write(fd, p) }

// Close releases fd.
func Close(fd int) { sys.Close(fd) }
