package httpd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hsha-go/hsha"
)

func TestRefusalFollowsEarlierResponsesAndCloses(t *testing.T) {
	address := serve(t, echo, func(s *hsha.Server) { s.Limits.MaxFrame = testMax })
	for name, c := range refused {
		t.Run(name, func(t *testing.T) {
			client := dial(t, address).send(getPath("/first") + c.text)
			must(t, client.CloseWrite())
			client.expect(http.StatusOK, "/first")
			client.expectRefusal(refusalFor(c.want))
		})
	}
}

func TestBadChunkIsRefusedThoughItsHandlerNeverLooks(t *testing.T) {
	address := serve(t, func(http.ResponseWriter, *http.Request) {})
	dial(t, address).send(postChunked + "oops\r\n" + getPath("/")).expectRefusal(errChunk)
}

func TestRequestAfterOneThatTheParserRefusesNeverRuns(t *testing.T) {
	address := serve(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("ran %s", r.URL) })
	for request, want := range map[string]*refusal{
		"GET /%zz HTTP/1.1\r\nHost: h\r\n\r\n": errHead,
		"GET /a b HTTP/1.1\r\nHost: h\r\n\r\n": errHead,
		get + "A: b\x00\r\n\r\n":               errHead,
		get + "A: b\rC: d\r\n\r\n":             errHead,
		"GET / HTTP/1.1\r\nHost: a/b\r\n\r\n":  errHost,
		get + "Expect: miracles\r\n\r\n":       errExpectation,
	} {
		dial(t, address).send(request + post + "\r\n").expectRefusal(want)
	}
}

func TestRequestAfterTheLastNeverRuns(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			t.Error("the POST ran")
		}
		w.Header().Set("Connection", r.URL.Query().Get("connection"))
	}, func(s *hsha.Server) { s.Parallel = 4 })
	for _, last := range []string{
		get + "Connection: close\r\n\r\n", "GET / HTTP/1.0\r\n\r\n", getPath("/?connection=Close"),
	} {
		client := dial(t, address).send(last + post + "\r\n")
		client.expect(http.StatusOK, "")
		client.expectEOF()
	}
}

func TestOnlySafeMethodsRunInParallel(t *testing.T) {
	var running atomic.Int32
	meet := make(chan struct{})
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if others := running.Add(1) - 1; r.Method == http.MethodPost && others > 0 {
			t.Errorf("a POST ran beside %d others", others)
		}
		defer running.Add(-1)
		if r.Method == http.MethodPost {
			time.Sleep(5 * time.Millisecond) // Time for a later request to start, if it wrongly could.
			_, _ = fmt.Fprint(w, running.Load())
			return
		}
		select { // Neither GET of a pair can finish without the other.
		case meet <- struct{}{}:
		case <-meet:
		case <-r.Context().Done():
		}
		echo(w, r)
	}, func(s *hsha.Server) { s.Parallel = 4 })
	client := dial(t, address).send(strings.Repeat(getPath("/a")+getPath("/b")+post+"\r\n", 5))
	for range 5 {
		client.expect(http.StatusOK, "/a")
		client.expect(http.StatusOK, "/b")
		client.expect(http.StatusOK, "1")
	}
}

func TestHeaderValuesCannotSplitTheResponse(t *testing.T) {
	const hostile = "a\r\nSet-Cookie: b\r\n\r\nHTTP/1.1 200 OK\x00"
	client := dial(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h["Echo"], h["Connection"], h[hostile] = []string{hostile}, []string{hostile}, []string{"x"}
		h["Content-Length"] = []string{hostile}
		h[http.TrailerPrefix+"Late"], h[http.TrailerPrefix+hostile] = []string{hostile}, []string{"x"}
		echo(w, r)
	})).send(getPath("/a") + getPath("/b"))
	for _, path := range []string{"/a", "/b"} {
		const want = "a  Set-Cookie: b    HTTP/1.1 200 OK"
		response := client.expect(http.StatusOK, path)
		h := response.Header
		if h.Get("Echo") != want || response.Trailer.Get("Late") != want || h["Set-Cookie"] != nil {
			t.Errorf("got %q and trailers %q", h, response.Trailer)
		}
	}
}

func TestShedRequestGets503(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		connect := serveOnClock(t, NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/hold" {
				time.Sleep(2 * time.Second)
			}
		})), func(s *hsha.Server) { s.Workers, s.Limits.MaxQueueWait = 1, time.Second })
		holder := connect().send(getPath("/hold"))
		synctest.Wait()
		plain, waiting := connect().send(getPath("/")), connect().send(expectFive)
		if response := plain.expect(http.StatusServiceUnavailable, ""); response.Close {
			t.Error("a shed GET lost its connection")
		}
		waiting.expect(http.StatusServiceUnavailable, "")
		waiting.expectEOF()
		holder.expect(http.StatusOK, "")
	})
}

