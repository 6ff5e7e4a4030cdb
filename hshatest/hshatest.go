// Package hshatest runs an [hsha.Server] in a test, with no sockets and on a clock that the test advances.
// The engine is the real one, so framing, order, limits, timeouts and hooks behave as they do in production.
//
//	hshatest.Run(t, srv, func(t *testing.T, h *hshatest.Harness) {
//		c := h.Dial()
//		c.Send("hello\n")
//		if got := c.Received(); got != "HELLO\n" {
//			t.Errorf("got %q", got)
//		}
//		h.Advance(time.Minute)
//		if !c.Closed() {
//			t.Error("the idle timeout did not fire")
//		}
//	})
//
// The test runs in a [testing/synctest] bubble, so the clock is also that of time.Sleep, timers and contexts in
// handlers. Channels and goroutines that handlers wait on must be made inside the bubble: see [Serve].
package hshatest

import (
	"context"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/internal/memnet"
)

// A Harness is the network around one server. Its methods and its connections' are for the test's goroutine.
// Each returns once the server has done all that it can without time passing.
type Harness struct {
	t        *testing.T
	server   *hsha.Server
	listener memnet.Listener
}

// Run serves srv, which must not have served before, during test. Then it closes the server.
func Run(t *testing.T, srv *hsha.Server, test func(t *testing.T, h *Harness)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, Serve(t, srv)) })
}

// Serve is [Run] for a test that is in a [synctest.Test] of its own, as it must be to build a server that has channels
// or goroutines. The server closes when that test ends.
func Serve(t *testing.T, srv *hsha.Server) *Harness {
	t.Helper()
	h := &Harness{t: t, server: srv}
	served := make(chan error, 1)
	go func() { served <- srv.Serve(&h.listener) }()
	synctest.Wait()
	if len(served) > 0 {
		t.Fatalf("hshatest: %v", <-served)
	}
	t.Cleanup(h.close)
	return h
}

// close lets time run for handlers that are still asleep, since the bubble's clock stops with its test.
func (h *Harness) close() {
	const patience = 24 * time.Hour
	_ = h.server.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := h.server.Shutdown(ctx); err != nil {
		h.t.Errorf("hshatest: a handler has not returned: %v", err)
	}
}

// Advance moves the clock, firing the timers and timeouts on the way.
func (h *Harness) Advance(d time.Duration) {
	h.settle()
	time.Sleep(d)
	h.settle()
}

func (h *Harness) settle() {
	for synctest.Wait(); h.listener.Idle(); {
		synctest.Wait()
	}
	synctest.Wait()
}

// Dial opens a connection.
func (h *Harness) Dial() *Conn {
	h.t.Helper()
	pipe, err := h.listener.Dial(netip.Addr{})
	if err != nil {
		h.t.Fatalf("hshatest: %v", err)
	}
	h.settle()
	return &Conn{harness: h, pipe: pipe}
}

// DialFrom opens a connection from an IP address, for a real client library. Any goroutine may call it. The connection
// blocks as a socket does, and the clock moves by itself whenever everything in the test is waiting.
func (h *Harness) DialFrom(ip netip.Addr) (net.Conn, error) {
	pipe, err := h.listener.Dial(ip)
	if err != nil {
		return nil, err
	}
	return memnet.NewConn(pipe, net.TCPAddrFromAddrPort(pipe.ClientAddr)), nil
}

// BackEnd stands in for what the server reaches at an address, with an [hsha.Client] or [hsha.Server.Dial].
// Any other address refuses connections, as this one does once it is closed, which the end of the test does.
func (h *Harness) BackEnd(address string) net.Listener {
	backEnd := h.listener.BackEnd(address)
	h.t.Cleanup(func() { _ = backEnd.Close() })
	return backEnd
}

// A Conn is the client's end of a connection. It reads only when asked: with 64 KiB unread, the server's output is
// stuck, as behind a slow peer.
type Conn struct {
	harness *Harness
	pipe    *memnet.Pipe
}

// Send writes data. It never blocks: what the server will not read yet waits for it.
func (c *Conn) Send(data string) {
	c.pipe.Up.Add([]byte(data))
	c.settle()
}

// Received returns what the server has sent since the last call.
func (c *Conn) Received() string {
	var all strings.Builder
	chunk := make([]byte, memnet.Window)
	for c.harness.settle(); c.pipe.Down.Readable(); c.settle() {
		n, err := c.pipe.Down.Read(chunk)
		if err != nil {
			break
		}
		all.Write(chunk[:n])
	}
	return all.String()
}

// CloseWrite ends the client's input, as a half-close does.
func (c *Conn) CloseWrite() {
	c.pipe.Up.End(io.EOF)
	c.settle()
}

// Reset drops the connection abruptly.
func (c *Conn) Reset() {
	c.pipe.Reset()
	c.pipe.Down.End(net.ErrClosed)
	c.settle()
}

// Closed reports whether the server has ended its output.
func (c *Conn) Closed() bool {
	c.harness.settle()
	return c.pipe.Down.Ended()
}

func (c *Conn) settle() {
	c.pipe.Notify()
	c.harness.settle()
}
