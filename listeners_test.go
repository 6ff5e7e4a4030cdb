package hsha_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/netutil"

	"github.com/hsha-go/hsha"
)

// startWrapped serves what wrap makes of a listener.
func (f *fixture) startWrapped(wrap func(net.Listener) net.Listener) {
	f.t.Helper()
	listener := wrap(f.listen())
	f.serve(func() error { return f.Serve(listener) }, listener)
}

// An acceptor is a listener with an Accept of the test's own.
type acceptor struct {
	net.Listener
	accept func() (net.Conn, error)
}

func (a acceptor) Accept() (net.Conn, error) { return a.accept() }

func TestALimitListenerGetsItsPlacesBack(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.startWrapped(func(l net.Listener) net.Listener { return netutil.LimitListener(l, 1) })
		first, second, third := f.dial(), f.dialPlain(), f.dialPlain()
		if first.ask("a", "a"); f.Stats().Accepted != 1 {
			t.Errorf("%d connections were accepted", f.Stats().Accepted)
		}
		first.close()
		f.secure(second).ask("b", "b")
		second.reset()
		f.secure(third).ask("c", "c")
	})
}

func (f *fixture) startBehindTLSListener() {
	var config *tls.Config
	config, f.clientTLS = tlsConfigs(f.t)
	f.startWrapped(func(l net.Listener) net.Listener { return tls.NewListener(l, config) })
}

func TestATLSListenerIsServedAndASilentPeerHoldsUpNobody(t *testing.T) {
	for _, poller := range []hsha.Poller{"", hsha.Net} {
		f := newFixture(t, model{poller: poller})
		f.startBehindTLSListener()
		f.dialPlain()
		c, line := f.dial(), strings.Repeat("x", 500_000)
		c.sendInBackground(line+"\n", 10, c.closeWrite)
		for range 10 {
			c.expect(line)
		}
		c.expectEnd()
		check(t, f.stop())
	}
}

func TestATLSListenersHandshakeHasATimeLimit(t *testing.T) {
	f := newFixture(t, model{})
	f.Limits.ReadTimeout = 20 * time.Millisecond
	f.recordCauses()
	f.startBehindTLSListener()
	f.dialPlain()
	f.expectCause(context.DeadlineExceeded)
}

func TestAWrapperCannotMakeACutLookWhole(t *testing.T) {
	f := newFixture(t, model{})
	f.startBehindTLSListener()
	c := f.dial()
	c.send("await-context\n")
	f.awaitWaiting(1)
	check(t, f.Close())
	if _, err := io.ReadAll(c.reader); err == nil {
		t.Error("the peer saw a clean end")
	}
}

// A pipeListener's connections have no descriptor, no buffer and no half-close.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, io.ErrClosedPipe
	}
}

