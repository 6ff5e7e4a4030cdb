package httpd

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/hshatest"
)

const patience = 20 * time.Second

func TestMain(m *testing.M) {
	// The parallel tests mostly wait, so their number need not follow the cores.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// serve runs h until the test ends, and then requires a clean stop, which a reply that is never done would prevent.
func serve(t testing.TB, h http.HandlerFunc, settings ...func(*hsha.Server)) (address string) {
	t.Helper()
	return serveWith(t, NewServer(h), settings...)
}

func serveWith(t testing.TB, server *hsha.Server, settings ...func(*hsha.Server)) (address string) {
	t.Helper()
	server.Logger = zerolog.Nop()
	for _, set := range settings {
		set(server)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if err := server.Shutdown(ctx); err != nil {
			t.Errorf("Shutdown: %v", err)
		}
		if err := <-served; !errors.Is(err, hsha.ErrServerClosed) {
			t.Errorf("Serve: %v", err)
		}
	})
	return listener.Addr().String()
}

// serveOnClock is serveWith for a synctest bubble, in which no timeout can pass while anything is at work.
func serveOnClock(t *testing.T, server *hsha.Server, settings ...func(*hsha.Server)) (connect func() *client) {
	t.Helper()
	server.Logger = zerolog.Nop()
	for _, set := range settings {
		set(server)
	}
	h := hshatest.Serve(t, server)
	return func() *client {
		conn, err := h.DialFrom(netip.MustParseAddr("127.0.0.1"))
		must(t, err)
		return newClient(t, conn)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		t.Fatal("timed out")
		panic("unreachable")
	}
}

// A client writes raw requests and parses the responses.
type client struct {
	net.Conn
	t      testing.TB
	reader *bufio.Reader
}

func dial(t testing.TB, address string) *client {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	must(t, err)
	return newClient(t, conn)
}

func newClient(t testing.TB, conn net.Conn) *client {
	t.Helper()
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	t.Cleanup(func() { _ = conn.Close() })
	return &client{conn, t, bufio.NewReader(conn)}
}

func (c *client) CloseWrite() error { return c.Conn.(*net.TCPConn).CloseWrite() }

func (c *client) send(text string) *client {
	c.t.Helper()
	_, err := io.WriteString(c, text)
	must(c.t, err)
	return c
}

// head reads a response up to its body.
func (c *client) head(method string) *http.Response {
	c.t.Helper()
	response, err := http.ReadResponse(c.reader, &http.Request{Method: method})
	must(c.t, err)
	return response
}

// expect reads a whole response, which must have the status and the body.
func (c *client) expect(status int, body string) *http.Response {
	c.t.Helper()
	response := c.head(http.MethodGet)
	got, err := io.ReadAll(response.Body)
	must(c.t, err)
	if response.StatusCode != status || string(got) != body {
		c.t.Fatalf("got %d %.100q, want %d %.100q", response.StatusCode, got, status, body)
	}
	return response
}

func (c *client) expectRefusal(r *refusal) {
	c.t.Helper()
	response := c.head(http.MethodGet)
	got, err := io.ReadAll(response.Body)
	must(c.t, err)
	if want := response.Status + ": " + r.reason + "\n"; response.StatusCode != r.status || string(got) != want ||
		!response.Close {
		c.t.Fatalf("got %s %.100q, close %v; want %d %q", response.Status, got, response.Close, r.status, r.reason)
	}
	c.expectEOF()
}

func (c *client) expectEOF() {
	c.t.Helper()
	if rest, err := io.ReadAll(c.reader); err != nil || len(rest) > 0 {
		c.t.Fatalf("got %.100q, %v; want a clean close", rest, err)
	}
}

func getPath(path string) string { return "GET " + path + " HTTP/1.1\r\nHost: h\r\n\r\n" }

// echo answers with the request's path and body, or not at all if it cannot read that.
func echo(w http.ResponseWriter, r *http.Request) {
	if body, err := io.ReadAll(r.Body); err == nil {
		_, _ = io.WriteString(w, r.URL.Path+string(body))
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// testTLS returns a server's configuration that offers h2 first, and a client that trusts it and prefers HTTP/2.
func testTLS(t *testing.T) (*tls.Config, *http.Client) {
	t.Helper()
	certified := httptest.NewUnstartedServer(nil)
	certified.EnableHTTP2 = true
	certified.StartTLS()
	t.Cleanup(certified.Close)
	return &tls.Config{Certificates: certified.TLS.Certificates, NextProtos: []string{"h2", "http/1.1"}},
		certified.Client()
}

// A logBook keeps what a server logs.
type logBook struct {
	mu    sync.Mutex
	lines strings.Builder
}

func (l *logBook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines.Write(p)
}

func (l *logBook) await(t *testing.T, text string) {
	t.Helper()
	eventually(t, "the log has "+text, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return strings.Contains(l.lines.String(), text)
	})
}

func observed(h http.Handler, observe func(Outcome)) *hsha.Server {
	return Options{Observe: observe}.NewServer(h)
}
