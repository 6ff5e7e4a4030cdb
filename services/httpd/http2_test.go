package httpd

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/hsha-go/hsha"
)

// An h2 is a server of HTTP/2 in clear text, and a client for it.
type h2 struct {
	*hsha.Server
	t        *testing.T
	connect  func() *client
	client   *http.Client
	outcomes chan Outcome
	log      logBook
}

func newH2(t *testing.T, h http.HandlerFunc) *h2 {
	s := &h2{t: t, outcomes: make(chan Outcome, 1000)}
	s.Server = Options{CleartextHTTP2: true, Observe: func(o Outcome) { s.outcomes <- o }}.NewServer(h)
	transport := &http.Transport{
		Protocols:   new(http.Protocols),
		DialContext: func(context.Context, string, string) (net.Conn, error) { return s.connect().Conn, nil },
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	s.client = &http.Client{Transport: transport, Timeout: patience}
	return s
}

func (s *h2) keepLog(*hsha.Server) { s.Logger = zerolog.New(&s.log) }

func serveH2(t *testing.T, h http.HandlerFunc, settings ...func(*hsha.Server)) *h2 {
	s := newH2(t, h)
	address := serveWith(t, s.Server, append(settings, s.keepLog)...)
	s.connect = func() *client { return dial(t, address) }
	return s
}

func serveH2OnClock(t *testing.T, h http.HandlerFunc, settings ...func(*hsha.Server)) *h2 {
	s := newH2(t, h)
	s.connect = serveOnClock(t, s.Server, append(settings, s.keepLog)...)
	return s
}

// ask gives the status and body, or the error.
func (s *h2) ask(path string, body io.Reader) string {
	response, err := s.client.Post("http://h"+path, "", body)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	got, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d %s", response.StatusCode, got)
}

func (s *h2) expect(path string, body io.Reader, want string) Outcome {
	s.t.Helper()
	if got := s.ask(path, body); !strings.Contains(got, want) {
		s.t.Fatalf("%s: got %.200q, want %.200q", path, got, want)
	}
	return await(s.t, s.outcomes)
}

// A frameClient speaks in frames, and gives a response's body only the room that it is told to.
type frameClient struct {
	*client
	*http2.Framer
}

func (s *h2) dialFrames(window uint32) frameClient { return speakFrames(s.connect(), window) }

func speakFrames(c *client, window uint32) frameClient {
	framer := http2.NewFramer(c.send(preface), c.reader)
	must(c.t, framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: window}))
	return frameClient{c, framer}
}

func (c frameClient) get(stream uint32, path string) { c.ask(stream, "http", path) }

func (c frameClient) ask(stream uint32, scheme, path string) {
	var block bytes.Buffer
	for _, f := range [][2]string{{":method", "GET"}, {":scheme", scheme}, {":authority", "h"}, {":path", path}} {
		must(c.t, hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: f[0], Value: f[1], Sensitive: true}))
	}
	must(c.t, c.WriteHeaders(http2.HeadersFrameParam{
		StreamID: stream, BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true,
	}))
}

func awaitFrame[F http2.Frame](c frameClient) F {
	c.t.Helper()
	for {
		frame, err := c.ReadFrame()
		must(c.t, err)
		if wanted, ok := frame.(F); ok {
			return wanted
		}
	}
}

