//go:build linux

package integration

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hsha-go/hsha/services/httpd"
)

// longPause is well past the 30 s of the engine's own timeouts.
const longPause = 40 * time.Second

func saveAfterAPause(w http.ResponseWriter, r *http.Request) {
	select {
	case <-time.After(longPause):
		_, _ = io.WriteString(w, "saved")
	case <-r.Context().Done():
	}
}

// A pausingReader gives one byte, late.
type pausingReader struct{}

func (pausingReader) Read(p []byte) (int, error) {
	time.Sleep(longPause)
	return copy(p, "x"), io.EOF
}

func TestHTTPDefaultsOutwaitALongPause(t *testing.T) {
	if os.Getenv("INTEGRATION_LARGE") == "" {
		t.Skip("set INTEGRATION_LARGE=1 to wait for 40 s")
	}
	backend := httptest.NewServer(http.HandlerFunc(saveAfterAPause))
	defer backend.Close()
	target, err := url.Parse(backend.URL)
	check(t, err)
	large := strings.Repeat("x", 32<<20)
	mux := http.NewServeMux()
	mux.HandleFunc("/wait", saveAfterAPause)
	mux.Handle("/proxy", httputil.NewSingleHostReverseProxy(target))
	mux.HandleFunc("/events", func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		saveAfterAPause(w, r)
	})
	mux.HandleFunc("/upload", func(w http.ResponseWriter, r *http.Request) {
		size, err := io.Copy(io.Discard, r.Body)
		_, _ = fmt.Fprint(w, size, err)
	})
	mux.HandleFunc("/download", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, large) })
	server := httpd.NewServer(mux)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	go func() { _ = server.Serve(listener) }()

	var clients sync.WaitGroup
	for path, want := range map[string]string{
		"/wait": "saved", "/proxy": "saved", "/events": "saved", "/upload": "2 <nil>", "/download": large,
	} {
		clients.Go(func() {
			var body io.Reader
			if path == "/upload" {
				body = io.MultiReader(strings.NewReader("x"), pausingReader{})
			}
			response, err := backend.Client().Post("http://"+listener.Addr().String()+path, "text/plain", body)
			if err != nil {
				t.Errorf("%s: %v", path, err)
				return
			}
			defer response.Body.Close()
			if path == "/download" {
				time.Sleep(longPause)
			}
			if got, err := io.ReadAll(response.Body); string(got) != want || err != nil {
				t.Errorf("%s: got %s %.50q, %v", path, response.Status, got, err)
			}
		})
	}
	clients.Wait()
	check(t, server.Shutdown(context.Background()))
}
