package httpd

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hsha-go/hsha"
)

const expectFive = post + "Expect: 100-continue\r\nContent-Length: 5\r\n\r\n"

func TestContinueKeepsItsPlaceBehindAPipelinedRequest(t *testing.T) {
	client := dial(t, serve(t, echo)).send(getPath("/first") + expectFive)
	client.expect(http.StatusOK, "/first")
	client.expect(http.StatusContinue, "")
	client.send("hello"+getPath("/last")).expect(http.StatusOK, "/hello")
	client.expect(http.StatusOK, "/last")
}

func TestUnwantedBodyIsNotInvited(t *testing.T) {
	client := dial(t, serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	client.send(expectFive).expect(http.StatusForbidden, "")
	client.expectEOF()
}

func TestUnreadBodyIsSkippedUnlessItIsLarge(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.URL.Path) })
	for size, reusable := range map[int]bool{10: true, 100 << 10: true, 1 << 20: false} {
		body := strings.Repeat("x", size)
		for _, request := range []string{
			fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", post, size, body),
			fmt.Sprintf("%s%x\r\n%s\r\n0\r\n\r\n", postChunked, size, body),
		} {
			client := dial(t, address).send(request + getPath("/next"))
			if response := client.expect(http.StatusOK, "/"); response.Close == reusable {
				t.Fatalf("%.60q: Close is %v", request, response.Close)
			}
			if reusable {
				client.expect(http.StatusOK, "/next")
			} else {
				client.expectEOF()
			}
		}
	}
}

func TestBodiesStreamBothWaysAtOnce(t *testing.T) {
	client := dial(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		controller := http.NewResponseController(w)
		if err := errors.Join(controller.EnableFullDuplex(), controller.Flush()); err != nil {
			t.Error(err)
		}
		for lines := bufio.NewScanner(r.Body); lines.Scan(); {
			_, _ = fmt.Fprintf(w, "data: %s\n", lines.Text())
			_ = controller.Flush()
		}
	})).send(postChunked)
	events := bufio.NewScanner(client.head(http.MethodPost).Body)
	for i := range 10 {
		client.send(fmt.Sprintf("2\r\n%d\n\r\n", i))
		if !events.Scan() || events.Text() != fmt.Sprint("data: ", i) {
			t.Fatalf("event %d: got %q, %v", i, events.Text(), events.Err())
		}
	}
	if client.send("0\r\n\r\n"); events.Scan() || events.Err() != nil {
		t.Fatalf("got %q, %v after the last event", events.Text(), events.Err())
	}
}

func TestSlowTransfersCannotUseUpThePool(t *testing.T) {
	const stalled = 100
	for name, request := range map[string]string{
		"uploads":         post + "Content-Length: 1000000\r\n\r\nx",
		"chunked uploads": postChunked + "5\r\nx",
		"downloads":       getPath("/endless"),
		"event streams":   getPath("/events"),
	} {
		t.Run(name, func(t *testing.T) {
			started := make(chan struct{}, stalled+1)
			address := serve(t, func(w http.ResponseWriter, r *http.Request) {
				started <- struct{}{}
				switch r.URL.Path {
				case "/endless":
					_, _ = io.Copy(w, zeros{})
				case "/events":
					w.(http.Flusher).Flush()
					<-r.Context().Done()
				default:
					echo(w, r)
				}
			}, func(s *hsha.Server) { s.Workers, s.Limits.MaxPending = 16, 64<<10 })
			for range stalled {
				dial(t, address).send(request)
				await(t, started)
			}
			dial(t, address).send(getPath("/fresh")).expect(http.StatusOK, "/fresh")
		})
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestLargeBodiesAreNotHeld(t *testing.T) {
	const size = 128 << 20
	checkHeap := func(when string) {
		var stats runtime.MemStats
		runtime.GC()
		if runtime.ReadMemStats(&stats); stats.HeapAlloc > size/4 {
			t.Errorf("%d bytes are live %s", stats.HeapAlloc, when)
		}
	}
	client := dial(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.CopyN(io.Discard, r.Body, size/2)
		checkHeap("halfway up")
		n, _ := io.Copy(io.Discard, r.Body)
		_, _ = io.CopyN(w, zeros{}, size/2+n)
		checkHeap("at the end")
	})).send(fmt.Sprintf("%sContent-Length: %d\r\n\r\n", post, size))
	_, err := io.CopyN(client, zeros{}, size)
	must(t, err)
	if n, err := io.Copy(io.Discard, client.head(http.MethodPost).Body); n != size || err != nil {
		t.Errorf("got %d bytes, %v", n, err)
	}
}