func TestTLSNegotiatesHTTP2UnlessItsSettingsRuleThatOut(t *testing.T) {
	config, client := testTLS(t)
	offering := func(names ...string) *tls.Config {
		return &tls.Config{Certificates: config.Certificates, NextProtos: names}
	}
	weak := offering()
	weak.CipherSuites = []uint16{tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA}
	choose := func(*tls.ClientHelloInfo) (*tls.Config, error) { return offering(), nil }
	for name, c := range map[string]struct {
		config *tls.Config
		want   string
	}{
		"no list":      {offering(), "HTTP/2.0 h2"},
		"both":         {config, "HTTP/2.0 h2"},
		"other":        {offering("acme-tls/1"), "HTTP/2.0 h2"},
		"per client":   {&tls.Config{GetConfigForClient: choose}, "HTTP/2.0 h2"},
		"HTTP/1 alone": {offering("http/1.1"), "HTTP/1.1 http/1.1"},
		"weak ciphers": {weak, "HTTP/1.1 http/1.1"},
	} {
		t.Run(name, func(t *testing.T) {
			listed := len(c.config.NextProtos)
			address := serve(t, func(w http.ResponseWriter, r *http.Request) {
				ctx := r.Context()
				fmt.Fprintln(w, r.Proto, r.TLS.NegotiatedProtocol, ctx.Value(http.LocalAddrContextKey), ctx.Value(t),
					ctx.Value(http.ServerContextKey).(*http.Server).TLSConfig != nil, r.RemoteAddr[:len("127.0.0.1")])
			}, func(s *hsha.Server) { s.TLS, s.BaseContext = c.config, context.WithValue(t.Context(), t, "base") })
			defer client.CloseIdleConnections()
			response, err := client.Get("https://" + address)
			must(t, err)
			defer response.Body.Close()
			got, err := io.ReadAll(response.Body)
			if want := fmt.Sprintln(c.want, address, "base true 127.0.0.1"); string(got) != want {
				t.Errorf("got %q, %v; want %q", got, err, want)
			}
			if len(c.config.NextProtos) != listed {
				t.Errorf("the caller's protocols became %q", c.config.NextProtos)
			}
		})
	}
}

func TestAPrefaceIsRefusedUnlessItIsAskedForAndComesFirst(t *testing.T) {
	dial(t, serve(t, echo)).send(preface).expectRefusal(errNoHTTP2)
	c := serveH2(t, echo).connect().send("PRIX / HTTP/1.1\r\nHost: h\r\n\r\n" + preface)
	c.expect(http.StatusOK, "/")
	c.expectRefusal(errNoHTTP2)
	if got, err := frameAll(preface, 1, testMax); len(got) != 1 || err != nil {
		t.Errorf("byte by byte: got %+v, %v", got, err)
	}
}

func TestHTTP2RequestsHaveOutcomes(t *testing.T) {
	s := serveH2(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/half":
			w.(http.Flusher).Flush()
			fallthrough
		case "/panic":
			panic("broken")
		}
		w.WriteHeader(http.StatusCreated)
		echo(w, r)
	})
	large := strings.Repeat("x", 3<<20)
	if o := s.expect("/", strings.NewReader(large), "201 /"+large); o.Status != 201 || o.Bytes != 3<<20+1 ||
		o.Request.Proto != "HTTP/2.0" || o.Request.TLS != nil || o.Aborted {
		t.Errorf("got %+v", o)
	}
	if o := s.expect("/panic", nil, "INTERNAL_ERROR"); o.Status != 0 || !o.Aborted {
		t.Errorf("got %+v", o)
	}
	if o := s.expect("/half", nil, "INTERNAL_ERROR"); o.Status != 200 || !o.Aborted {
		t.Errorf("got %+v", o)
	}
	s.log.await(t, "panic: broken")
	eventually(t, "both panics are counted", func() bool { return s.Stats().Panics == 2 })
}

func TestAPushIsPromisedAndServed(t *testing.T) {
	config, web := testTLS(t)
	onBoth(t, func(t *testing.T, start starter) {
		server := start(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/pushed" {
				echo(w, r)
			} else if err := w.(http.Pusher).Push("https://h/pushed", nil); err != nil {
				t.Error(err)
			}
		}, settings{tls: config})
		c := speakFrames(newClient(t, tls.Client(dial(t, server.address).Conn, &tls.Config{
			RootCAs: web.Transport.(*http.Transport).TLSClientConfig.RootCAs, ServerName: "127.0.0.1",
			NextProtos: []string{"h2"},
		})), 100)
		c.ask(1, "https", "/")
		promised := awaitFrame[*http2.PushPromiseFrame](c).PromiseID
		if frame := awaitFrame[*http2.DataFrame](c); frame.StreamID != promised || string(frame.Data()) != "/pushed" {
			t.Errorf("got %+v", frame)
		}
	})
}

