package httpd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
)

// A subject is a running server, ours or net/http's.
type subject struct {
	address  string
	shutdown func(context.Context) error
}

// settings are those that both servers have.
type settings struct {
	readTimeout time.Duration
	tls         *tls.Config
}

type starter func(http.HandlerFunc, settings) subject

// onBoth runs a test on net/http too, which proves that it asks for net/http's behaviour.
func onBoth(t *testing.T, test func(t *testing.T, start starter)) {
	t.Helper()
	t.Run("nethttp", func(t *testing.T) {
		test(t, func(h http.HandlerFunc, with settings) subject {
			server := httptest.NewUnstartedServer(h)
			server.Config.ErrorLog, server.Config.ReadTimeout = log.New(io.Discard, "", 0), with.readTimeout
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
				server.Limits.ReadTimeout, server.TLS, s.shutdown = with.readTimeout, with.tls, server.Shutdown
			})
			return s
		})
	})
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

func TestStalledBodyFailsWithDeadlineExceeded(t *testing.T) {
	onBoth(t, func(t *testing.T, start starter) {
		server := start(reportStall, settings{readTimeout: 300 * time.Millisecond})
		var clients []*client
		for _, request := range stalledUploads {
			clients = append(clients, dial(t, server.address).send(request))
		}
		for _, client := range clients {
			client.expect(http.StatusTeapot, stallReport)
			client.expectEOF()
		}
	})
}

func TestReadDeadlineEndsAWaitForTheBody(t *testing.T) {
	onBoth(t, func(t *testing.T, start starter) {
		server := start(func(w http.ResponseWriter, r *http.Request) {
			arrived, _ := io.ReadAll(io.LimitReader(r.Body, 3))
			if err := http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Millisecond)); err != nil {
				t.Error(err)
				return
			}
			r.Body = io.NopCloser(io.MultiReader(strings.NewReader(string(arrived)), r.Body))
			reportStall(w, r)
		}, settings{})
		for _, request := range stalledUploads {
			client := dial(t, server.address).send(request)
			client.expect(http.StatusTeapot, stallReport)
			client.expectEOF()
		}
	})
}

func TestReadDeadlineReplacesReadTimeout(t *testing.T) {
	const timeout = 200 * time.Millisecond
	onBoth(t, func(t *testing.T, start starter) {
		for _, deadline := range []time.Time{time.Now().Add(time.Hour), {}} {
			client := dial(t, start(func(w http.ResponseWriter, r *http.Request) {
				if err := http.NewResponseController(w).SetReadDeadline(deadline); err != nil {
					t.Error(err)
				}
				echo(w, r)
			}, settings{readTimeout: timeout}).address).send(expectFive)
			client.expect(http.StatusContinue, "")
			time.Sleep(2 * timeout)
			client.send("hello").expect(http.StatusOK, "/hello")
		}
	})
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
	onBoth(t, func(t *testing.T, start starter) {
		deadlines := make(chan time.Time, 1)
		client := dial(t, start(func(w http.ResponseWriter, r *http.Request) {
			controller := http.NewResponseController(w)
			if echo(w, r); r.URL.Path == "/set" {
				deadline := time.Now().Add(500 * time.Millisecond)
				if err := errors.Join(controller.SetReadDeadline(deadline), controller.SetWriteDeadline(deadline)); err != nil {
					t.Error(err)
				}
				deadlines <- deadline
			}
			_ = controller.Flush()
		}, settings{}).address)
		client.send(getPath("/set")).expect(http.StatusOK, "/set")
		time.Sleep(time.Until(await(t, deadlines)))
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
	onBoth(t, func(t *testing.T, start starter) {
		server := start(func(w http.ResponseWriter, r *http.Request) {
			if _, err := io.ReadAll(r.Body); err != nil {
				http.Error(w, "mine", http.StatusUnprocessableEntity)
			}
		}, settings{})
		for _, request := range append(stalledUploads, postChunked+"oops\r\n"+getPath("/")) {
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
	r.Context().Value(http.ServerContextKey).(*http.Server).RegisterOnShutdown(func() { close(stopping) })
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

func TestHandlerCanShutItsServerDown(t *testing.T) {
	onBoth(t, func(t *testing.T, start starter) {
		stopped := make(chan error, 1)
		server := start(func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/quit" {
				return
			}
			stopping := untilShutdown(r)
			go func() { stopped <- r.Context().Value(http.ServerContextKey).(*http.Server).Shutdown(t.Context()) }()
			<-stopping
		}, settings{})
		idle := dial(t, server.address).send(getPath("/"))
		idle.expect(http.StatusOK, "")
		dial(t, server.address).send(getPath("/quit")).expect(http.StatusOK, "")
		idle.expectEOF()
		must(t, await(t, stopped))
	})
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