func TestCutUploadIsNotMistakenForAWholeOne(t *testing.T) {
	for _, request := range []string{
		post + "Content-Length: 1000000\r\n\r\nhello", postChunked + "5\r\nhello\r\n", postChunked + "5\r\nhello\r\n0",
	} {
		client := dial(t, serve(t, func(_ http.ResponseWriter, r *http.Request) {
			if body, err := io.ReadAll(r.Body); string(body) != "hello" || !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("%q: read %q, %v", request, body, err)
			}
		})).send(request)
		must(t, client.CloseWrite())
		client.expectRefusal(errIncomplete)
	}
}

func TestStalledUploadTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := NewServer(http.HandlerFunc(echo))
		server.Limits.ReadTimeout = time.Second
		serveOnClock(t, server)().send(postChunked + "5\r\nhe").expectRefusal(errTimeout)
	})
}

func TestShutdownLetsAnUploadFinish(t *testing.T) {
	var server *hsha.Server
	address := serve(t, echo, func(s *hsha.Server) { server = s })
	idle, uploader := dial(t, address).send(getPath("/")), dial(t, address).send(expectFive)
	idle.expect(http.StatusOK, "/")
	uploader.expect(http.StatusContinue, "")
	stopped := make(chan error, 1)
	go func() { stopped <- server.Shutdown(t.Context()) }()
	idle.expectEOF() // So the drain has begun.
	uploader.send("hello").expect(http.StatusOK, "/hello")
	uploader.expectEOF()
	must(t, errors.Join(idle.Close(), uploader.Close(), await(t, stopped)))
}

func TestBadChunkAfterItsResponseEndsTheConnection(t *testing.T) {
	client := dial(t, serve(t, func(w http.ResponseWriter, _ *http.Request) { w.(http.Flusher).Flush() }))
	client.send(postChunked).expect(http.StatusOK, "")
	client.send("oops\r\n" + getPath("/")).expectEOF()
}

func proxyTo(t *testing.T, backend http.HandlerFunc) *httputil.ReverseProxy {
	t.Helper()
	server := httptest.NewServer(backend)
	t.Cleanup(server.Close)
	target, err := url.Parse(server.URL)
	must(t, err)
	return &httputil.ReverseProxy{
		Transport: server.Client().Transport,
		ErrorLog:  log.New(io.Discard, "", 0),
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
	}
}

func TestReverseProxyRelaysEventsAndTheirFailure(t *testing.T) {
	fail := make(chan struct{})
	proxy := proxyTo(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "first\n")
		w.(http.Flusher).Flush()
		<-fail
		panic(http.ErrAbortHandler)
	})
	body := bufio.NewReader(dial(t, serve(t, proxy.ServeHTTP)).send(getPath("/")).head(http.MethodGet).Body)
	line, err := body.ReadString('\n')
	close(fail)
	if line != "first\n" || err != nil {
		t.Fatalf("got %q, %v", line, err)
	}
	if _, err := body.ReadByte(); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("the backend's failure read as %v", err)
	}
}

func TestReverseProxyRelaysAnAnswerThatComesBeforeTheUploadEnds(t *testing.T) {
	t.Parallel()
	proxy := proxyTo(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	client := dial(t, serve(t, proxy.ServeHTTP))
	client.send(post+"Content-Length: 1000000\r\n\r\n"+strings.Repeat("x", 10000)).expect(http.StatusTeapot, "")
	client.expectEOF()
}
