package httpd

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/nettest"

	"github.com/hsha-go/hsha"
)

// hereAndOnNetHTTP is onBoth for one handler and one client.
func hereAndOnNetHTTP(t *testing.T, h http.HandlerFunc, test func(*testing.T, *client)) {
	onBoth(t, func(t *testing.T, start starter) { test(t, dial(t, start(h, settings{}).address)) })
}

func hijack(w http.ResponseWriter) (net.Conn, io.Reader) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(err)
	}
	return conn, buffered
}

func (c *client) expectText(want string) {
	c.t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(c.reader, got); string(got) != want {
		c.t.Fatalf("got %.100q, %v; want %.100q", got[:n], err, want)
	}
}

// handOver starts a server whose handler passes each connection to the test.
func handOver(t *testing.T, settings ...func(*hsha.Server)) (connect func() (*client, net.Conn)) {
	conns := make(chan net.Conn)
	address := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _ := hijack(w)
		conns <- conn
	}, settings...)
	return func() (*client, net.Conn) {
		c := dial(t, address).send(askUpgrade)
		return c, await(t, conns)
	}
}

func TestAHijackerGetsEveryByteThatItsHandlerHasNotRead(t *testing.T) {
	const upgrade, next = post + "Upgrade: x\r\n", "GET /not-a-request HTTP/1.1\r\nHost: h\r\n\r\n\x00"
	large := strings.Repeat("x", 200<<10)
	for name, c := range map[string]struct{ head, ahead, later string }{
		"upgrade":         {askUpgrade, next, next},
		"CONNECT":         {"CONNECT h:1 HTTP/1.1\r\nHost: h:1\r\n\r\n", next, next},
		"HTTP/1.0":        {"CONNECT /rpc HTTP/1.0\n\n", next, next},
		"close":           {get + "Connection: close\r\n\r\n", next, next},
		"plain":           {get + "\r\n", "", next},
		"whole body":      {upgrade + "Content-Length: 4\r\n\r\n", "body" + next, next},
		"arriving body":   {post + "Content-Length: 9\r\n\r\n", "body", " ends" + next},
		"large body":      {upgrade + fmt.Sprintf("Content-Length: %d\r\n\r\n", len(large)), large + next, next},
		"unread chunks":   {upgrade + "Transfer-Encoding: chunked\r\n\r\n", "1\r\na\r\n0\r\n\r\n" + next, next},
		"chunks are read": {upgrade + "Read: 1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n", next, next},
		"no 100 Continue": {upgrade + "Expect: 100-continue\r\nContent-Length: 1\r\n\r\n", "", next},
	} {
		t.Run(name, func(t *testing.T) {
			hereAndOnNetHTTP(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/before" {
					echo(w, r)
					return
				}
				if r.Header["Read"] != nil {
					_, _ = io.Copy(io.Discard, r.Body)
				}
				conn, input := hijack(w)
				go func() {
					defer conn.Close()
					_, _ = io.Copy(conn, io.MultiReader(strings.NewReader("mine:"), input))
				}()
			}, func(t *testing.T, peer *client) {
				peer.send(getPath("/before")+c.head+c.ahead).expect(http.StatusOK, "/before")
				peer.expectText("mine:" + c.ahead)
				must(t, peer.send(c.later).CloseWrite())
				peer.expectText(c.later)
				peer.expectEOF()
			})
		})
	}
}

func TestHijackFollowsWhatWasFlushedAndEndsTheResponseWriter(t *testing.T) {
	hereAndOnNetHTTP(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "flushed ")
		w.(http.Flusher).Flush()
		conn, _ := hijack(w)
		defer conn.Close()
		_, written := w.Write([]byte("late"))
		_, _, again := w.(http.Hijacker).Hijack()
		text := fmt.Sprint(errors.Is(written, http.ErrHijacked), errors.Is(again, http.ErrHijacked))
		fmt.Fprintf(conn, "%x\r\n%s\r\n0\r\n\r\n", len(text), text)
	}, func(_ *testing.T, c *client) {
		c.send(getPath("/")).expect(http.StatusOK, "flushed true true")
		c.expectEOF()
	})
}