func TestTimeoutsApplyToHTTP2(t *testing.T) {
	const short = 100 * time.Millisecond
	stalledBody := func(t *testing.T) io.ReadCloser {
		body, _ := io.Pipe()
		t.Cleanup(func() { _ = body.Close() })
		return body
	}
	runOnClock(t, "request", func(t *testing.T) {
		causes := make(chan error, 1)
		s := serveH2OnClock(t, func(_ http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			causes <- r.Context().Err()
		}, func(s *hsha.Server) { s.Limits.RequestTimeout = short })
		s.expect("/", nil, "503 ")
		if err := await(t, causes); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the context ended with %v", err)
		}
		s.log.await(t, "outlasted RequestTimeout")
	})
	runOnClock(t, "read", func(t *testing.T) {
		s := serveH2OnClock(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/patient" {
				_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(4 * short))
			}
			if _, err := io.ReadAll(r.Body); !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("the body ended with %v", err)
			}
		}, func(s *hsha.Server) { s.Limits.ReadTimeout = short })
		s.expect("/", stalledBody(t), "408 ")
		if o := s.expect("/patient", stalledBody(t), "408 "); o.Duration < 4*short {
			t.Errorf("the handler's own deadline gave way after %v", o.Duration)
		}
	})
	runOnClock(t, "a silent gRPC stream", func(t *testing.T) {
		s := serveH2OnClock(t, echo)
		body, sender := io.Pipe()
		time.AfterFunc(time.Hour, func() { _ = sender.Close() })
		s.client.Timeout = 0
		s.client.Transport.(*http.Transport).DialContext = func(context.Context, string, string) (net.Conn, error) {
			c := s.connect()
			return c.Conn, c.SetDeadline(time.Time{})
		}
		response, err := s.client.Post("http://h/", "application/grpc+proto", body)
		must(t, err)
		if must(t, response.Body.Close()); response.StatusCode != http.StatusOK {
			t.Errorf("got %s", response.Status)
		}
	})
	runOnClock(t, "write", func(t *testing.T) {
		s := serveH2OnClock(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = w.Write(make([]byte, map[string]int{"/large": 1 << 20, "/small": 1}[r.URL.Path]))
		}, func(s *hsha.Server) { s.Limits.WriteTimeout = short })
		c := s.dialFrames(0)
		c.get(1, "/large")
		awaitFrame[*http2.RSTStreamFrame](c)
		if o := await(t, s.outcomes); !o.Aborted {
			t.Errorf("got %+v", o)
		}
		c.get(3, "/small") // Its handler returns before it stalls.
		eventually(t, "the connection is closed", func() bool { return s.Stats().Conns == 0 })
	})
	runOnClock(t, "idle", func(t *testing.T) {
		s := serveH2OnClock(t, echo, func(s *hsha.Server) { s.Limits.IdleTimeout = 5 * short })
		awaitFrame[*http2.GoAwayFrame](s.dialFrames(0))
	})
}

func TestHTTP2HandlersKeepToWorkersUnlessTheyWaitForTheirClient(t *testing.T) {
	synctest.Test(t, testHTTP2Workers)
}

func testHTTP2Workers(t *testing.T) {
	started, gate := make(chan struct{}), make(chan struct{})
	s := serveH2OnClock(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/stalled":
			_, _ = w.Write(make([]byte, 1<<20))
		case "/work":
			close(started)
			<-gate
		}
	}, func(s *hsha.Server) { s.Workers, s.Limits.MaxQueueWait = 1, time.Second })
	c := s.dialFrames(0)
	c.get(1, "/stalled")
	awaitFrame[*http2.HeadersFrame](c)
	worked := make(chan string, 1)
	go func() { worked <- s.ask("/work", nil) }()
	await(t, started)
	s.expect("/", nil, "503 ")
	if close(gate); await(t, worked) != "200 " {
		t.Error("the handler at work failed")
	}
}

func TestHTTP2StreamsCountAgainstMaxMemoryAndStalledOnesMakeWay(t *testing.T) {
	synctest.Test(t, testHTTP2Memory)
}

func testHTTP2Memory(t *testing.T) {
	const budget = 2 << 20
	s := serveH2OnClock(t, echo, func(s *hsha.Server) { s.Limits.MaxMemory, s.Limits.MaxFrame = budget, testMax })
	c := s.dialFrames(0)
	for stream := range uint32(maxStreams) {
		c.get(2*stream+1, "/")
	}
	admitted := 0
	for range maxStreams {
		if await(t, s.outcomes).Status == http.StatusOK {
			admitted++
		}
	}
	if admitted == 0 || admitted*streamCost > budget {
		t.Errorf("%d streams were admitted", admitted)
	}
	s.connect().send(getPath("/")).expect(http.StatusOK, "/")
	eventually(t, "another client is served", func() bool {
		time.Sleep(100 * time.Millisecond)
		return s.ask("/", struct{ io.Reader }{strings.NewReader("upload")}) == "200 /upload"
	})
	eventually(t, "the memory is back", func() bool { return s.Stats().Buffered < connCost+streamCost })
}

