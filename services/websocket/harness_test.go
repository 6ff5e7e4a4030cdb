package websocket_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/subtle"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/internal/certs/certstest"
	"github.com/hsha-go/hsha/services/httpd"
	"github.com/hsha-go/hsha/services/websocket"
)

// patience bounds every wait. It is never part of what a test asserts.
const patience = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A model is one way to configure the engine, and to reach the application.
type model struct {
	name               string
	poller             hsha.Poller
	reactors           int
	inline, tls, route bool
}

var models = []model{
	{name: "default"},
	{name: "route", route: true},
	{name: "inline", inline: true},
	{name: "reactors", reactors: 3},
	{name: "poll", poller: hsha.Poll},
	{name: "select", poller: hsha.Select},
	{name: "uring", poller: hsha.Uring},
	{name: "uring+reactors+tls+route", poller: hsha.Uring, reactors: 2, tls: true, route: true},
	{name: "tls", tls: true},
	{name: "net", poller: hsha.Net},
	{name: "net+tls+route", poller: hsha.Net, tls: true, route: true},
}

func onEveryModel(t *testing.T, scenario func(*testing.T, *fixture)) {
	var running sync.WaitGroup
	for _, m := range models {
		// Not t.Parallel: these mostly wait, and that would run only as many as there are cores.
		running.Go(func() { t.Run(m.name, func(t *testing.T) { scenario(t, newFixture(t, m)) }) })
	}
	running.Wait()
}

// onEveryPool is for a scenario whose handlers block.
func onEveryPool(t *testing.T, scenario func(*testing.T, *fixture)) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		if !f.model.inline {
			scenario(t, f)
		}
	})
}

// A fixture is an echoing application that a scenario adjusts. The first dial starts it.
type fixture struct {
	t          *testing.T
	model      model
	app        *hsha.Server
	options    websocket.Options
	middleware func(http.Handler) http.Handler

	server    *hsha.Server
	address   string
	clientTLS *tls.Config
	opened    chan *hsha.Conn
	causes    chan error
}

func newFixture(t *testing.T, m model) *fixture {
	if runtime.GOOS != "linux" && m.poller != "" && m.poller != hsha.Net {
		t.Skip(m.poller, "needs Linux")
	}
	f := &fixture{t: t, model: m, opened: make(chan *hsha.Conn, 1000), causes: make(chan error, 1000)}
	f.middleware = func(h http.Handler) http.Handler { return h }
	f.app = &hsha.Server{
		Handler: echo, Inline: m.inline,
		OnOpen:  func(_ context.Context, c *hsha.Conn) error { f.opened <- c; return nil },
		OnClose: func(_ *hsha.Conn, cause error) { f.causes <- cause },
	}
	return f
}

func echo(_ context.Context, _ *hsha.Conn, message, reply []byte) ([]byte, error) {
	return append(reply, message...), nil
}

func (f *fixture) start() {
	f.t.Helper()
	s := websocket.NewServer(f.app, f.options)
	if f.model.route {
		route, err := websocket.NewRoute(f.app, f.options)
		check(f.t, err)
		s = httpd.NewServer(f.middleware(route))
		s.Workers = f.app.Workers
	}
	s.Poller, s.Reactors, s.Logger, f.server = f.model.poller, f.model.reactors, zerolog.Nop(), s
	if f.model.tls {
		authority := certstest.NewAuthority(f.t, "authority")
		s.TLS = &tls.Config{Certificates: []tls.Certificate{authority.Issue(f.t, "server").Certificate}}
		f.clientTLS = &tls.Config{ServerName: "localhost", RootCAs: authority.Pool()}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(f.t, err)
	f.address = listener.Addr().String()
	if err = s.Add(listener); s.Poller == hsha.Uring && (errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.ENOSYS)) {
		f.t.Skip(err)
	}
	check(f.t, err)
	f.t.Cleanup(func() {
		check(f.t, s.Close())
		_ = f.stop() // only waits for the hooks
	})
}

func (f *fixture) stop() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return f.server.Shutdown(ctx)
}

// handshake is the request of RFC 6455, 1.2, without its optional fields and last line.
const handshake = "GET /chat HTTP/1.1\r\nHost: server.example.com\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n" +
	"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n"

func requestWith(fields ...string) string {
	return handshake + strings.Join(append(fields, ""), "\r\n") + "\r\n"
}

// A client speaks in raw frames, so that it can break any rule.
type client struct {
	net.Conn
	t        *testing.T
	in       *bufio.Reader
	response *http.Response
}

