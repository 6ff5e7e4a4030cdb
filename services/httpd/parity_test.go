package httpd

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha"
)

// A subject is a running server, ours or net/http's.
type subject struct {
	address  string
	shutdown func(context.Context) error
}

// settings are those that both servers have.
type settings struct {
	tls *tls.Config
	log *logBook
}

type starter func(http.HandlerFunc, settings) subject

// onBoth runs a test on net/http too, which proves that it asks for net/http's behaviour.
func onBoth(t *testing.T, test func(t *testing.T, start starter)) {
	t.Helper()
	t.Run("nethttp", func(t *testing.T) {
		test(t, func(h http.HandlerFunc, with settings) subject {
			server := httptest.NewUnstartedServer(h)
			server.Config.ErrorLog = log.New(cmp.Or(with.log, new(logBook)), "", 0)
			if server.TLS = with.tls; with.tls != nil {
				server.StartTLS()
			} else {
				server.Start()
			}
			t.Cleanup(server.Close)
			return subject{server.Listener.Addr().String(), server.Config.Shutdown}
		})
	})
	t.Run("httpd", func(t *testing.T) {
		test(t, func(h http.HandlerFunc, with settings) (s subject) {
			s.address = serve(t, h, func(server *hsha.Server) {
				server.Logger = zerolog.New(cmp.Or(with.log, new(logBook))).Level(zerolog.WarnLevel)
				server.TLS, s.shutdown = with.tls, server.Shutdown
			})
			return s
		})
	})
}

// onBothClocks is onBoth for a test of timeouts, which runs in a synctest bubble.
func onBothClocks(t *testing.T, h http.HandlerFunc, readTimeout time.Duration, test func(*testing.T, func() *client)) {
	t.Helper()
	runOnClock(t, "nethttp", func(t *testing.T) {
		server := &http.Server{Handler: h, ReadTimeout: readTimeout}
		defer time.Sleep(time.Minute) // Its goroutines linger over a close, and the clock stops with the test.
		test(t, func() *client {
			ours, theirs := net.Pipe()
			_ = server.Serve(&loneListener{theirs})
			return newClient(t, ours)
		})
	})
	runOnClock(t, "httpd", func(t *testing.T) {
		test(t, serveOnClock(t, NewServer(h), func(s *hsha.Server) { s.Limits.ReadTimeout = readTimeout }))
	})
}

func runOnClock(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func (c *client) expectCutBody(start string) {
	c.t.Helper()
	if body, err := io.ReadAll(c.head(http.MethodGet).Body); err == nil || string(body) != start {
		c.t.Fatalf("got %.100q, %v; want %q and an error", body, err, start)
	}
}

var stalledUploads = []string{
	post + "Content-Length: 10\r\n\r\nabc", post + "Content-Length: 1000000\r\n\r\nabc", postChunked + "3\r\nabc\r\n",
}

// reportStall answers with what a handler can tell about a body that timed out.
func reportStall(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	w.WriteHeader(http.StatusTeapot)
	_, _ = fmt.Fprintln(w, string(body), errors.Is(err, os.ErrDeadlineExceeded), os.IsTimeout(err), r.Context().Err())
}

const stallReport = "abc true true context canceled\n"

func expectStallReports(_ *testing.T, connect func() *client) {
	for _, request := range stalledUploads {
		client := connect().send(request)
		client.expect(http.StatusTeapot, stallReport)
		client.expectEOF()
	}
}

func TestStalledBodyFailsWithDeadlineExceeded(t *testing.T) {
	onBothClocks(t, reportStall, time.Second, expectStallReports)
}

func TestReadDeadlineEndsAWaitForTheBody(t *testing.T) {
	onBothClocks(t, func(w http.ResponseWriter, r *http.Request) {
		if err := http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Second)); err != nil {
			t.Error(err)
		}
		reportStall(w, r)
	}, 0, expectStallReports)
}

func TestReadDeadlineReplacesReadTimeout(t *testing.T) {
	onBothClocks(t, func(w http.ResponseWriter, r *http.Request) {
		var deadline time.Time
		if r.Header["Late"] != nil {
			deadline = time.Now().Add(time.Hour)
		}
		if err := http.NewResponseController(w).SetReadDeadline(deadline); err != nil {
			t.Error(err)
		}
		echo(w, r)
	}, time.Second, func(_ *testing.T, connect func() *client) {
		for _, request := range []string{expectFive, strings.Replace(expectFive, crlf, "\r\nLate: 1\r\n", 1)} {
			client := connect().send(request)
			client.expect(http.StatusContinue, "")
			time.Sleep(2 * time.Second)
			client.send("hello").expect(http.StatusOK, "/hello")
		}
	})
}

