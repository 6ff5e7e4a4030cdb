package httpd

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
)

const askUpgrade = "GET / HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: shout\r\n\r\n"

func switchToShouting(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Upgrade", "shout")
	w.Header().Set("Connection", "Upgrade")
	to := &hsha.Server{Handler: func(_ context.Context, _ *hsha.Conn, line, _ []byte) ([]byte, error) {
		return bytes.ToUpper(line), nil
	}}
	if _, err := Switch(w, r, to); err != nil {
		http.Error(w, "no", http.StatusBadRequest)
	}
}

func TestSwitchHandsOverWhatWasReadAhead(t *testing.T) {
	for name, h := range map[string]http.HandlerFunc{
		"bare":     switchToShouting,
		"buffered": http.TimeoutHandler(http.HandlerFunc(switchToShouting), time.Minute, "").ServeHTTP,
		"flushed": func(w http.ResponseWriter, r *http.Request) {
			switchToShouting(w, r)
			w.(http.Flusher).Flush()
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := dial(t, serve(t, h)).send(getPath("/") + askUpgrade + "get / http/1.1\n")
			c.expect(http.StatusBadRequest, "no\n")
			if head := c.head("GET"); head.StatusCode != 101 || head.Header.Get("Connection") != "Upgrade" {
				t.Fatalf("got %s with %v", head.Status, head.Header)
			}
			if line, err := c.reader.ReadString('\n'); line != "GET / HTTP/1.1\n" {
				t.Errorf("got %q, %v", line, err)
			}
		})
	}
}

func TestKeepingAnUpgradesContextDoesNotKeepItsRequest(t *testing.T) {
	kept, collected := make(chan context.Context, 1), make(chan bool, 1)
	c := dial(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		runtime.AddCleanup(r, func(done chan bool) { done <- true }, collected)
		kept <- r.Context()
		switchToShouting(w, r)
	})).send(askUpgrade)
	c.head("GET")
	ctx := await(t, kept)
	eventually(t, "the request is collected", func() bool {
		runtime.GC()
		return len(collected) > 0
	})
	if ctx.Err() == nil || ctx.Value(http.LocalAddrContextKey) == nil {
		t.Errorf("the context ended with %v, and its address is %v", ctx.Err(), ctx.Value(http.LocalAddrContextKey))
	}
}

func TestASwitchThatIsNotAnnouncedCloses(t *testing.T) {
	c := dial(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		switchToShouting(httptest.NewRecorder(), r)
		_, _ = io.WriteString(w, "other")
	})).send(askUpgrade + "unheard\n")
	c.expect(http.StatusOK, "other")
	c.expectEOF()
}
