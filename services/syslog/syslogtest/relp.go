package syslogtest

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

// RELPClient is the sending side of RELP. One goroutine may send while another receives.
type RELPClient struct {
	net.Conn

	in             *bufio.Reader
	sent, answered int
}

// DialRELP connects and opens a session.
func DialRELP(address string) (*RELPClient, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	c := &RELPClient{Conn: conn, in: bufio.NewReader(conn)}
	if err = conn.SetDeadline(time.Now().Add(Patience)); err == nil {
		err = c.Send("open", "relp_version=0\ncommands=syslog")
	}
	if err == nil {
		err = c.Acknowledged()
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return c, nil
}

// Send writes one frame for each piece of data, all at once.
func (c *RELPClient) Send(command string, data ...string) error {
	var frames []byte
	for _, piece := range data {
		c.sent++
		frames = fmt.Appendf(frames, "%d %s %d", c.sent, command, len(piece))
		if piece != "" {
			frames = append(append(frames, ' '), piece...)
		}
		frames = append(frames, '\n')
	}
	_, err := c.Write(frames)
	return err
}

// Acknowledged reads the next frame, which must accept the oldest unanswered command.
func (c *RELPClient) Acknowledged() error {
	var transaction, length int
	var command string
	if _, err := fmt.Fscan(c.in, &transaction, &command, &length); err != nil {
		return err
	}
	data := make([]byte, min(length, 1)+length+1)
	if _, err := io.ReadFull(c.in, data); err != nil {
		return err
	}
	if transaction != c.answered+1 || command != "rsp" || !strings.HasPrefix(string(data), " 200 OK") {
		return fmt.Errorf("got %d %s%q, want the acknowledgement of %d", transaction, command, data, c.answered+1)
	}
	c.answered++
	return nil
}

// Rest reads what the server sends until it closes.
func (c *RELPClient) Rest() (string, error) {
	rest, err := io.ReadAll(c.in)
	return string(rest), err
}