func TestReadDeadlineBehindTheBodyEndsTheContext(t *testing.T) {
	onBothClocks(t, func(w http.ResponseWriter, r *http.Request) {
		for step := range strings.SplitSeq(r.URL.RawQuery, "&") {
			switch controller := http.NewResponseController(w); step {
			case "read":
				_, _ = io.ReadAll(r.Body)
			case "set":
				_ = controller.SetReadDeadline(time.Now().Add(time.Second))
			case "lift":
				_ = controller.SetReadDeadline(time.Time{})
			}
		}
		time.Sleep(2 * time.Second)
		_, _ = fmt.Fprint(w, r.Context().Err())
	}, 0, func(_ *testing.T, connect func() *client) {
		const upload = " HTTP/1.1\r\nHost: h\r\nContent-Length: 1\r\n\r\nx"
		for request, want := range map[string]string{
			getPath("/?set"): "context canceled", getPath("/?set&lift"): "<nil>",
			"POST /?read&set" + upload: "context canceled", "POST /?set&read" + upload: "<nil>",
		} {
			connect().send(request).expect(http.StatusOK, want)
		}
	})
}

func TestUnflushedOutputLeavesWhileItsHandlerWaits(t *testing.T) {
	const size = 5000
	onBothClocks(t, func(w http.ResponseWriter, _ *http.Request) {
		for range 2 {
			_, _ = io.WriteString(w, text(size))
			time.Sleep(time.Second)
		}
	}, 0, func(t *testing.T, connect func() *client) {
		start, first := time.Now(), make([]byte, size/2)
		body := connect().send(getPath("/")).head(http.MethodGet).Body
		if _, err := io.ReadFull(body, first); err != nil || time.Since(start) >= time.Second {
			t.Errorf("the start came after %v, with %v", time.Since(start), err)
		}
		if rest, err := io.ReadAll(body); err != nil || string(first)+string(rest) != text(size)+text(size) {
			t.Errorf("got %d more bytes, and %v", len(rest), err)
		}
	})
}

func TestWritesThatMeetALateFlushStayWhole(t *testing.T) {
	t.Parallel()
	const piece = "0123456789"
	written := make(chan int, 1)
	client := dial(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
		count := 0
		for end := time.Now().Add(flushDelay); count < streamBuffer/len(piece)+1 || time.Now().Before(end); count++ {
			if _, _ = io.WriteString(w, piece); count > streamBuffer/len(piece) {
				time.Sleep(10 * time.Microsecond)
			}
		}
		written <- count
	}))
	for range 20 {
		client.send(getPath("/")).expect(http.StatusOK, strings.Repeat(piece, await(t, written)))
	}
}

func TestPastWriteDeadlineAbortsTheResponse(t *testing.T) {
	onBoth(t, func(t *testing.T, start starter) {
		server := start(func(w http.ResponseWriter, r *http.Request) {
			controller := http.NewResponseController(w)
			if _, _ = io.WriteString(w, "early"); r.URL.Path == "/unsent" {
				_ = controller.SetWriteDeadline(time.Now())
				return
			}
			_ = controller.Flush()
			for _, deadline := range []time.Time{time.Now(), {}} { // Lifting it comes too late.
				_ = controller.SetWriteDeadline(deadline)
				_, _ = io.WriteString(w, "late")
				if err := controller.Flush(); !errors.Is(err, os.ErrDeadlineExceeded) || r.Context().Err() == nil {
					t.Errorf("Flush gave %v, and the context %v", err, r.Context().Err())
				}
			}
		}, settings{})
		dial(t, server.address).send(getPath("/")).expectCutBody("early")
		dial(t, server.address).send(getPath("/unsent")).expectEOF()
	})
}

