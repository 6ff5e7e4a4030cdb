package netcal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"time"
)

const (
	ioSize     = 32 << 10
	firstPause = 25 * time.Millisecond
	maxPause   = time.Second
)

var errServerClosed = errors.New("the server closed the connection")

// stayConnected carries the client's calls over one connection after another, until ctx ends.
func (c *Client) stayConnected(ctx context.Context, conn net.Conn) {
	replied, err := c.exchange(ctx, conn)
	for failures := 0; ctx.Err() == nil; {
		if replied {
			failures = 0
		} else {
			failures++
		}
		if isPermanent(err) || failures >= cmp.Or(c.dialer.Attempts, defaultAttempts) {
			c.calls.fail(fmt.Errorf("netcal %s: %w", c.address, err))
			failures = 0
		}
		if failures > 0 {
			select {
			case <-time.After(min(firstPause<<min(failures-1, 10), maxPause)):
			case <-ctx.Done():
			}
		}
		for !c.calls.rewind() { // an idle client dials only when it is next called
			failures = 0
			select {
			case <-c.added:
			case <-ctx.Done():
				return
			}
		}
		replied = false
		if conn, err = c.dialer.Connect(ctx, c.address); err == nil {
			replied, err = c.exchange(ctx, conn)
		}
	}
}

// isPermanent says that another attempt would end the same way: the peer is no NetCal server, or it sent a TLS alert,
// which is how the refusal of a client certificate arrives.
func isPermanent(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return errors.Is(err, ErrProtocol) || ok && op.Op == "remote error"
}

// exchange uses a connection until it fails, closes it, and says whether it brought any reply.
func (c *Client) exchange(ctx context.Context, conn net.Conn) (replied bool, err error) {
	hangUp := func() { _ = conn.Close() }
	defer context.AfterFunc(ctx, hangUp)()
	readEnded := make(chan struct{})
	go func() {
		defer close(readEnded)
		defer hangUp()
		replied, err = c.readReplies(conn)
	}()
	c.writeRequests(conn, readEnded)
	<-readEnded // after a failed write there may still be replies to read, and then the cause
	return replied, err
}

func (c *Client) writeRequests(conn net.Conn, readEnded <-chan struct{}) {
	var frames []byte
	for {
		if frames = c.calls.appendUnsent(frames[:0], ioSize); len(frames) > 0 {
			if _, err := conn.Write(frames); err != nil {
				return
			}
			continue
		}
		select {
		case <-c.added:
			if len(c.calls.places) > 1 {
				runtime.Gosched() // there are several callers: let the runnable ones join this write
			}
		case <-readEnded:
			return
		}
	}
}

func (c *Client) readReplies(conn net.Conn) (replied bool, err error) {
	buffer := make([]byte, ioSize)
	for held := 0; ; {
		n, readErr := conn.Read(buffer[held:])
		taken, err := c.calls.deliver(buffer[:held+n])
		replied = replied || taken > 0
		if errors.Is(readErr, io.EOF) {
			readErr = errServerClosed
		}
		if err = cmp.Or(err, readErr); err != nil {
			return replied, err
		}
		held = copy(buffer, buffer[taken:held+n])
	}
}
