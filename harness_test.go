package hsha_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/hsha-go/hsha"
)

// patience bounds every wait. It is never part of what a test asserts.
const patience = 30 * time.Second

func TestMain(m *testing.M) {
	time.Sleep(time.Nanosecond) // a first timer makes the runtime open its own descriptors, before any are counted
	// The tests that call t.Parallel mostly wait, so the number of cores need not limit them.
	_ = flag.Set("test.parallel", "32")
	goleak.VerifyTestMain(m)
}

// A model is one way to configure the engine. Every scenario runs on each.
type model struct {
	name     string
	poller   hsha.Poller
	reactors int
	inline   bool
	tls      bool
	wrapped  bool // the listener hides its descriptor
}

var models = []model{
	{name: "default"},
	{name: "inline", inline: true},
	{name: "reactors", reactors: 3},
	{name: "poll", poller: hsha.Poll},
	{name: "select", poller: hsha.Select},
	{name: "uring", poller: hsha.Uring},
	{name: "uring+reactors+tls", poller: hsha.Uring, reactors: 2, tls: true},
	{name: "poll+tls", poller: hsha.Poll, tls: true},
	{name: "tls", tls: true},
	{name: "net", poller: hsha.Net},
	{name: "net+reactors+tls", poller: hsha.Net, reactors: 2, tls: true},
	{name: "wrapped", wrapped: true},
}

// onNet reports whether package net does the I/O, with no kernel to ask.
func (m model) onNet() bool { return m.poller == hsha.Net || runtime.GOOS != "linux" }

// onEveryModel runs a scenario whose handlers never block, on all models at once.
func onEveryModel(t *testing.T, scenario func(*testing.T, *fixture)) {
	runModels(t, true, true, scenario)
}

// onEveryPool runs a scenario whose handlers block.
func onEveryPool(t *testing.T, scenario func(*testing.T, *fixture)) {
	runModels(t, false, true, scenario)
}

// onEachModelAlone runs a scenario that looks at the whole process.
func onEachModelAlone(t *testing.T, scenario func(*testing.T, *fixture)) {
	runModels(t, true, false, scenario)
}

func runModels(t *testing.T, inlineToo, parallel bool, scenario func(*testing.T, *fixture)) {
	checkDescriptors(t)
	var running sync.WaitGroup
	for _, m := range models {
		if m.inline && !inlineToo {
			continue
		}
		// Not t.Parallel: these mostly wait, and that would run only as many as there are cores.
		running.Go(func() { t.Run(m.name, func(t *testing.T) { scenario(t, newFixture(t, m)) }) })
		if !parallel {
			running.Wait()
		}
	}
	running.Wait()
}

// inParallel is t.Parallel, after which the test's descriptors are counted together with those of the others.
func inParallel(t *testing.T) {
	t.Parallel()
	checkDescriptors(t)
}

// counted is the tests that are running under checkDescriptors, and what was open before the first of them.
var counted struct {
	sync.Mutex
	tests, descriptors int
}

// checkDescriptors wants a test to close what it opens. The count is the process's, so of tests that overlap, the last
// to end checks for all.
func checkDescriptors(t *testing.T) {
	counted.Lock()
	defer counted.Unlock()
	if counted.tests++; counted.tests == 1 {
		counted.descriptors = openDescriptors(t)
	}
	t.Cleanup(func() {
		counted.Lock()
		defer counted.Unlock()
		if counted.tests--; counted.tests == 0 {
			eventually(t, "descriptors are closed", func() bool { return openDescriptors(t) <= counted.descriptors })
		}
	})
}

// openDescriptors is 0 where there is no list of them.
func openDescriptors(t *testing.T) int {
	entries, err := os.ReadDir("/dev/fd")
	if err != nil && runtime.GOOS == "linux" {
		t.Fatal(err)
	}
	return len(entries)
}

// needsSecondLoopback skips a test where only 127.0.0.1 is local, as on macOS.
func needsSecondLoopback(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.2:0")
	if err != nil {
		t.Skip(err)
	}
	check(t, listener.Close())
}

// A fixture is a server that a scenario adjusts and then starts. Its default handler obeys the commands in handle.
type fixture struct {
	*hsha.Server
	t         *testing.T
	model     model
	network   string
	address   string
	clientTLS *tls.Config
	log       lockedBuffer

	handled, waiting atomic.Int64
	gate             chan struct{}
	openGate         func()
	causes           chan error
}