func TestWriteDeadlineEndsAWaitForTheClient(t *testing.T) {
	t.Parallel()
	const wait = 100 * time.Millisecond
	onBoth(t, func(t *testing.T, start starter) {
		failed := make(chan error, 1)
		server := start(func(w http.ResponseWriter, r *http.Request) {
			controller := http.NewResponseController(w)
			if r.URL.Path == "/interrupted" {
				defer time.AfterFunc(wait, func() { _ = controller.SetWriteDeadline(time.Now()) }).Stop()
			} else {
				_ = controller.SetWriteDeadline(time.Now().Add(wait))
			}
			_, err := io.Copy(w, zeros{})
			failed <- err
		}, settings{})
		for _, path := range []string{"/planned", "/interrupted"} {
			dial(t, server.address).send(getPath(path))
			if err := await(t, failed); !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("%s: got %v", path, err)
			}
		}
	})
}

func TestDeadlinesEndWithTheirRequest(t *testing.T) {
	onBothClocks(t, func(w http.ResponseWriter, r *http.Request) {
		controller := http.NewResponseController(w)
		if echo(w, r); r.URL.Path == "/set" {
			deadline := time.Now().Add(time.Second)
			if err := errors.Join(controller.SetReadDeadline(deadline), controller.SetWriteDeadline(deadline)); err != nil {
				t.Error(err)
			}
		}
		_ = controller.Flush()
	}, 0, func(_ *testing.T, connect func() *client) {
		client := connect()
		client.send(getPath("/set")).expect(http.StatusOK, "/set")
		time.Sleep(2 * time.Second)
		client.send(expectFive).expect(http.StatusContinue, "")
		client.send("hello").expect(http.StatusOK, "/hello")
	})
}

func TestHandlerAnswersBeforeASmallBodyArrives(t *testing.T) {
	onBoth(t, func(t *testing.T, start starter) {
		server := start(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Connection", "close")
			w.WriteHeader(http.StatusForbidden)
		}, settings{})
		dial(t, server.address).send(post+"Content-Length: 10\r\n\r\n").expect(http.StatusForbidden, "")
	})
}

func TestHandlerAnswersForABrokenBody(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, start starter) {
		server := start(func(w http.ResponseWriter, r *http.Request) {
			if _, err := io.ReadAll(r.Body); err != nil {
				http.Error(w, "mine", http.StatusUnprocessableEntity)
			}
		}, settings{})
		for _, request := range append([]string{postChunked + "oops\r\n" + getPath("/")}, stalledUploads...) {
			client := dial(t, server.address).send(request)
			must(t, client.CloseWrite())
			client.expect(http.StatusUnprocessableEntity, "mine\n")
			client.expectEOF()
		}
	})
}

func TestHeadsGetTheSameStatus(t *testing.T) {
	onBoth(t, func(t *testing.T, start starter) {
		server := start(func(http.ResponseWriter, *http.Request) {}, settings{})
		for head, want := range map[string]int{
			"GET http://h/ HTTP/1.1\r\nHost: a/b\r\n":     http.StatusBadRequest,
			"GET http://h/ HTTP/1.0\r\nHost: \xff\r\n":    http.StatusBadRequest,
			"GET http://h\u00e9/ HTTP/1.1\r\nHost: h\r\n": http.StatusOK,
			"GET / HTTP/1.1\r\nHost:\r\n":                 http.StatusOK,
			"CONNECT h:443 HTTP/1.1\r\n":                  http.StatusOK,
			get + "Expect: 100-continue, more\r\n":        http.StatusOK,
			get + "Expect: more\r\n":                      http.StatusExpectationFailed,
			post + "Transfer-Encoding: identity\r\n":      http.StatusNotImplemented,
			post + "Transfer-Encoding: chunked, gzip\r\n": http.StatusNotImplemented,
		} {
			if got := dial(t, server.address).send(head + "\r\n").head(http.MethodGet); got.StatusCode != want {
				t.Errorf("%q: got %s, want %d", head, got.Status, want)
			}
		}
	})
}

func TestNilContentLengthSendsNone(t *testing.T) {
	onBoth(t, func(t *testing.T, start starter) {
		server := start(func(w http.ResponseWriter, r *http.Request) {
			w.Header()["Content-Length"] = nil
			echo(w, r)
		}, settings{})
		if got := dial(t, server.address).send(getPath("/")).expect(http.StatusOK, "/"); got.ContentLength != -1 {
			t.Errorf("got a length of %d", got.ContentLength)
		}
	})
}

