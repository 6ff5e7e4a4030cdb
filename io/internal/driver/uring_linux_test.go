package driver_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/io/internal/driver"
)

const ringPatience = 20 * time.Second

// A ringServer echoes lines over io_uring. Tests adjust its server, and may connect, before they call serve.
type ringServer struct {
	*testing.T
	server   *hsha.Server
	listener net.Listener
	ring     driver.RingProbe
}

func newRingServer(t *testing.T, network, address string) *ringServer {
	others := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, others) })
	s := &ringServer{T: t, server: &hsha.Server{
		Poller: hsha.Uring, Workers: 4, Logger: zerolog.Nop(),
		Limits: hsha.Limits{MaxConns: 1 << 20, MaxMemory: 256 << 20, MaxFrame: 64 << 10},
		Handler: func(_ context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
			return append(reply, request...), nil
		},
	}}
	var err error
	s.listener, err = net.Listen(network, address)
	s.must(err)
	t.Cleanup(func() { _ = s.listener.Close() })
	return s
}

func newTCPRingServer(t *testing.T) *ringServer { return newRingServer(t, "tcp", "127.0.0.1:0") }

func (s *ringServer) must(err error) {
	s.Helper()
	if errors.Is(err, syscall.EMFILE) {
		s.Skip("needs a higher limit on descriptors")
	}
	if err != nil {
		s.Fatal(err)
	}
}

func (s *ringServer) serve() {
	err := s.server.Add(s.listener)
	if errors.Is(err, os.ErrPermission) || errors.Is(err, syscall.ENOSYS) {
		s.Skip(err)
	}
	s.must(err)
	s.ring = driver.ProbeRing(s.server)
	s.Cleanup(func() { s.must(errors.Join(s.server.Close(), s.server.Shutdown(context.Background()))) })
}

