package hsha_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/netip"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/internal/certs/certstest"
)

func tlsConfigs(t *testing.T) (server, client *tls.Config) {
	authority := certstest.NewAuthority(t, "authority")
	server = &tls.Config{
		Certificates: []tls.Certificate{authority.Issue(t, "server").Certificate},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: authority.Pool(),
	}
	client = &tls.Config{
		Certificates: []tls.Certificate{authority.Issue(t, "client").Certificate},
		ServerName:   "localhost", RootCAs: authority.Pool(),
	}
	return server, client
}

func onEveryModelWithTLS(t *testing.T, scenario func(*testing.T, *fixture)) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.TLS, f.clientTLS = tlsConfigs(t)
		scenario(t, f)
	})
}

// lastRead remembers whether the socket itself reported the end, which a close_notify comes before.
type lastRead struct {
	net.Conn
	err error
}

func (r *lastRead) Read(p []byte) (n int, err error) {
	n, r.err = r.Conn.Read(p)
	return n, r.err
}

func TestTLSShowsTheClientAndEndsWithCloseNotify(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		onEveryModelWithTLS(t, func(t *testing.T, f *fixture) {
			f.clientTLS.MaxVersion = version
			f.Handler = func(_ context.Context, c *hsha.Conn, _, reply []byte) ([]byte, error) {
				return fmt.Append(reply, c.TLS().PeerCertificates[0].Subject.CommonName, c.TLS().Version), hsha.ErrClose
			}
			f.start()
			c := f.dialPlain()
			socket := &lastRead{Conn: c.socket}
			c.socket = socket
			f.secure(c).ask("who", fmt.Sprint("client", version))
			if c.expectEnd(); socket.err != nil {
				t.Errorf("the socket ended first: %v", socket.err)
			}
		})
	}
}

func TestCloseNotifyFollowsALastReplyOfAnySize(t *testing.T) {
	f := newFixture(t, model{tls: true})
	f.Handler = func(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
		reply, _ = f.handle(ctx, c, request, reply)
		return reply, hsha.ErrClose
	}
	f.start()
	for size := 50000; size < 1000000; size += 50000 {
		c := f.dialPlain()
		socket := &lastRead{Conn: c.socket}
		c.socket = socket
		f.secure(c).send(fmt.Sprint("big ", size, "\n"))
		if _, err := io.Copy(io.Discard, c.reader); err != nil || socket.err != nil {
			t.Errorf("after %d bytes: TLS error %v, socket error %v", size, err, socket.err)
		}
	}
}

