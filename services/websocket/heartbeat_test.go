package websocket_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/hshatest"
	"github.com/hsha-go/hsha/services/websocket"
)

const pingFrame = "\x89\x00"

// withHeartbeat runs a test on a connection with a heartbeat of a minute, whose handler takes an hour.
func withHeartbeat(t *testing.T, test func(t *testing.T, h *hshatest.Harness, c *hshatest.Conn, cause *error)) {
	var cause error
	app := &hsha.Server{
		Handler: func(ctx context.Context, c *hsha.Conn, message, reply []byte) ([]byte, error) {
			time.Sleep(time.Hour)
			return echo(ctx, c, message, reply)
		},
		OnClose: func(_ *hsha.Conn, err error) { cause = err },
		Limits:  hsha.Limits{ReadTimeout: hsha.Off},
	}
	server := websocket.NewServer(app, websocket.Options{Heartbeat: time.Minute})
	hshatest.Run(t, server, func(t *testing.T, h *hshatest.Harness) {
		c := h.Dial()
		if c.Send(requestWith()); !strings.HasPrefix(c.Received(), "HTTP/1.1 101 ") {
			t.Fatal("the handshake failed")
		}
		test(t, h, c, &cause)
	})
}

func TestAHeartbeatKeepsThoseThatAnswerAndDropsTheSilent(t *testing.T) {
	withHeartbeat(t, func(t *testing.T, h *hshatest.Harness, c *hshatest.Conn, cause *error) {
		for i := range 30 {
			if h.Advance(20 * time.Second); c.Received() != pingFrame {
				t.Fatalf("ping %d did not come", i)
			}
			if c.Send(frame(fin|pong, "")); i == 10 { // pongs count inside a message too
				c.Send(frame(text, "never finished"))
			}
		}
		if h.Advance(59 * time.Second); c.Closed() {
			t.Fatal("closed early")
		}
		if h.Advance(10 * time.Second); !errors.Is(*cause, hsha.ErrHeartbeat) {
			t.Errorf("the cause is %v", *cause)
		}
	})
}

func TestAPingThatWaitsBehindASlowHandlerIsNotThePeersFault(t *testing.T) {
	withHeartbeat(t, func(t *testing.T, h *hshatest.Harness, c *hshatest.Conn, _ *error) {
		c.Send(frame(fin|text, "slow"))
		h.Advance(time.Hour + time.Second)
		if got := c.Received(); !strings.HasPrefix(got, "\x81\x04slow"+pingFrame) || c.Closed() {
			t.Errorf("got %q", got)
		}
	})
}

func TestAnIdleConnectionHasNoGoroutine(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the portable driver reads each connection on a goroutine")
	}
	const conns = 300
	f := newFixture(t, model{})
	f.options.Heartbeat = time.Hour
	f.dial().echoes("warm")
	before := runtime.NumGoroutine()
	for range conns {
		f.dial().echoes("then idle")
	}
	eventually(t, "the workers have retired", func() bool { return runtime.NumGoroutine() < before+conns/10 })
}