func TestUnannouncedTrailerFollowsAnUnflushedBody(t *testing.T) {
	onBoth(t, func(t *testing.T, start starter) {
		server := start(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, text(5000))
			w.Header().Set(http.TrailerPrefix+"Sum", "1")
		}, settings{})
		if got := dial(t, server.address).send(getPath("/")).expect(http.StatusOK, text(5000)); got.Trailer["Sum"] == nil {
			t.Errorf("got the trailers %q", got.Trailer)
		}
	})
}

func TestWriterDoesNotOfferPush(t *testing.T) {
	onBoth(t, func(t *testing.T, start starter) {
		server := start(func(w http.ResponseWriter, _ *http.Request) {
			_, offers := w.(http.Pusher)
			_, _ = fmt.Fprint(w, offers)
		}, settings{})
		dial(t, server.address).send(getPath("/")).expect(http.StatusOK, "false")
	})
}

func TestWaitingHandlersDelayNoOther(t *testing.T) {
	const polls = hsha.DefaultWorkers + 44
	onBoth(t, func(t *testing.T, start starter) {
		waiting := make(chan struct{}, polls)
		server := start(func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/poll" {
				waiting <- struct{}{}
				<-r.Context().Done()
			}
		}, settings{})
		for range polls {
			dial(t, server.address).send(getPath("/poll"))
			await(t, waiting)
		}
		dial(t, server.address).send(getPath("/health")).expect(http.StatusOK, "")
	})
}

// untilShutdown returns a channel that is closed when the request's server begins to stop.
func untilShutdown(r *http.Request) <-chan struct{} {
	stopping := make(chan struct{})
	serverOf(r).RegisterOnShutdown(func() { close(stopping) })
	return stopping
}

func TestRegisterOnShutdownEndsAnEventStream(t *testing.T) {
	onBoth(t, func(t *testing.T, start starter) {
		server := start(func(w http.ResponseWriter, r *http.Request) {
			stopping := untilShutdown(r)
			w.(http.Flusher).Flush()
			select {
			case <-stopping:
				_, _ = io.WriteString(w, "bye")
			case <-r.Context().Done():
			}
		}, settings{})
		events := dial(t, server.address).send(getPath("/")).head(http.MethodGet)
		stopped := make(chan error, 1)
		go func() { stopped <- server.shutdown(t.Context()) }()
		if body, err := io.ReadAll(events.Body); string(body) != "bye" || err != nil {
			t.Fatalf("got %q, %v", body, err)
		}
		must(t, await(t, stopped))
	})
}

func TestResponseDuringAStopAnnouncesTheClose(t *testing.T) {
	onBoth(t, func(t *testing.T, start starter) {
		started, release := make(chan struct{}), make(chan struct{})
		server := start(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/idle" {
				started <- struct{}{}
				<-release
			}
			if r.URL.Path == "/flushed" {
				w.(http.Flusher).Flush()
			}
		}, settings{})
		idle := dial(t, server.address).send(getPath("/idle"))
		idle.expect(http.StatusOK, "")
		var clients []*client
		for _, path := range []string{"/whole", "/flushed"} {
			clients = append(clients, dial(t, server.address).send(getPath(path)))
			await(t, started)
		}
		stopped := make(chan error, 1)
		go func() { stopped <- server.shutdown(t.Context()) }()
		idle.expectEOF() // So the stop has begun.
		close(release)
		for _, client := range clients {
			if !client.expect(http.StatusOK, "").Close {
				t.Error("no Connection: close")
			}
			client.expectEOF()
		}
		must(t, await(t, stopped))
	})
}

func serverOf(r *http.Request) *http.Server {
	return r.Context().Value(http.ServerContextKey).(*http.Server)
}

func TestHandlerCanShutItsServerDownAndWaitForThat(t *testing.T) {
	onBoth(t, func(t *testing.T, start starter) {
		stopped := make(chan error, 1)
		server := start(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/quit" {
				return
			}
			brief, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
			defer cancel()
			_, _ = fmt.Fprint(w, serverOf(r).Shutdown(brief)) // It would have to wait for this very request.
			go func() { stopped <- serverOf(r).Shutdown(t.Context()) }()
		}, settings{})
		idle := dial(t, server.address).send(getPath("/"))
		idle.expect(http.StatusOK, "")
		dial(t, server.address).send(getPath("/quit")).expect(http.StatusOK, context.DeadlineExceeded.Error())
		idle.expectEOF()
		must(t, await(t, stopped))
	})
}