func TestACrowdIsGivenHTTP1AndThoseWhoCannotSpeakItAreBounded(t *testing.T) {
	const crowd = 3
	config, client := testTLS(t)
	s := serveH2(t, echo, func(s *hsha.Server) {
		s.TLS, s.Limits.MaxMemory, s.Limits.MaxFrame = config, 5*crowd*connCost, testMax
	})
	connect := func(protocols ...string) (conn *tls.Conn, served bool) {
		conn = tls.Client(s.connect().Conn, &tls.Config{
			RootCAs: client.Transport.(*http.Transport).TLSClientConfig.RootCAs, ServerName: "127.0.0.1",
			NextProtos: protocols,
		})
		must(t, conn.Handshake())
		if conn.ConnectionState().NegotiatedProtocol != "h2" {
			return conn, false
		}
		_, _ = io.WriteString(conn, preface)
		framer := http2.NewFramer(conn, conn)
		_ = framer.WriteSettings()
		_, err := framer.ReadFrame()
		return conn, err == nil
	}
	var conns []*tls.Conn
	for _, protocols := range [][]string{{"h2", "http/1.1"}, {"h2"}} {
		for i := range crowd + 1 {
			conn, served := connect(protocols...)
			if conns = append(conns, conn); served != (i < crowd) {
				t.Fatalf("offering %q, connection %d: HTTP/2 is %v", protocols, i, served)
			}
		}
	}
	s.log.await(t, "no room for another HTTP/2 connection")
	if got := conns[crowd].ConnectionState().NegotiatedProtocol; got != "http/1.1" {
		t.Errorf("past the crowd, got %q", got)
	}
	for _, conn := range conns {
		_ = conn.Close()
	}
	eventually(t, "HTTP/2 is offered again", func() bool {
		conn, served := connect("h2", "http/1.1")
		return conn.Close() == nil && served
	})
}

func TestAStopSendsGOAWAYAndFinishesTheStreamsInFlight(t *testing.T) {
	t.Parallel()
	started, gate := make(chan struct{}), make(chan struct{})
	s := serveH2(t, func(w http.ResponseWriter, r *http.Request) {
		close(started)
		<-gate
		echo(w, r)
	})
	idle, busy := s.dialFrames(0), s.dialFrames(100)
	awaitFrame[*http2.SettingsFrame](idle)
	busy.get(1, "/late")
	await(t, started)
	stopped := make(chan error, 1)
	go func() { stopped <- s.Shutdown(t.Context()) }()
	if frame := awaitFrame[*http2.GoAwayFrame](busy); frame.LastStreamID != 1 || frame.ErrCode != http2.ErrCodeNo {
		t.Errorf("got %+v", frame)
	}
	awaitFrame[*http2.GoAwayFrame](idle)
	idle.expectEOF()
	close(gate)
	if frame := awaitFrame[*http2.DataFrame](busy); string(frame.Data()) != "/late" || !frame.StreamEnded() {
		t.Errorf("got %+v", frame)
	}
	busy.expectEOF()
	must(t, await(t, stopped))
}

func TestAnHTTP2ConnectionCountsUntilItsHandlersReturn(t *testing.T) {
	steps := make(chan struct{})
	s := serveH2(t, func(_ http.ResponseWriter, r *http.Request) {
		steps <- struct{}{}
		<-r.Context().Done()
		steps <- struct{}{}
		steps <- struct{}{}
	})
	c := s.dialFrames(0)
	c.get(1, "/")
	await(t, steps)
	must(t, c.CloseWrite())
	await(t, steps)
	_, err := io.ReadAll(c.reader)
	if conns := s.Stats().Conns; conns != 1 || err != nil {
		t.Errorf("%d connections, %v", conns, err)
	}
	await(t, steps)
}