func (s *ringServer) until(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(ringPatience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (s *ringServer) untilConns(count int) {
	s.Helper()
	s.until("the connections are counted", func() bool { return s.server.Stats().Conns == count })
}

// dial connects and sends text.
func (s *ringServer) dial(text string) net.Conn {
	s.Helper()
	c, err := net.DialTimeout(s.listener.Addr().Network(), s.listener.Addr().String(), ringPatience)
	s.must(err)
	s.Cleanup(func() { _ = c.Close() })
	s.must(c.SetDeadline(time.Now().Add(ringPatience)))
	s.send(c, text)
	return c
}

func (s *ringServer) send(c net.Conn, text string) {
	s.Helper()
	_, err := io.WriteString(c, text)
	s.must(err)
}

func (s *ringServer) expect(c net.Conn, want string) {
	s.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(c, got); err != nil || string(got) != want {
		s.Fatalf("got %.40q, %v; want %.40q", got, err, want)
	}
}

func (s *ringServer) reset(c net.Conn) { s.must(errors.Join(c.(*net.TCPConn).SetLinger(0), c.Close())) }

// whileStalled makes all that f does reach the reactor in one turn.
func (s *ringServer) whileStalled(f func()) {
	stalled, resume := make(chan struct{}), make(chan struct{})
	defer close(resume)
	s.ring.Post(func() { close(stalled); <-resume })
	<-stalled
	f()
}

// onOldAndNewKernels also runs a test without the limit on a receive, which kernels before 6.17 lack.
func onOldAndNewKernels(t *testing.T, adjust func(*hsha.Limits), test func(*ringServer)) {
	for name, limited := range map[string]bool{"limited": true, "unlimited": false} {
		t.Run(name, func(t *testing.T) {
			s := newTCPRingServer(t)
			adjust(&s.server.Limits)
			s.serve()
			if !limited {
				s.ring.ForgetReceiveLimit()
			}
			test(s)
		})
	}
}

func TestUringKeepsFloodersWithinASmallBudget(t *testing.T) {
	const flooders, budget = 1000, 4 << 20
	onOldAndNewKernels(t, func(c *hsha.Limits) { c.MaxMemory = budget }, func(s *ringServer) {
		var conns []net.Conn
		for range flooders {
			conns = append(conns, s.dial(""))
		}
		s.until("all receive", func() bool { return s.ring.Receiving() == flooders })
		s.whileStalled(func() {
			for _, c := range conns {
				s.send(c, strings.Repeat("x", 32<<10)) // in all, eight times the budget
			}
		})
		s.until("memory is tight", s.ring.Tight)
		for _, c := range conns {
			s.send(c, "x") // one that had got everything learns only now that the ring is empty
		}
		s.until("none receives", func() bool { return s.ring.Receiving() == 0 })
		s.expect(s.dial("probe\n"), "probe\n")
		// Past the budget, each connection is still allowed a small request.
		if held := s.server.Stats().Buffered; held > budget+flooders<<10 {
			s.Fatalf("the server holds %d bytes", held)
		}
	})
}

func TestUringReceivesAgainOnceAConnectionHasCaughtUp(t *testing.T) {
	onOldAndNewKernels(t, func(c *hsha.Limits) { c.MaxPending = 8 << 10 }, func(s *ringServer) {
		c, text := s.dial(""), strings.Repeat("a line of a long stream\n", 200_000)
		var sender sync.WaitGroup
		defer sender.Wait()
		sender.Go(func() { _, _ = io.WriteString(c, text) })
		s.until("it pauses", func() bool { return s.server.Stats().Pauses > 0 })
		s.expect(c, text)
		s.send(c, "more\n")
		s.expect(c, "more\n")
		s.until("it receives", func() bool { return s.ring.Receiving() == 1 })
	})
}

func TestUringServesMoreConnectionsAtOnceThanItHasBuffers(t *testing.T) {
	s := newTCPRingServer(t)
	s.server.Limits.MaxMemory = 256 << 10
	s.serve()
	var conns []net.Conn
	for range 100 {
		conns = append(conns, s.dial(""))
	}
	for range 3 {
		s.until("all receive", func() bool { return s.ring.Receiving() == len(conns) })
		s.whileStalled(func() {
			for _, c := range conns {
				s.send(c, c.LocalAddr().String()+"\n")
			}
		})
		for _, c := range conns {
			s.expect(c, c.LocalAddr().String()+"\n")
		}
	}
}

func TestUringSeesAnEndThatArrivesTogetherWithData(t *testing.T) {
	for _, s := range []*ringServer{newTCPRingServer(t), newRingServer(t, "unix", filepath.Join(t.TempDir(), "s"))} {
		s.serve()
		ends := []func(net.Conn){func(c net.Conn) { s.must(c.(interface{ CloseWrite() error }).CloseWrite()) }}
		if s.listener.Addr().Network() == "tcp" {
			ends = append(ends, s.reset)
		}
		for _, end := range ends {
			c := s.dial("")
			s.until("it receives", func() bool { return s.ring.Receiving() == 1 })
			s.whileStalled(func() { s.send(c, "no reply is due"); end(c) })
			s.untilConns(0)
		}
	}
}

func TestUringKnowsThePeerThatResetBeforeItsAccept(t *testing.T) {
	s := newTCPRingServer(t)
	peers := make(chan string, 1)
	s.server.OnClose = func(c *hsha.Conn, _ error) { peers <- c.RemoteAddr().String() }
	c := s.dial("")
	s.reset(c)
	s.serve()
	s.until("it closes", func() bool { return len(peers) > 0 })
	if got, want := <-peers, c.LocalAddr().String(); got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

// overfill queues one connection more than a multishot accept has room for, which a default backlog just holds.
func overfill(t *testing.T) (s *ringServer, conns []net.Conn) {
	if limit, _ := os.ReadFile("/proc/sys/net/core/somaxconn"); string(bytes.TrimSpace(limit)) != "4096" {
		t.Skip("needs the default net.core.somaxconn")
	}
	s = newTCPRingServer(t)
	s.server.Limits.MaxConns = driver.MultishotRoom
	for range driver.MultishotRoom + 1 {
		conns = append(conns, s.dial("hello\n"))
	}
	s.serve()
	s.untilConns(driver.MultishotRoom)
	return s, conns
}

func TestUringHoldsBackAConnectionAcceptedPastTheLimit(t *testing.T) {
	s, conns := overfill(t)
	s.expect(conns[0], "hello\n")
	if accepted := s.server.Stats().Accepted; accepted != driver.MultishotRoom {
		t.Fatalf("%d connections are served", accepted)
	}
	s.must(conns[0].Close())
	s.expect(conns[driver.MultishotRoom], "hello\n")
}

func TestUringServesAtAStopWhatTheKernelHasAccepted(t *testing.T) {
	s, conns := overfill(t)
	early := s.ring.Early()
	s.must(s.server.Shutdown(t.Context()))
	for _, c := range conns[:driver.MultishotRoom+early] {
		s.expect(c, "hello\n")
	}
}

type sharedListener struct {
	*net.TCPListener
	asked, allowed atomic.Int64
}

func (l *sharedListener) MayAccept() bool { l.asked.Add(1); return l.allowed.Load() > 0 }
func (l *sharedListener) Accepted()       { l.allowed.Add(-1) }

func TestUringLeavesASharedListenersConnectionsToOthers(t *testing.T) {
	s := newTCPRingServer(t)
	shared := &sharedListener{TCPListener: s.listener.(*net.TCPListener)}
	shared.allowed.Store(1)
	s.listener = shared
	ours, theirs := s.dial("ours\n"), s.dial("theirs\n")
	s.serve()
	s.expect(ours, "ours\n")
	s.until("it has asked again", func() bool { return shared.asked.Load() > 5 })
	s.must(shared.SetDeadline(time.Now().Add(ringPatience)))
	sibling, err := shared.Accept()
	s.must(err)
	defer sibling.Close()
	if sibling.RemoteAddr().String() != theirs.LocalAddr().String() {
		t.Fatalf("the sibling got %s", sibling.RemoteAddr())
	}
}
