// Package uplink sends syslog messages to another server, by RELP or TCP, over a connection that an hsha server dials.
// That server is its own: it must outlast the log server's, and go on when waiting records have taken all their memory.
package uplink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/services/syslog/framing"
)

const (
	dialTimeout = 10 * time.Second
	// closeTimeout is how long a TCP receiver has to take what the kernel still holds for it.
	closeTimeout = 30 * time.Second
	// piece is how much is written at a time by TCP, and so the most that a broken connection makes it repeat.
	piece = 256 << 10
)

var (
	errHungUp = errors.New("the server closed the connection")
	errCutOff = errors.New("the next server may not have taken all that was sent before the connection was cut")
)

// A Link has at most one connection to its target. It belongs to one goroutine, and its methods block.
type Link struct {
	Target Target

	timeout time.Duration
	// server has dialled the current connection, and ends with it.
	server  *hsha.Server
	current *connection
	frames  []byte
	// cutOff says that a caller gave up on the last connection, with what the kernel still held for a TCP receiver.
	cutOff bool
}

type connection struct {
	*hsha.Conn

	closed chan struct{}
	cause  error // set before closed is
	window window
}

// New returns a link that has not dialled yet. By RELP, a server that answers nothing for the timeout has failed.
func New(target Target, timeout time.Duration) (*Link, error) {
	if _, err := target.LoadTLS(); err != nil {
		return nil, err
	}
	return &Link{Target: target, timeout: timeout}, nil
}

// Connect dials unless the link has a connection. Each time it looks the name up and reads the certificates anew.
func (l *Link) Connect(ctx context.Context) error {
	if l.current != nil && l.current.Context().Err() == nil && l.current.window.usable() {
		return nil
	}
	l.drop()
	c := &connection{closed: make(chan struct{}), window: window{progress: make(chan struct{}, 1)}}
	server, err := l.newServer(c)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	began := time.Now()
	if c.Conn, err = server.Dial(ctx, l.Target.Address); err != nil {
		_ = server.Close()
		return err
	}
	if l.current, l.server, l.cutOff = c, server, false; !l.Target.RELP {
		err = c.awaitRefusal(time.Since(began))
	} else if _, err = l.command(ctx, "open", [][]byte{[]byte(offers)}); err != nil {
		err = fmt.Errorf("open a RELP session: %w", err)
	}
	if err != nil {
		l.drop()
	}
	return err
}

// awaitRefusal is for a receiver that closes only once the connection stands, as TLS 1.3 does over a client's
// certificate, or a proxy that has no back end. By TCP, whatever was sent before that would be lost unnoticed.
func (c *connection) awaitRefusal(dialling time.Duration) error {
	const least, most = 200 * time.Millisecond, 2 * time.Second
	select {
	case <-c.closed:
		return c.cause
	case <-time.After(min(max(2*dialling, least), most)):
		return nil
	}
}

func (l *Link) newServer(c *connection) (server *hsha.Server, err error) {
	server = &hsha.Server{
		Inline: true, Logger: zerolog.Nop(),
		// A receiver may pause for as long as it needs, and the size of a batch is the caller's to bound.
		Limits: hsha.Limits{MaxMemory: hsha.Off, MaxPending: hsha.Off, WriteTimeout: hsha.Off},
		Codec:  framing.RELP(),
		Handler: func(_ context.Context, _ *hsha.Conn, answers, _ []byte) ([]byte, error) {
			c.window.note(answers)
			return nil, nil
		},
		OnClose: func(_ *hsha.Conn, cause error) {
			c.cause = cmp.Or(cause, errHungUp)
			close(c.closed)
		},
	}
	if !l.Target.RELP {
		// Nothing answers by TCP. With so little room, a push waits until all before it have been written.
		server.Limits.MaxPending = 1
	}
	server.TLS, err = l.Target.LoadTLS()
	return server, err
}

func (l *Link) drop() {
	if l.current != nil {
		_ = l.server.Close()
		<-l.current.closed
		l.current = nil
	}
}

// Send follows a Connect. It returns once the server has acknowledged the messages, or by TCP once the kernel has
// them. It removes from the list, in place, those that have got that far.
func (l *Link) Send(ctx context.Context, messages [][]byte) (left [][]byte, err error) {
	if l.Target.RELP {
		left, err = l.command(ctx, "syslog", messages)
	} else {
		left, err = l.stream(ctx, messages)
		l.cutOff = err != nil && ctx.Err() != nil
	}
	if err != nil {
		l.drop()
	}
	return left, err
}

// stream counts octets, so that a message may have several lines.
func (l *Link) stream(ctx context.Context, messages [][]byte) (left [][]byte, err error) {
	sent := 0
	for next := 0; next < len(messages) && err == nil; {
		for l.frames = l.frames[:0]; next < len(messages) && len(l.frames) < piece; next++ {
			l.frames = appendCounted(l.frames, messages[next])
		}
		if err = l.push(ctx, l.frames); err == nil {
			err = l.push(ctx, nil)
		}
		if err == nil {
			sent = next
		}
	}
	return slices.Delete(messages, 0, sent), err
}

func appendCounted(dst, data []byte) []byte {
	return append(append(strconv.AppendInt(dst, int64(len(data)), 10), ' '), data...)
}

// push gives the cause of a close, where the connection would say only that it is closed.
func (l *Link) push(ctx context.Context, frames []byte) error {
	err := l.current.SendContext(ctx, frames)
	if err == nil || ctx.Err() != nil {
		return err
	}
	select {
	case <-l.current.closed:
		return l.current.cause
	case <-time.After(time.Second):
		return errHungUp
	}
}

// Close fails if a TCP receiver may not have taken all that Send wrote.
func (l *Link) Close() error {
	if l.cutOff {
		return errCutOff
	}
	if l.current == nil {
		return nil
	}
	defer l.drop()
	if l.Target.RELP {
		ctx, cancel := context.WithTimeout(context.Background(), 250*time.Millisecond)
		defer cancel()
		_, _ = l.command(ctx, "close", [][]byte{nil}) // a courtesy, since nothing is owed
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return l.server.Shutdown(ctx)
}