// ask sends an HTTP request on a new connection, and reads the head of the response.
func (f *fixture) ask(request string) *client {
	f.t.Helper()
	if f.server == nil {
		f.start()
	}
	socket, err := net.Dial("tcp", f.address)
	check(f.t, err)
	f.t.Cleanup(func() { _ = socket.Close() })
	check(f.t, socket.SetDeadline(time.Now().Add(patience)))
	c := &client{Conn: socket, t: f.t}
	if f.model.tls {
		c.Conn = tls.Client(socket, f.clientTLS)
	}
	c.in = bufio.NewReader(c.Conn)
	c.send(request)
	c.response, err = http.ReadResponse(c.in, nil)
	check(f.t, err)
	return c
}

func (f *fixture) dial(fields ...string) *client {
	f.t.Helper()
	c := f.ask(requestWith(fields...))
	if c.response.StatusCode != http.StatusSwitchingProtocols {
		text, _ := io.ReadAll(c.response.Body)
		f.t.Fatalf("the handshake got %s: %s", c.response.Status, text)
	}
	return c
}

// refuses checks that the frames get only a Close with the code, and that a bystander is still served.
func (f *fixture) refuses(code int, frames string, fields ...string) {
	f.t.Helper()
	bystander, c := f.dial(), f.dial(fields...)
	c.send(frame(fin|text, "before"), frames, frame(fin|text, "after"))
	c.expect(fin|text, "before")
	c.expectClose(code)
	bystander.echoes("still here")
	_, _ = c.Close(), bystander.Close()
}

// The first byte of a frame.
const (
	fin, rsv1, rsv2, rsv3                 = 0x80, 0x40, 0x20, 0x10
	more, text, blob, closing, ping, pong = 0, 1, 2, 8, 9, 10
)

// frame is a client's frame, with a random mask.
func frame(first byte, payload string) string {
	b := []byte{first}
	switch size := len(payload); {
	case size < 126:
		b = append(b, 0x80|byte(size))
	case size < 1<<16:
		b = binary.BigEndian.AppendUint16(append(b, 0x80|126), uint16(size))
	default:
		b = binary.BigEndian.AppendUint64(append(b, 0x80|127), uint64(size))
	}
	mask := binary.BigEndian.AppendUint32(nil, rand.Uint32())
	b = append(b, mask...)
	masks := bytes.Repeat(mask, len(payload)/4+1)
	return string(b) + string(masks[:subtle.XORBytes(masks, masks, []byte(payload))])
}

func closeFrame(code int, reason string) string {
	return frame(fin|closing, string([]byte{byte(code >> 8), byte(code)})+reason)
}

func (c *client) send(parts ...string) {
	c.t.Helper()
	_, err := io.WriteString(c.Conn, strings.Join(parts, ""))
	check(c.t, err)
}

func (c *client) take(size int) []byte {
	c.t.Helper()
	data := make([]byte, size)
	_, err := io.ReadFull(c.in, data)
	check(c.t, err)
	return data
}

// read also checks that the frame has no mask, and the shortest form of its length.
func (c *client) read() (first byte, payload string) {
	c.t.Helper()
	head := c.take(2)
	size, least := int(head[1]), 0
	switch size {
	case 126:
		size, least = int(binary.BigEndian.Uint16(c.take(2))), 126
	case 127:
		size, least = int(binary.BigEndian.Uint64(c.take(8))), 1<<16
	}
	if head[1] > 127 || size < least {
		c.t.Fatalf("a frame starts with % x and has %d bytes", head, size)
	}
	return head[0], string(c.take(size))
}

func (c *client) expect(first byte, payload string) {
	c.t.Helper()
	if gotFirst, got := c.read(); gotFirst != first || got != payload {
		c.t.Fatalf("got %#x %.60q (%d bytes), want %#x %.60q (%d)", gotFirst, got, len(got), first, payload, len(payload))
	}
}

func (c *client) echoes(message string) {
	c.t.Helper()
	c.send(frame(fin|text, message))
	c.expect(fin|text, message)
}

// expectClose wants a Close frame, and then the end of input with no reset.
func (c *client) expectClose(code int) (reason string) {
	c.t.Helper()
	first, payload := c.read()
	if first != fin|closing || len(payload) < 2 || int(payload[0])<<8|int(payload[1]) != code {
		c.t.Fatalf("got %#x %.60q, want a Close with %d", first, payload, code)
	}
	c.expectEnd()
	return payload[2:]
}

func (c *client) expectEnd() {
	c.t.Helper()
	if rest, err := io.ReadAll(c.in); len(rest) > 0 || err != nil {
		c.t.Fatalf("got %.60q and %v, want the end of input", rest, err)
	}
}

var allNoise = sync.OnceValue(func() string {
	b := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return string(b)
})

func noise(size int) string { return allNoise()[:size] }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(patience):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}