func newFixture(t *testing.T, m model) *fixture {
	if runtime.GOOS != "linux" && m.poller != "" && m.poller != hsha.Net {
		t.Skip(m.poller, "needs Linux")
	}
	f := &fixture{t: t, model: m, network: "tcp", address: "127.0.0.1:0", gate: make(chan struct{})}
	f.openGate = sync.OnceFunc(func() { close(f.gate) })
	f.Server = &hsha.Server{Handler: f.handle, Poller: m.poller, Reactors: m.reactors, Inline: m.inline}
	f.Logger = zerolog.New(&f.log).Level(zerolog.InfoLevel)
	if m.tls {
		f.TLS, f.clientTLS = tlsConfigs(t)
	}
	return f
}

var errAsked = errors.New("asked to fail")

func (f *fixture) handle(ctx context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
	f.handled.Add(1)
	command, argument, _ := bytes.Cut(request, []byte(" "))
	switch string(command) {
	case "wait":
		f.waiting.Add(1)
		<-f.gate
	case "await-context":
		f.waiting.Add(1)
		<-ctx.Done()
		f.waiting.Add(-1)
		return append(reply, ctx.Err().Error()...), nil
	case "big":
		size, _ := strconv.Atoi(string(argument))
		return append(reply, bytes.Repeat([]byte("x"), size)...), nil
	case "silent":
		return nil, nil
	case "fail":
		return nil, errAsked
	case "panic":
		panic("asked to panic")
	case "goexit":
		runtime.Goexit()
	case "quit":
		return append(reply, "bye"...), hsha.ErrClose
	}
	return append(reply, request...), nil
}

func (f *fixture) answerErrors() {
	f.OnError = func(_ *hsha.Conn, err error, _, reply []byte) ([]byte, bool) {
		return fmt.Appendf(reply, "error: %v", err), true
	}
}

func (f *fixture) recordCauses() {
	f.causes = make(chan error, 10000)
	f.OnClose = func(_ *hsha.Conn, cause error) { f.causes <- cause }
}

func (f *fixture) expectCause(want error) {
	f.t.Helper()
	if got := receive(f.t, f.causes); !errors.Is(got, want) {
		f.t.Fatalf("closed with %v, want %v", got, want)
	}
}

func (f *fixture) useUnixSocket() {
	folder, err := os.MkdirTemp("", "hsha") // the test's own may be too long for a socket's path
	check(f.t, err)
	f.t.Cleanup(func() { _ = os.RemoveAll(folder) })
	f.network, f.address = "unix", filepath.Join(folder, "s")
}

func (f *fixture) listen() net.Listener {
	f.t.Helper()
	listener, err := net.Listen(f.network, f.address)
	check(f.t, err)
	f.address = listener.Addr().String()
	if f.model.wrapped {
		return struct{ net.Listener }{listener}
	}
	return listener
}

func (f *fixture) start() {
	f.t.Helper()
	listener := f.listen()
	f.serve(func() error { return f.Serve(listener) }, listener)
}

// serve also checks, at the end of the test, that the server stops and gives back all of its budget.
func (f *fixture) serve(serve func() error, socket io.Closer) {
	f.t.Helper()
	if err := f.Start(); err != nil {
		_ = socket.Close()
		if f.Poller == hsha.Uring && (errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.ENOSYS)) {
			f.t.Skip(err)
		}
		f.t.Fatal(err)
	}
	served := make(chan error, 1)
	go func() { served <- serve() }()
	eventually(f.t, "the socket is served", func() bool { return f.Stats().Listeners == 1 })
	f.t.Cleanup(func() {
		f.openGate()
		check(f.t, f.Close())
		check(f.t, f.stop())
		if err := receive(f.t, served); !errors.Is(err, hsha.ErrServerClosed) {
			f.t.Errorf("Serve returned %v", err)
		}
		if stats := f.Stats(); stats.Buffered != 0 || stats.Conns != 0 {
			f.t.Errorf("the stopped server holds %d bytes and %d connections", stats.Buffered, stats.Conns)
		}
	})
}

