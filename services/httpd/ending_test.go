package httpd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha"
)

func TestRequestTimeoutNeverLooksLikeSuccess(t *testing.T) { synctest.Test(t, testRequestTimeout) }

func testRequestTimeout(t *testing.T) {
	var server *hsha.Server
	var log logBook
	connect := serveOnClock(t, NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		controller := http.NewResponseController(w)
		switch r.URL.Path {
		case "/quick":
			return
		case "/held":
			echo(w, r)
		case "/hinted":
			w.WriteHeader(http.StatusEarlyHints)
		case "/flushed":
			echo(w, r)
			_ = controller.Flush()
		}
		if <-r.Context().Done(); r.URL.Path == "/late" {
			if err := controller.Flush(); !errors.Is(err, http.ErrHandlerTimeout) {
				t.Errorf("a late Flush gave %v", err)
			}
		}
	})), func(s *hsha.Server) {
		server, s.Logger, s.Limits.RequestTimeout = s, zerolog.New(&log).Level(zerolog.WarnLevel), time.Second
	})
	silent := connect().send(getPath("/silent") + getPath("/quick"))
	held, late := connect().send(getPath("/held")), connect().send(getPath("/late"))
	hinted, flushed := connect().send(getPath("/hinted")), connect().send(getPath("/flushed"))
	upload := connect().send(expectFive)

	hinted.expect(http.StatusEarlyHints, "")
	for _, client := range []*client{silent, held, late, hinted, upload} {
		client.expect(http.StatusServiceUnavailable, "")
	}
	silent.expect(http.StatusOK, "")
	hinted.expectEOF()
	upload.expectEOF()
	flushed.expectCutBody("/flushed")
	log.await(t, "RequestTimeout")
	eventually(t, "each is counted once", func() bool { return server.Stats().Timeouts == 6 })
}

var abruptEnds = map[string]func(){
	"panic": func() { panic("on purpose") }, "nil": func() { panic(nil) }, "Goexit": runtime.Goexit,
	"abort": func() { panic(http.ErrAbortHandler) },
}

// endAbruptly ends as its path says, after a flush if it has a query.
func endAbruptly(w http.ResponseWriter, r *http.Request) {
	if echo(w, r); r.URL.RawQuery != "" {
		w.(http.Flusher).Flush()
	}
	if end := abruptEnds[r.URL.Path[1:]]; end != nil {
		end()
	}
}

func TestHandlerThatDoesNotReturnClosesItsConnection(t *testing.T) {
	t.Setenv("GODEBUG", "panicnil=1")
	onBoth(t, func(t *testing.T, start starter) {
		address := start(endAbruptly, settings{}).address
		for name := range abruptEnds {
			client := dial(t, address).send(getPath("/before") + getPath("/"+name) + getPath("/behind"))
			client.expect(http.StatusOK, "/before")
			client.expectEOF()

			client = dial(t, address).send(getPath("/" + name + "?flush"))
			if body, err := io.ReadAll(client.head(http.MethodGet).Body); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("%s: half a response read as %q, %v", name, body, err)
			}

			client = dial(t, address).send(strings.Replace(expectFive, "/", "/"+name, 1))
			client.expect(http.StatusContinue, "")
			client.send("hello").expectEOF()
		}
	})
}

func TestAFailureIsLoggedCountedAndGivenToOnClose(t *testing.T) {
	t.Setenv("GODEBUG", "panicnil=1")
	for _, name := range []string{"panic", "nil", "Goexit", "timeout"} {
		for _, rest := range []string{" HTTP/1.1", "?flush HTTP/1.1", "?flush HTTP/1.0"} {
			runOnClock(t, name+rest, func(t *testing.T) {
				var log logBook
				server, causes := NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					endAbruptly(w, r)
					<-r.Context().Done()
				})), make(chan error, 1)
				server.OnClose, server.Limits.RequestTimeout = func(_ *hsha.Conn, cause error) { causes <- cause }, time.Second
				client := serveOnClock(t, server, func(s *hsha.Server) { s.Logger = zerolog.New(&log).Level(zerolog.WarnLevel) })()
				_, _ = io.ReadAll(client.send("GET /" + name + rest + "\r\nHost: h\r\nConnection: close\r\n\r\n"))
				cause := await(t, causes)
				synctest.Wait()
				stats := server.Stats()
				_, known := errors.AsType[*hsha.PanicError](cause)
				logged, counted := "ending_test.go", stats.Panics
				if name == "timeout" {
					known, logged, counted = errors.Is(cause, context.DeadlineExceeded), "RequestTimeout", stats.Timeouts
				}
				if log.await(t, logged); !known || counted != 1 || stats.Closes[len(stats.Closes)-1] != 1 {
					t.Errorf("OnClose got %v, and the statistics are %+v", cause, stats)
				}
			})
		}
	}
}

func TestAbortedBodyWithNoFramingDoesNotLookWhole(t *testing.T) {
	for _, cause := range []error{http.ErrAbortHandler, io.ErrNoProgress} {
		fail := make(chan struct{})
		response := dial(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.(http.Flusher).Flush()
			<-fail
			panic(cause)
		})).send("GET / HTTP/1.0\r\n\r\n").head(http.MethodGet)
		close(fail)
		if _, err := io.ReadAll(response.Body); err == nil {
			t.Errorf("%v: the body ended cleanly", cause)
		}
	}
}

func TestForcedStopCountsAnEventStreamOnce(t *testing.T) {
	server := NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	server.Logger = zerolog.Nop()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go func() { _ = server.Serve(listener) }()
	dial(t, listener.Addr().String()).send(getPath("/")).head(http.MethodGet)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := server.Shutdown(ctx); err == nil || !strings.Contains(err.Error(), "dropped 1 unanswered") {
		t.Errorf("got %v", err)
	}
}

// Many clients read nothing until they have sent their whole body.
func TestAClientThatFinishesItsUploadFirstSeesItsRefusal(t *testing.T) {
	const piece, pieces = 100_000, 100
	synctest.Test(t, func(t *testing.T) {
		client := serveOnClock(t, NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		})))()
		client.send(fmt.Sprintf("%sContent-Length: %d\r\n\r\n", post, piece*pieces))
		for range pieces {
			time.Sleep(100 * time.Millisecond)
			client.send(text(piece))
		}
		client.expect(http.StatusRequestEntityTooLarge, "")
		client.expectEOF()
	})
}
