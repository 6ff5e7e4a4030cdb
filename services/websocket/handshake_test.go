package websocket_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/services/websocket"
)

// The numbers in the names of these tests are sections of RFC 6455.

func Test1_3_TheKeyIsAnswered(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		c := f.dial()
		for name, want := range map[string]string{
			"Sec-WebSocket-Accept": "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=", "Upgrade": "websocket", "Connection": "Upgrade",
			"Sec-WebSocket-Protocol": "", "Sec-WebSocket-Extensions": "", "Content-Length": "",
		} {
			if got := strings.Join(c.response.Header.Values(name), ","); got != want {
				t.Errorf("%s is %q, want %q", name, got, want)
			}
		}
		c.echoes("hello")
	})
}

func Test4_1_FramesMayFollowTheHandshakeAtOnce(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.app.OnOpen = func(_ context.Context, c *hsha.Conn) error { return c.Send([]byte("welcome")) }
		c := f.ask(requestWith() + frame(fin|text, "GET / HTTP/1.1\r\n\r\n") + frame(fin|blob, "b"))
		c.expect(fin|text, "welcome")
		c.expect(fin|text, "GET / HTTP/1.1\r\n\r\n")
		c.expect(fin|blob, "b")
	})
}

func Test4_2_1_EachPartOfTheRequestIsChecked(t *testing.T) {
	const key = "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
	onEveryModel(t, func(t *testing.T, f *fixture) {
		for _, test := range []struct {
			old, changed string
			status       int
		}{
			{"Upgrade: websocket", "upgrade: WebSocket", 101},
			{"Connection: Upgrade", "Connection: keep-alive, upgrade", 101}, // as Firefox sends it
			{"/chat", "/any/path?and=query", 101},
			{"GET", "POST", 405},
			{"HTTP/1.1", "HTTP/1.0", 400},
			{"Host: server.example.com\r\n", "", 400},
			{"Upgrade: websocket", "Upgrade: h2c", 426},
			{"Upgrade: websocket\r\n", "", 426},
			{"Connection: Upgrade", "Connection: keep-alive", 400},
			{"Connection: Upgrade", "Connection: Upgrade, close", 400},
			{"Connection: Upgrade", "Connection: keep-alive\r\nConnection: Upgrade", 101},
			{"13\r\n\r\n", "13\r\nContent-Length: 0\r\n\r\n", 101},
			{"13\r\n\r\n", "13\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400},
			{key, "", 400},
			{key, key + key, 400},
			{"ZQ==", "ZQ", 400},
			{"ZQ==", "ZQAA", 400},
			{"dGhl", "d!hl", 400},
			{"13\r\n\r\n", "13\r\nContent-Length: 1\r\n\r\nx", 400},
		} {
			c := f.ask(strings.Replace(requestWith(), test.old, test.changed, 1))
			if c.response.StatusCode != test.status {
				t.Errorf("%q for %q: got %s, want %d", test.changed, test.old, c.response.Status, test.status)
			} else if test.status == 101 {
				c.echoes("open")
			}
		}
	})
}

func Test4_2_2_TheServersBestSubprotocolIsChosen(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.options.Subprotocols = []string{"v2", "v1"}
		f.app.OnOpen = func(_ context.Context, c *hsha.Conn) error { return c.Send([]byte(websocket.Subprotocol(c))) }
		for offer, want := range map[string]string{
			"v1": "v1", "v1, v2": "v2", "x,v1": "v1", "x\r\nSec-WebSocket-Protocol: v2": "v2", "V1, v3": "", "": "",
		} {
			c := f.dial("Sec-WebSocket-Protocol: " + offer)
			if got := c.response.Header.Get("Sec-WebSocket-Protocol"); got != want {
				t.Errorf("%q: got %q, want %q", offer, got, want)
			}
			c.expect(fin|text, want)
		}
	})
}

func Test4_4_AnotherVersionIsToldOurs(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		c := f.ask(strings.Replace(requestWith(), "Version: 13", "Version: 25", 1))
		if c.response.StatusCode != 426 || c.response.Header.Get("Sec-WebSocket-Version") != "13" {
			t.Fatalf("got %s with %v", c.response.Status, c.response.Header)
		}
		_, _ = io.Copy(io.Discard, c.response.Body)
		c.send(requestWith())
		again, err := http.ReadResponse(c.in, nil)
		if err != nil || again.StatusCode != 101 {
			t.Fatalf("the second try got %v, %v", again, err)
		}
		c.echoes("open")
	})
}

func Test9_1_UnknownExtensionsAreDeclined(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		c := f.dial("Sec-WebSocket-Extensions: mux; max-channels=4, permessage-deflate")
		if got := c.response.Header.Values("Sec-WebSocket-Extensions"); got != nil {
			t.Errorf("got %q", got)
		}
		c.echoes(strings.Repeat("plain", 100))
	})
}