func TestAHijackedConnectionPassesTheTestsOfANetConn(t *testing.T) {
	conns := make(chan net.Conn)
	address := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _ := hijack(w)
		conns <- conn
	})
	nettest.TestConn(t, func() (ours, theirs net.Conn, stop func(), err error) {
		if theirs, err = net.Dial("tcp", address); err != nil {
			return nil, nil, nil, err
		}
		_, err = io.WriteString(theirs, askUpgrade)
		ours = <-conns
		return ours, theirs, func() { _, _ = ours.Close(), theirs.Close() }, err
	})
}

func TestReverseProxyPassesAnUpgradeOn(t *testing.T) {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: serve(t, switchToShouting)})
	outcomes := make(chan Outcome, 1)
	c := dial(t, serveWith(t, observed(proxy, func(o Outcome) { outcomes <- o }))).send(askUpgrade + "early\n")
	if head := c.head(http.MethodGet); head.StatusCode != http.StatusSwitchingProtocols {
		t.Fatal(head.Status)
	}
	c.expectText("EARLY\n")
	must(t, c.send("late\n").CloseWrite())
	c.expectText("LATE\n")
	c.expectEOF()
	if o := await(t, outcomes); o.Status != http.StatusSwitchingProtocols || !o.Hijacked || o.Aborted {
		t.Errorf("got %+v", o)
	}
}

func TestAHijackerThatPanicsSendsNoHTTPAndLosesItsConnection(t *testing.T) {
	for _, cause := range []any{"broken", http.ErrAbortHandler} {
		c := dial(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			hijack(w)
			panic(cause)
		})).send(askUpgrade)
		if got, err := io.ReadAll(c); len(got) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%v: got %q, %v", cause, got, err)
		}
	}
}

func TestAHijackerBehindWhichRequestsWereDecodedCanStillWrite(t *testing.T) {
	c := dial(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" {
			echo(w, r)
			return
		}
		conn, _ := hijack(w)
		defer conn.Close()
		_, err := conn.Read(make([]byte, 1))
		fmt.Fprint(conn, strings.Contains(fmt.Sprint(err), "requests were decoded behind"))
	})).send(getPath("/before") + getPath("/") + getPath("/behind"))
	c.expect(http.StatusOK, "/before")
	c.expectText("true")
	c.expectEOF()
}

func TestAHijackedConnectionCountsUntilItIsClosedOrCollected(t *testing.T) {
	var server *hsha.Server
	connect := handOver(t, func(s *hsha.Server) { server, s.Limits.MaxConnsPerIP = s, 1 })
	c, conn := connect()
	if _, err := io.ReadAll(dial(t, c.RemoteAddr().String())); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("a second connection from the address was let in")
	}
	runtime.KeepAlive(conn)
	must(t, c.Close())
	eventually(t, "the dropped connection is closed", func() bool {
		runtime.GC()
		return server.Stats().Conns == 0
	})
}

func TestAStopClosesHijackedConnectionsOnceTheyAreIdle(t *testing.T) {
	t.Parallel()
	var server *hsha.Server
	connect := handOver(t, func(s *hsha.Server) { server = s })
	idle, idleOwner := connect()
	asking, askingOwner := connect()
	behind, behindOwner := connect()
	asking.send("?")
	_, err := askingOwner.Read(make([]byte, 1))
	must(t, err)
	large, results := strings.Repeat("x", 16<<20), make(chan error, 2)
	go func() {
		_, err := io.WriteString(behindOwner, large)
		results <- err
	}()
	behind.expectText("x")
	go func() { results <- server.Shutdown(t.Context()) }()
	if _, err := idleOwner.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
		t.Errorf("the idle one's owner got %v", err)
	}
	idle.expectEOF()
	time.Sleep(stopSilence * 3 / 2) // Nothing is to happen.
	_, err = io.WriteString(askingOwner, "answer")
	must(t, err)
	behind.expectText(large[1:])
	asking.expectText("answer")
	asking.expectEOF()
	behind.expectEOF()
	must(t, errors.Join(await(t, results), await(t, results)))
	runtime.KeepAlive([]net.Conn{askingOwner, behindOwner})
}