func TestAHandshakeThatWaitsForItsTurnDoesNotTimeOut(t *testing.T) {
	f := newFixture(t, model{tls: true})
	f.Limits.ReadTimeout = 2 * time.Second
	f.TLS.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		time.Sleep(25 * time.Millisecond) // for which it keeps the next from starting
		return nil, nil
	}
	f.start()
	var clients sync.WaitGroup
	defer clients.Wait()
	for range 130 * max(runtime.GOMAXPROCS(0)/2, 1) {
		secured := tls.Client(f.dialPlain(), f.clientTLS)
		clients.Go(func() {
			if err := secured.Handshake(); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestFailedHandshakesRunNoHooksAndDisturbNobody(t *testing.T) {
	onEveryModelWithTLS(t, func(t *testing.T, f *fixture) {
		f.Limits.ReadTimeout = 2 * time.Second
		f.TLS.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if hello.ServerName == "panic" {
				panic("in a TLS callback")
			}
			return nil, nil
		}
		f.recordCauses()
		f.start()
		probe, silent, stalled, plain := f.dial(), f.dialPlain(), f.dialPlain(), f.dialPlain()
		stalled.send("\x16\x03\x01\x02\x00\x01")
		plain.send("GET / HTTP/1.1\r\n\r\n")
		for _, name := range []string{"localhost", "panic"} {
			anonymous := tls.Client(f.dialPlain(), &tls.Config{ServerName: name, RootCAs: f.clientTLS.RootCAs})
			if _, err := anonymous.Read(make([]byte, 1)); err == nil ||
				name == "localhost" && !strings.Contains(err.Error(), "certificate required") {
				t.Errorf("a client without a certificate got %v", err)
			}
		}
		for _, c := range []*client{plain, stalled, silent} {
			_, err := io.ReadAll(c)
			check(t, err)
			probe.ask("probe", "probe")
		}
		if len(f.causes) > 0 {
			t.Errorf("OnClose ran, with %v", <-f.causes)
		}
	})
}

func TestACorruptRecordCostsNoEarlierReply(t *testing.T) {
	onEveryModelWithTLS(t, func(t *testing.T, f *fixture) {
		f.start()
		c := f.dial()
		c.ask("good", "good")
		_, err := io.WriteString(c.socket, "\x17\x03\x03\x00\x20"+strings.Repeat("x", 32))
		check(t, err)
		if _, err := io.ReadAll(c.reader); err == nil || !strings.Contains(err.Error(), "bad record MAC") {
			t.Errorf("got %v, want the server's alert", err)
		}
		f.probe()
	})
}

func tellAddresses(_ context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
	return fmt.Appendf(reply, "%s %v %v", request, c.RemoteAddr(), c.LocalAddr()), nil
}

const proxyV2 = "\r\n\r\n\x00\r\nQUIT\n"

func TestAProxyHeaderNamesTheClient(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.Handler, f.ProxyFrom = tellAddresses, []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
		f.start()
		for header, want := range map[string]string{
			"PROXY TCP4 192.0.2.7 192.0.2.1 4000 80\r\n":                              "192.0.2.7:4000 192.0.2.1:80",
			"PROXY TCP6 2001:db8::7 2001:db8::1 4000 80\r\n":                          "[2001:db8::7]:4000 [2001:db8::1]:80",
			proxyV2 + "\x21\x11\x00\x0c\xc0\x00\x02\x07\xc0\x00\x02\x01\x0f\xa0\x00P": "192.0.2.7:4000 192.0.2.1:80",
			"PROXY UNKNOWN\r\n":          "",
			proxyV2 + "\x20\x00\x00\x00": "",
		} {
			for _, split := range []int{0, 1, 13, len(header) - 1} {
				c := f.dialPlain()
				c.send(header[:split])
				time.Sleep(time.Millisecond)
				c.send(header[split:])
				if want == "" {
					f.secure(c).ask("me", "me "+c.LocalAddr().String()+" "+f.address)
				} else {
					f.secure(c).ask("me", "me "+want)
				}
			}
		}
		for _, bad := range []string{
			"me\n", "PROXY TCP4 x\r\n", "PROXY " + strings.Repeat("x", 200), proxyV2 + "\x21\x11\xff\xff",
		} {
			c := f.dialPlain()
			c.send(bad)
			c.expectEnd()
		}
	})
}

func TestAProxyHeaderFromAnyoneElseIsJustInput(t *testing.T) {
	f := newFixture(t, model{})
	f.Handler, f.ProxyFrom = tellAddresses, []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}
	f.start()
	c := f.dial()
	const header = "PROXY TCP4 192.0.2.7 192.0.2.1 4000 80"
	c.ask(header, header+" "+c.LocalAddr().String()+" "+f.address)
}

func TestAWildcardListenerKnowsEachLocalAddress(t *testing.T) {
	needsSecondLoopback(t)
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.Handler, f.address, f.Balance = tellAddresses, ":0", hsha.Hash
		f.start()
		_, port, err := net.SplitHostPort(f.address)
		check(t, err)
		for _, host := range []string{"127.0.0.1", "127.0.0.2", "127.0.0.1"} {
			f.address = net.JoinHostPort(host, port)
			c := f.dial()
			c.ask("me", "me "+c.LocalAddr().String()+" "+f.address)
		}
	})
}

