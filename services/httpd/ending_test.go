package httpd

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha"
)

func TestRequestTimeoutNeverLooksLikeSuccess(t *testing.T) {
	var server *hsha.Server
	var log logBook
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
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
	}, func(s *hsha.Server) {
		server, s.Logger, s.Limits.RequestTimeout = s, zerolog.New(&log).Level(zerolog.WarnLevel), 200*time.Millisecond
	})
	silent := dial(t, address).send(getPath("/silent") + getPath("/quick"))
	held, late := dial(t, address).send(getPath("/held")), dial(t, address).send(getPath("/late"))
	hinted, flushed := dial(t, address).send(getPath("/hinted")), dial(t, address).send(getPath("/flushed"))
	upload := dial(t, address).send(expectFive)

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

func TestHandlerThatEndsWithoutACauseCostsOneResponse(t *testing.T) {
	t.Setenv("GODEBUG", "panicnil=1")
	for name, end := range map[string]func(){"panic(nil)": func() { panic(nil) }, "Goexit": runtime.Goexit} {
		t.Run(name, func(t *testing.T) {
			var server *hsha.Server
			var log logBook
			address := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if echo(w, r); r.URL.Path == "/flushed" {
					w.(http.Flusher).Flush()
				}
				if r.URL.Path != "/next" {
					end()
				}
			}, func(s *hsha.Server) { server, s.Logger = s, zerolog.New(&log).Level(zerolog.WarnLevel) })
			client := dial(t, address).send(getPath("/") + getPath("/next") + getPath("/flushed"))
			client.expect(http.StatusInternalServerError, "")
			client.expect(http.StatusOK, "/next")
			client.expectCutBody("/flushed")
			log.await(t, "ending_test.go")
			eventually(t, "both are counted", func() bool { return server.Stats().Panics == 2 })
		})
	}
}

func TestPanicAfterContinueGets500(t *testing.T) {
	client := dial(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		echo(w, r)
		panic("on purpose")
	})).send(expectFive + "hello")
	client.expect(http.StatusContinue, "")
	client.expect(http.StatusInternalServerError, "")
	client.expectEOF()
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
