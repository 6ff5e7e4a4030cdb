package websocket_test

import (
	"context"
	"fmt"
	"log"
	"maps"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/hshatest"
	"github.com/hsha-go/hsha/services/httpd"
	"github.com/hsha-go/hsha/services/websocket"
)

func newRoom() *hsha.Server {
	var mu sync.Mutex
	members := map[*hsha.Conn]bool{}
	return &hsha.Server{
		OnOpen: func(_ context.Context, c *hsha.Conn) error {
			mu.Lock()
			defer mu.Unlock()
			members[c] = true
			return nil
		},
		Handler: func(ctx context.Context, c *hsha.Conn, message, _ []byte) ([]byte, error) {
			if hsha.Tag(ctx) != websocket.Text {
				return nil, websocket.Close(c, websocket.PolicyViolation, "text only")
			}
			mu.Lock()
			defer mu.Unlock()
			return nil, c.Broadcast(message, maps.Keys(members))
		},
		OnClose: func(c *hsha.Conn, _ error) {
			mu.Lock()
			defer mu.Unlock()
			delete(members, c)
		},
	}
}

func ExampleNewServer() {
	log.Fatal(websocket.NewServer(newRoom(), websocket.Options{}).ListenAndServe("127.0.0.1:8080"))
}

type nameKey struct{}

func newSite() (*hsha.Server, error) {
	greeter, err := websocket.NewRoute(&hsha.Server{
		Handler: func(ctx context.Context, _ *hsha.Conn, message, reply []byte) ([]byte, error) {
			return fmt.Appendf(reply, "%s, %s", message, ctx.Value(nameKey{})), nil
		},
	}, websocket.Options{})
	mux := http.NewServeMux()
	mux.HandleFunc("GET /greet/{name}", func(w http.ResponseWriter, r *http.Request) {
		greeter.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), nameKey{}, r.PathValue("name"))))
	})
	return httpd.NewServer(mux), err
}

func ExampleNewRoute() {
	site, err := newSite()
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(site.ListenAndServe("127.0.0.1:8080"))
}

func wantEnding(t *testing.T, c *hshatest.Conn, want string) {
	t.Helper()
	if got := c.Received(); !strings.HasSuffix(got, want) {
		t.Errorf("got %q, want it to end with %q", got, want)
	}
}

func TestTheExampleRoomTellsEverybody(t *testing.T) {
	hshatest.Run(t, websocket.NewServer(newRoom(), websocket.Options{}), func(t *testing.T, h *hshatest.Harness) {
		ann, bob := h.Dial(), h.Dial()
		ann.Send(requestWith())
		bob.Send(requestWith() + frame(fin|text, "hi") + frame(fin|blob, "bytes"))
		wantEnding(t, ann, "\r\n\r\n\x81\x02hi")
		wantEnding(t, bob, "\r\n\r\n\x81\x02hi\x88\x0b\x03\xf0text only")
	})
}

func TestTheExampleSiteKnowsTheName(t *testing.T) {
	site, err := newSite()
	check(t, err)
	hshatest.Run(t, site, func(t *testing.T, h *hshatest.Harness) {
		c := h.Dial()
		c.Send(strings.Replace(requestWith(), "/chat", "/greet/ann", 1) + frame(fin|text, "hi"))
		wantEnding(t, c, "\r\n\r\n\x81\x07hi, ann")
	})
}

func TestTheManualQuotesOnlyTheseExamples(t *testing.T) {
	read := func(path string) string {
		content, err := os.ReadFile(path)
		check(t, err)
		return strings.ReplaceAll(string(content), "\t", "")
	}
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read("../../docs/websocket.md"), -1)
	if len(blocks) == 0 {
		t.Error("the manual has no code")
	}
	for _, block := range blocks {
		if !strings.Contains(read("example_test.go"), block[1]) {
			t.Errorf("no example has this code:\n%s", block[1])
		}
	}
}