func TestSubReactorsShareConnectionsAsAsked(t *testing.T) {
	for balance, want := range map[hsha.Balance]int{hsha.RoundRobin: 3, hsha.Hash: 1} {
		f := newFixture(t, model{reactors: 3})
		f.Balance = balance
		f.start()
		for range 9 {
			f.dial().ask("a", "a")
		}
		conns, err := f.Conns(t.Context())
		check(t, err)
		perReactor := map[int]int{}
		for _, c := range conns {
			perReactor[c.Reactor]++
		}
		if len(perReactor) != want || perReactor[conns[0].Reactor] != 9/want {
			t.Errorf("%s gave %v", balance, perReactor)
		}
	}
}

func TestDatagramsAreAnsweredInOrderFromTheAddressAsked(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.Limits.MaxFrame = 2000
		socket, err := net.ListenPacket("udp", ":0")
		check(t, err)
		f.serve(func() error { return f.ServePacket(socket) }, socket)
		// A connected socket takes replies only from the address that it sent to.
		host := "127.0.0.2:"
		if f.model.onNet() {
			host = "127.0.0.1:" // package net cannot choose a reply's source, so only the order is checked
		}
		udp, err := net.Dial("udp", fmt.Sprint(host, socket.LocalAddr().(*net.UDPAddr).Port))
		check(t, err)
		defer func() { _ = udp.Close() }()
		check(t, udp.SetDeadline(time.Now().Add(patience)))
		c := &client{Conn: udp, t: t, reader: bufio.NewReader(udp)}
		requests := []string{"one\ntwo", "", "fail", "three", strings.Repeat("x", 3000), strings.Repeat("x", 2000)}
		for _, request := range requests {
			c.send(request)
		}
		for _, want := range []string{requests[0], "", "three", requests[5]} {
			got := make([]byte, 4000)
			if n, err := udp.Read(got); string(got[:n]) != want || err != nil {
				t.Fatalf("got %.20q and error %v, want %.20q", got[:n], err, want)
			}
		}
	})
}

func TestDatagramsPastTheLimitAreCounted(t *testing.T) {
	f := newFixture(t, model{})
	if f.model.onNet() {
		t.Skip("package net cannot ask how many datagrams the kernel has dropped")
	}
	f.Limits.MaxPending = 1 << 10
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	check(t, err)
	f.serve(func() error { return f.ServePacket(socket) }, socket)
	udp, err := net.Dial("udp", socket.LocalAddr().String())
	check(t, err)
	defer func() { _ = udp.Close() }()
	const sent = 2000
	for range sent {
		_, err := io.WriteString(udp, "wait")
		check(t, err)
	}
	eventually(t, "some are dropped", func() bool { return f.Stats().DroppedPackets > 0 })
	f.openGate()
	check(t, f.stop())
	if stats := f.Stats(); stats.Requests+stats.DroppedPackets != sent {
		t.Errorf("%d were handled and %d dropped, of %d", stats.Requests, stats.DroppedPackets, sent)
	}
}

// dialPackets serves a UDP socket, and returns a sender.
func (f *fixture) dialPackets() *client {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	check(f.t, err)
	f.serve(func() error { return f.ServePacket(socket) }, socket)
	f.network, f.address = "udp", socket.LocalAddr().String()
	return f.dialPlain()
}

func (c *client) askPacket(request, want string) {
	c.t.Helper()
	c.send(request)
	got := make([]byte, 1000)
	if n, err := c.Read(got); string(got[:n]) != want || err != nil {
		c.t.Fatalf("got %q and error %v, want %q", got[:n], err, want)
	}
}

func TestADatagramsReplyThatIsFarTooLargeCostsOnlyItself(t *testing.T) {
	f := newFixture(t, model{})
	c := f.dialPackets()
	c.send("big 20000000")
	c.askPacket("a", "a")
	eventually(t, "the drop is counted", func() bool { return f.Stats().DroppedPackets == 1 })
}