func TestHandlerCanCloseItsServer(t *testing.T) {
	h := func(_ http.ResponseWriter, r *http.Request) {
		_ = serverOf(r).Close()
		<-r.Context().Done()
	}
	onBothClocks(t, h, 0, func(t *testing.T, connect func() *client) {
		if got, err := io.ReadAll(connect().send(getPath("/"))); len(got) > 0 || os.IsTimeout(err) {
			t.Errorf("got %q, %v", got, err)
		}
		synctest.Wait() // for the Close to return
	})
}

func TestMistakesAreLoggedWithTheirPlace(t *testing.T) {
	onBoth(t, func(t *testing.T, start starter) {
		var log logBook
		server := start(func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/twice":
				w.WriteHeader(http.StatusOK)
				http.Error(w, "late", http.StatusTeapot)
			case "/hijacked":
				conn, _ := hijack(w)
				defer conn.Close()
				_, _ = w.Write([]byte("late"))
			default:
				scripted(w, r)
			}
		}, settings{log: &log})
		for target, want := range map[string]string{
			"/twice":               "WriteHeader call from github.com/hsha-go/hsha/services/httpd.TestMistakes",
			"/hijacked":            "hijacked connection from github.com/hsha-go/hsha/services/httpd.TestMistakes",
			"/?h=Content-Length:x": "invalid Content-Length",
			"/?h=Content-Length:0&h=Transfer-Encoding:chunked": "Transfer-Encoding of",
		} {
			dial(t, server.address).send(getPath(target))
			log.await(t, want)
		}
	})
}

func TestUnusualResponsesHaveTheSameLines(t *testing.T) {
	h := func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Date"], w.Header()["Odd"] = nil, []string{"a\r\nb"}
		if r.URL.Path == "/lower" {
			w.Header()["content-type"], w.Header()["connection"] = []string{"a/b"}, []string{"x"}
		}
		scripted(w, r)
	}
	reference := httptest.NewUnstartedServer(http.HandlerFunc(h))
	reference.Config.ErrorLog = log.New(io.Discard, "", 0)
	reference.Start()
	defer reference.Close()
	address := serve(t, h)
	lines := func(address, request string) []string {
		got, err := io.ReadAll(dial(t, address).send(request + get + "Connection: close\r\n\r\n"))
		if err != nil && !errors.Is(err, syscall.ECONNRESET) { // net/http may leave the second request unread.
			t.Fatal(err)
		}
		return slices.Sorted(strings.Lines(string(got)))
	}
	for _, target := range []string{
		"/lower?write=9", "/?h=Content-Length:x&write=9", "/?h=Content-Length:9&h=Content-Length:8&write=9",
		"/?h=Content-Length:9&write=1", "/?h=Transfer-Encoding:gzip&write=9", "/?status=101",
		"/?h=Connection:close", "/?h=Transfer-Encoding:identity&write=9",
	} {
		for _, form := range []string{"GET %s HTTP/1.1", "HEAD %s HTTP/1.1", "GET %s HTTP/1.0"} {
			request := fmt.Sprintf(form, target) + "\r\nHost: h\r\n\r\n"
			ours, theirs := lines(address, request), lines(reference.Listener.Addr().String(), request)
			if !slices.Equal(ours, theirs) {
				t.Errorf("%q:\nours     %q\nnet/http %q", request, ours, theirs)
			}
		}
	}
}

func TestAnHTTP10ClientGetsOnlyTheFinalResponse(t *testing.T) {
	client := dial(t, serve(t, scripted)).send("GET /?status=103&write=9 HTTP/1.0\r\n\r\n")
	if response := client.head(http.MethodGet); response.StatusCode != http.StatusOK {
		t.Errorf("got %s", response.Status)
	}
}

func TestPlainHTTPToATLSPortGets400(t *testing.T) {
	onBoth(t, func(t *testing.T, start starter) {
		config, _ := testTLS(t)
		response := dial(t, start(echo, settings{tls: config}).address).send(getPath("/")).head(http.MethodGet)
		body, _ := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusBadRequest || !regexp.MustCompile("HTTPS|TLS").Match(body) {
			t.Errorf("got %s %q", response.Status, body)
		}
	})
}