func (l *pipeListener) Close() error { l.once.Do(func() { close(l.closed) }); return nil }
func (*pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe", Name: "pipe"} }

func (f *fixture) startOnPipes() (dial func() *client) {
	l := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	f.serve(func() error { return f.Serve(l) }, l)
	return func() *client {
		near, far := net.Pipe()
		l.conns <- far
		check(f.t, near.SetDeadline(time.Now().Add(patience)))
		c := &client{Conn: near, t: f.t, socket: near, reader: bufio.NewReader(near)}
		f.t.Cleanup(c.close)
		return c
	}
}

func TestAStopWaitsUntilAPipeIsRead(t *testing.T) {
	f := newFixture(t, model{reactors: 2})
	c := f.startOnPipes()()
	c.send("owed\n")
	stopped := f.stopInBackground()
	if f.awaitState("lingering", 1); len(stopped) > 0 {
		t.Fatal("the stop has ended")
	}
	c.expect("owed")
	c.expectEnd()
	check(t, receive(t, stopped))
}

func TestAReplyThatAPipeNeverTakesIsReported(t *testing.T) {
	f := newFixture(t, model{})
	f.startOnPipes()().send("owed\n")
	eventually(t, "the reply is made", func() bool { return f.Stats().BytesWritten > 0 })
	if err := f.stopWithin(time.Millisecond); !errors.Is(err, context.DeadlineExceeded) ||
		!strings.Contains(err.Error(), "5 bytes") {
		t.Errorf("got %v", err)
	}
}

func TestAShortReplyThatAPipeNeverTakesTimesOut(t *testing.T) {
	f := newFixture(t, model{})
	f.Limits.WriteTimeout = 50 * time.Millisecond
	f.recordCauses()
	f.startOnPipes()().send("owed\n")
	f.expectCause(hsha.ErrWriteTimeout)
}

func TestAnIdleConnectionOnNetHoldsNothingThatIsCounted(t *testing.T) {
	f := newFixture(t, model{poller: hsha.Net})
	f.start()
	// One of these ends where a read does, which leaves the next read waiting with a larger buffer.
	for _, size := range []int{1 << 10, 17 << 10, 273 << 10, 500_000} {
		line := strings.Repeat("x", size-1)
		f.dial().ask(line, line)
	}
	eventually(t, "the buffers are given up", func() bool { return f.Stats().Buffered == 0 })
}

// A reticentConn does not know its peer until that has sent something, as behind a proxy.
type reticentConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c reticentConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c reticentConn) RemoteAddr() net.Addr {
	_, _ = c.reader.Peek(1)
	return c.Conn.RemoteAddr()
}

func TestAConnectionThatIsSlowToTellItsAddressHoldsUpNobody(t *testing.T) {
	f := newFixture(t, model{})
	f.Handler = tellAddresses
	f.startWrapped(func(l net.Listener) net.Listener {
		return acceptor{l, func() (net.Conn, error) {
			conn, err := l.Accept()
			return reticentConn{conn, bufio.NewReader(conn)}, err
		}}
	})
	silent, late, prompt := f.dial(), f.dial(), f.dial()
	for _, c := range []*client{prompt, late} {
		c.ask("me", "me "+c.LocalAddr().String()+" "+f.address)
	}
	check(t, f.stop())
	silent.expectEnd()
}

func TestAFailedAcceptIsLoggedAndTriedAgain(t *testing.T) {
	f, failed := newFixture(t, model{}), false
	f.startWrapped(func(l net.Listener) net.Listener {
		return acceptor{l, func() (net.Conn, error) {
			if !failed {
				failed = true
				return nil, errAsked
			}
			return l.Accept()
		}}
	})
	f.probe()
	if check(t, f.stop()); f.log.count(errAsked.Error()) != 1 {
		t.Errorf("the log is %s", &f.log.text)
	}
}

func TestAWrappedPacketConnIsServed(t *testing.T) {
	f := newFixture(t, model{})
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	check(t, err)
	f.serve(func() error { return f.ServePacket(struct{ net.PacketConn }{socket}) }, socket)
	f.network, f.address = "udp", socket.LocalAddr().String()
	c := f.dialPlain()
	c.send("wait")
	stopped := f.stopInBackground()
	eventually(t, "the stop has begun", func() bool { return f.Stats().Listeners == 0 })
	f.openGate()
	if n, err := c.Read(make([]byte, 9)); n != len("wait") {
		t.Errorf("got %d bytes of the reply that was owed, and %v", n, err)
	}
	check(t, receive(t, stopped))
}

func TestALinuxPollerIsRefusedByNameElsewhere(t *testing.T) {
	if runtime.GOOS == "linux" {
		t.Skip("this is Linux")
	}
	for _, poller := range []hsha.Poller{hsha.Epoll, hsha.Poll, hsha.Select, hsha.Uring} {
		err := (&hsha.Server{Handler: echo, Poller: poller}).Start()
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), string(poller)) {
			t.Errorf("%s: got %v", poller, err)
		}
	}
}