func (f *fixture) stop() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return errors.Join(f.Shutdown(ctx), ctx.Err())
}

func (f *fixture) stopInBackground() <-chan error {
	stopped := make(chan error, 1)
	go func() { stopped <- f.stop() }()
	return stopped
}

func (f *fixture) awaitWaiting(count int64) {
	f.t.Helper()
	eventually(f.t, fmt.Sprint(count, " handlers wait"), func() bool { return f.waiting.Load() == count })
}

func (f *fixture) awaitConns(count int) {
	f.t.Helper()
	eventually(f.t, fmt.Sprint(count, " connections are open"), func() bool { return f.Stats().Conns == count })
}

func (f *fixture) awaitState(state string, count int) {
	f.t.Helper()
	eventually(f.t, fmt.Sprint(count, " connections are ", state), func() bool {
		conns, err := f.Conns(f.t.Context())
		check(f.t, err)
		return len(slices.DeleteFunc(conns, func(c hsha.ConnInfo) bool { return c.State != state })) >= count
	})
}

// probe checks that a new, well-behaved connection is answered.
func (f *fixture) probe() {
	f.t.Helper()
	c := f.dial()
	c.ask("probe", "probe")
	c.close()
}

type client struct {
	net.Conn
	t      *testing.T
	socket net.Conn
	reader *bufio.Reader
}

func (f *fixture) dialPlain() *client {
	f.t.Helper()
	socket, err := net.DialTimeout(f.network, f.address, patience)
	check(f.t, err)
	check(f.t, socket.SetDeadline(time.Now().Add(patience)))
	c := &client{Conn: socket, t: f.t, socket: socket, reader: bufio.NewReader(socket)}
	f.t.Cleanup(c.close)
	return c
}

func (f *fixture) dial() *client {
	f.t.Helper()
	return f.secure(f.dialPlain())
}

func (f *fixture) secure(c *client) *client {
	f.t.Helper()
	if f.clientTLS != nil {
		secured := tls.Client(c.socket, f.clientTLS)
		check(f.t, secured.Handshake())
		c.Conn, c.reader = secured, bufio.NewReader(secured)
	}
	return c
}

func (c *client) send(text string) {
	c.t.Helper()
	_, err := io.WriteString(c, text)
	check(c.t, err)
}

// sendInBackground ignores errors: what matters is what the test then reads.
func (c *client) sendInBackground(text string, times int, after func()) {
	var sender sync.WaitGroup
	c.t.Cleanup(func() { c.close(); sender.Wait() })
	sender.Go(func() {
		data := []byte(text)
		for range times {
			if _, err := c.Write(data); err != nil {
				return
			}
		}
		if after != nil {
			after()
		}
	})
}

func (c *client) line() string {
	c.t.Helper()
	_ = c.socket.SetDeadline(time.Now().Add(patience)) // a closed one fails below
	line, err := c.reader.ReadString('\n')
	check(c.t, err)
	return strings.TrimSuffix(line, "\n")
}

func (c *client) expect(lines ...string) {
	c.t.Helper()
	for _, want := range lines {
		if got := c.line(); got != want {
			c.t.Fatalf("got %.80q (%d bytes), want %.80q (%d)", got, len(got), want, len(want))
		}
	}
}

func (c *client) ask(request, want string) {
	c.t.Helper()
	c.send(request + "\n")
	c.expect(want)
}

// expectEnd wants a clean end of input: no more bytes and no reset.
func (c *client) expectEnd() {
	c.t.Helper()
	if rest, err := io.ReadAll(c.reader); len(rest) > 0 || err != nil {
		c.t.Fatalf("got %.80q and error %v, want a clean end", rest, err)
	}
}

func (c *client) closeWrite() { _ = c.Conn.(interface{ CloseWrite() error }).CloseWrite() }

func (c *client) close() { _ = c.socket.Close() }

func (c *client) reset() {
	_ = c.socket.(*net.TCPConn).SetLinger(0)
	c.close()
}

func numbered(count int) (lines []string, text string) {
	for i := range count {
		lines = append(lines, "n"+strconv.Itoa(i))
	}
	return lines, strings.Join(lines, "\n") + "\n"
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(patience):
		t.Fatal("gave up waiting")
		panic("unreachable")
	}
}

type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) count(text string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.text.String(), text)
}
