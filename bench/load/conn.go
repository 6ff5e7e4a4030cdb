package load

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"

	"github.com/hsha-go/hsha/bench/rawio"
)

// sources is how many addresses from 127.0.0.2 up the connections come from. Each has a whole range of ports, so
// neither open connections nor those in TIME_WAIT make the kernel search long for a free one. With many more, churn
// would not come round to the same addresses again, and could fill the kernel's connection tracking table.
const sources = 8

type conn struct {
	id, fd    int
	transient bool
	narrow    bool
	readable  bool
	hungUp    bool // a short read then does not mean that the socket is drained
	tls       *tls.Conn
	progress
}

// dial starts a connection. Until it is established, sends take nothing.
func (g *Generator) dial(c *conn) (err error) {
	if c.fd, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0); err != nil {
		return fmt.Errorf("opening a socket: %w", err)
	}
	g.dialed++
	err = errors.Join(
		unix.SetsockoptInt(c.fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1),
		unix.Bind(c.fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, byte(2 + g.dialed%sources)}}),
	)
	if err == nil && !c.transient { // neither option matters to a connection's first write
		err = errors.Join(
			unix.SetsockoptInt(c.fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
			// Reno is the cheapest for each packet, and always allowed.
			unix.SetsockoptString(c.fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno"),
		)
	}
	if err == nil && c.narrow {
		err = narrow(c.fd)
	}
	if err == nil {
		server := g.config.Server
		err = unix.Connect(c.fd, &unix.SockaddrInet4{Addr: server.Addr().As4(), Port: int(server.Port())})
	}
	if err != nil && !errors.Is(err, unix.EINPROGRESS) {
		return fmt.Errorf("connecting to %s: %w", g.config.Server, err)
	}
	return rawio.Watch(g.epoll, c.fd, c.id)
}

func (c *conn) close() {
	_ = unix.Close(c.fd)
	c.fd, c.readable = -1, false
}

// send returns how much the socket took.
func (c *conn) send(p []byte) (int, error) {
	if c.tls != nil {
		return c.tls.Write(p)
	}
	return rawio.Send(c.fd, p)
}

// receive returns 0 once the socket is drained.
func (c *conn) receive(p []byte) (int, error) {
	if c.tls == nil {
		return c.receivePlain(p)
	}
	n, err := c.tls.Read(p)
	if errors.Is(err, unix.EAGAIN) {
		return n, nil
	}
	return n, err
}

func (c *conn) receivePlain(p []byte) (int, error) {
	n, err := rawio.Receive(c.fd, p)
	c.readable = n == len(p) || n > 0 && c.hungUp
	if errors.Is(err, io.EOF) {
		return 0, errors.New("the server closed the connection")
	}
	return n, err
}
