package load

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/hsha-go/hsha/bench/rawio"
)

// wire is the net.Conn under a tls.Conn, which uses only its Read and Write. It blocks during the handshake, whose
// errors are permanent. Afterwards a drained socket gives EAGAIN, which crypto/tls survives.
type wire struct {
	net.Conn
	conn        *conn
	established bool
}

func (c *conn) secure(config *tls.Config) error {
	under := &wire{conn: c}
	c.tls = tls.Client(under, config)
	if err := c.tls.Handshake(); err != nil {
		return fmt.Errorf("TLS handshake: %w", err)
	}
	under.established = true
	return nil
}

func (w *wire) Read(p []byte) (int, error) {
	if !w.established {
		if err := w.await(unix.POLLIN); err != nil {
			return 0, err
		}
	} else if !w.conn.readable {
		return 0, unix.EAGAIN
	}
	return w.conn.receivePlain(p)
}

func (w *wire) Write(p []byte) (int, error) {
	for sent := 0; ; {
		n, err := rawio.Send(w.conn.fd, p[sent:])
		if sent += n; err != nil || sent == len(p) {
			return sent, err
		}
		if err := w.await(unix.POLLOUT); err != nil {
			return sent, err
		}
	}
}

func (w *wire) await(events int16) error {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(w.conn.fd), Events: events}}, int(patience.Milliseconds()))
		switch {
		case errors.Is(err, unix.EINTR):
		case err == nil && n == 0:
			return os.ErrDeadlineExceeded
		default:
			return err
		}
	}
}

// Hellos returns a script for transient connections that sends a recorded ClientHello and waits for the ServerHello.
// The server does a handshake's key exchange and signature, while the load does no cryptography at all.
func Hellos() (*Script, error) {
	client, server := net.Pipe()
	defer func() { _ = server.Close() }()
	config := &tls.Config{ServerName: "localhost"}
	go func() { _ = tls.Client(client, config).Handshake() }() // fails once the pipe closes
	hello := make([]byte, 1<<14)
	n, err := server.Read(hello)
	if err != nil {
		return nil, fmt.Errorf("recording a ClientHello: %w", err)
	}
	script := NewScript(Exchange{Request: hello[:n]})
	script.Match = matchServerHello
	return script, nil
}

func matchServerHello(data, _ []byte) (int, Verdict) {
	const recordHeader, handshakeRecord, serverHello = 5, 22, 2
	switch {
	case len(data) <= recordHeader:
		return 0, Incomplete
	case data[0] != handshakeRecord || data[recordHeader] != serverHello:
		return 0, Wrong
	}
	return len(data), Right
}