func TestContextEndsWhenTheClientLeaves(t *testing.T) {
	started, ended := make(chan struct{}), make(chan error)
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		child, cancel := context.WithCancel(r.Context())
		defer cancel()
		gone := w.(http.CloseNotifier).CloseNotify() //nolint:staticcheck // Frameworks still use it.
		started <- struct{}{}
		<-child.Done()
		<-gone
		ended <- r.Context().Err()
	})
	for _, request := range []string{getPath("/"), get + "Connection: close\r\n\r\n", postChunked + "1\r\nx\r\n"} {
		client := dial(t, address).send(request)
		await(t, started)
		must(t, client.Close())
		if err := await(t, ended); !errors.Is(err, context.Canceled) {
			t.Errorf("%q: the context ended with %v", request, err)
		}
	}
}

func TestWhatAHandlerKeepsStaysItsOwn(t *testing.T) {
	type kept struct {
		w http.ResponseWriter
		r *http.Request
	}
	const count = 50
	keep := make(chan kept, count)
	client := dial(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Number", r.Header.Get("Number"))
		if len(keep)%2 == 0 && r.Context().Err() != nil {
			t.Error("the context ended early")
		}
		keep <- kept{w, r}
	}))
	for i := range count {
		client.send(fmt.Sprintf("POST /%d HTTP/1.1\r\nHost: h\r\nNumber: %d\r\nContent-Length: 1\r\n\r\nx", i, i))
		client.expect(http.StatusOK, "")
	}
	for i := range count {
		k, number := <-keep, fmt.Sprint(i)
		if k.r.URL.Path != "/"+number || k.r.Header.Get("Number") != number || k.w.Header().Get("Number") != number {
			t.Fatalf("request %d became %v, answered with %v", i, k.r, k.w.Header())
		}
		await(t, k.r.Context().Done())
		if _, has := k.r.Context().Deadline(); has || !errors.Is(context.Cause(k.r.Context()), context.Canceled) {
			t.Fatalf("deadline: %v, cause: %v", has, context.Cause(k.r.Context()))
		}
		if _, err := k.r.Body.Read(make([]byte, 1)); !errors.Is(err, http.ErrBodyReadAfterClose) {
			t.Fatalf("a late Read gave %v", err)
		}
		if _, err := k.w.Write([]byte("late")); !errors.Is(err, errFinished) {
			t.Fatalf("a late Write gave %v", err)
		}
	}
}

func TestDateFollowsTheClock(t *testing.T) {
	onBothClocks(t, echo, 0, func(t *testing.T, connect func() *client) {
		client := connect()
		for range 200 {
			date, err := http.ParseTime(client.send(getPath("/")).expect(http.StatusOK, "/").Header.Get("Date"))
			if err != nil || !date.Equal(time.Now().Truncate(time.Second)) {
				t.Fatalf("got %v, %v at %v", date, err, time.Now())
			}
			time.Sleep(37 * time.Millisecond)
		}
	})
}

func TestRequestDescribesItsTLSConnection(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	defer certified.Close()
	large := strings.Repeat("x", 1<<20)
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		host, _, _ := net.SplitHostPort(r.RemoteAddr)
		_, _ = fmt.Fprintln(w, r.TLS.HandshakeComplete, host, r.Context().Value(http.LocalAddrContextKey))
		echo(w, r)
	}, func(s *hsha.Server) { s.TLS = certified.TLS })
	response, err := certified.Client().Post("https://"+address, "text/plain", strings.NewReader(large))
	must(t, err)
	got, err := io.ReadAll(response.Body)
	must(t, errors.Join(err, response.Body.Close()))
	if string(got) != "true 127.0.0.1 "+address+"\n/"+large {
		t.Errorf("got %.100q", got)
	}
}

func TestMultipartFilesAreRemoved(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	const form = "--b\r\nContent-Disposition: form-data; name=f; filename=f\r\n\r\ncontent\r\n--b--\r\n"
	client := dial(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseMultipartForm(0)
		files, _ := os.ReadDir(temporary)
		_, _ = fmt.Fprint(w, len(files))
	}))
	client.send(fmt.Sprintf("%sContent-Type: multipart/form-data; boundary=b\r\nContent-Length: %d\r\n\r\n%s",
		post, len(form), form)).expect(http.StatusOK, "1")
	client.send(getPath("/")).expect(http.StatusOK, "0")
}