func Test10_2_OtherOriginsAreRefusedUnlessListed(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.options.Origins = []string{"https://Friend.example/", "*.family.example", "localhost:3000"}
		for origin, allowed := range map[string]bool{
			"https://server.example.com": true, "https://SERVER.example.com:443": true,
			"http://server.example.com": !f.model.tls,
			"https://friend.example":    true, "https://a.b.family.example": true, "http://localhost:3000": true,

			"https://server.example.com:8443": false, "https://server.example.com.evil.example": false,
			"http://friend.example": false, "https://unfriend.example": false, "https://family.example": false,
			"https://notfamily.example": false, "http://localhost:3001": false, "null": false, "": false,
			"https://friend.example\r\nOrigin: https://evil.example": false,
		} {
			status := f.ask(requestWith("Origin: " + origin)).response.StatusCode
			if allowed && status != 101 || !allowed && status != 403 {
				t.Errorf("%q got %d", origin, status)
			}
		}
	})
}

func TestAStarAllowsEveryOrigin(t *testing.T) {
	f := newFixture(t, model{})
	f.options.Origins = []string{"*"}
	f.dial("Origin: null").echoes("a")
	f.dial("Origin: http://example.org:81").echoes("b")
}

func TestBadSettingsAreNamed(t *testing.T) {
	app := &hsha.Server{Handler: echo}
	for want, options := range map[string]websocket.Options{
		`"a b"`:                    {Subprotocols: []string{"a b"}},
		`"https://example.com/ws"`: {Origins: []string{"https://example.com/ws"}},
		`"*example.com"`:           {Origins: []string{"*example.com"}},
		`"wss://example.com"`:      {Origins: []string{"wss://example.com"}},
		`""`:                       {Origins: []string{""}},
		"Heartbeat":                {Heartbeat: 30},
	} {
		_, routeErr := websocket.NewRoute(app, options)
		for _, err := range []error{routeErr, websocket.NewServer(app, options).Start()} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%+v: got %v", options, err)
			}
		}
	}
	if err := websocket.NewServer(&hsha.Server{}, websocket.Options{}).Start(); err == nil {
		t.Error("a server with no handler started")
	}
}

func TestTheFallbackAnswersOtherRequests(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.options.Fallback = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "page")
		})
		if page, _ := io.ReadAll(f.ask("GET / HTTP/1.1\r\nHost: a\r\n\r\n").response.Body); string(page) != "page" {
			t.Errorf("got %q", page)
		}
		f.dial().echoes("open")
		if receive(t, f.opened); len(f.opened) > 0 {
			t.Error("OnOpen ran for a plain request")
		}
	})
}

type userKey struct{}

// opaque is how most middleware wraps a writer.
type opaque struct{ http.ResponseWriter }

func TestARouteKeepsWhatMiddlewareFoundOut(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		f.model.route = true
		f.middleware = func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				user := r.Header.Get("X-User")
				if user == "" {
					http.Error(w, "who are you?", http.StatusUnauthorized)
					return
				}
				ctx, cancel := context.WithTimeout(context.WithValue(r.Context(), userKey{}, user), patience)
				defer cancel()
				w.Header().Set("Set-Cookie", "seen=1")
				next.ServeHTTP(opaque{w}, r.WithContext(ctx))
			})
		}
		f.app.OnOpen = func(ctx context.Context, c *hsha.Conn) error { return c.Send([]byte(ctx.Value(userKey{}).(string))) }
		f.app.Handler = func(ctx context.Context, _ *hsha.Conn, _, reply []byte) ([]byte, error) {
			derived, cancel := context.WithCancel(ctx) // must not take on the end of the request's context
			defer cancel()
			if ctx.Value("absent") != nil || context.Cause(ctx) != nil {
				t.Errorf("the context has %v and ended with %v", ctx.Value("absent"), context.Cause(ctx))
			}
			return append(reply, derived.Value(userKey{}).(string)...), derived.Err()
		}
		if status := f.ask(requestWith()).response.StatusCode; status != http.StatusUnauthorized {
			t.Errorf("a stranger got %d", status)
		}
		for user, c := range map[string]*client{"ann": f.dial("X-User: ann"), "bob": f.dial("X-User: bob")} {
			c.expect(fin|text, user)
			c.send(frame(fin|text, "who am I?"))
			c.expect(fin|text, user)
			if cookie := c.response.Header.Get("Set-Cookie"); cookie != "seen=1" {
				t.Errorf("the cookie is %q", cookie)
			}
		}
	})
}
