package websocket_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/services/websocket"
)

// The numbers in the names of these tests are sections of RFC 6455.

func (f *fixture) expectCause(code int, reason string) {
	f.t.Helper()
	cause := receive(f.t, f.causes)
	status, _ := errors.AsType[*websocket.CloseError](cause)
	matches := status != nil && int(status.Code) == code && status.Reason == reason
	if code == 1000 && cause != nil || code != 1000 && !matches {
		f.t.Errorf("the cause is %v, want %d %q", cause, code, reason)
	}
}

func Test5_5_1_ACloseIsAnsweredAfterEarlierMessagesOnly(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		c := f.dial()
		c.send(frame(fin|text, "before"), frame(fin|closing, ""), frame(fin|text, "after"), frame(fin|ping, ""))
		c.expect(fin|text, "before")
		c.expectClose(1000)
		check(t, c.Close())
		f.expectCause(1000, "")
	})
}

func Test5_5_1_NoPushFollowsTheClose(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		for range 10 {
			c := f.dial()
			conn := receive(t, f.opened)
			var pushing sync.WaitGroup
			pushing.Go(func() {
				for conn.SendContext(t.Context(), []byte("push")) == nil {
					time.Sleep(time.Microsecond)
				}
			})
			c.expect(fin|text, "push")
			c.send(closeFrame(1000, ""))
			for first, _ := c.read(); first != fin|closing; {
				first, _ = c.read()
			}
			c.expectEnd()
			pushing.Wait()
		}
	})
}

func Test7_4_ValidCodesAreEchoed(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		reason := strings.Repeat("€", 41)
		for _, code := range []int{1000, 1001, 1002, 1003, 1007, 1008, 1009, 1010, 1011, 1014, 3000, 3999, 4000, 4999} {
			c := f.dial()
			c.send(closeFrame(code, reason))
			c.expectClose(code)
			check(t, c.Close())
			f.expectCause(code, reason)
		}
	})
}

func Test7_4_BadClosesAreRefused(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		for _, code := range []int{0, 999, 1004, 1005, 1006, 1015, 1016, 2000, 2999, 5000, 65535} {
			f.refuses(1002, closeFrame(code, ""))
		}
		f.refuses(1002, frame(fin|closing, "\x03"))
		f.refuses(1007, closeFrame(1000, "\xed\xa0\x80"))
	})
}

func Test7_1_2_TheApplicationCloses(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.app.Handler = func(ctx context.Context, c *hsha.Conn, message, reply []byte) ([]byte, error) {
			switch string(message) {
			case "quit":
				return append(reply, "bye"...), hsha.ErrClose
			case "code":
				return append(reply, "bye"...), websocket.Close(c, 4001, "x"+strings.Repeat("€", 50))
			case "unsendable":
				return nil, websocket.Close(c, 1006, "")
			case "later":
				hsha.Defer(ctx).Done(nil, errors.New("secret"))
				return nil, nil
			case "panic":
				panic("secret")
			}
			return nil, errors.New("secret")
		}
		for _, test := range []struct {
			message, reply, reason string
			code                   int
		}{
			{"quit", "bye", "", 1000}, {"code", "bye", "x" + strings.Repeat("€", 40), 4001}, {"unsendable", "", "", 1011},
			{"fail", "", "internal error", 1011}, {"panic", "", "internal error", 1011},
			{"later", "", "internal error", 1011},
		} {
			c := f.dial()
			if c.send(frame(fin|text, test.message), frame(fin|ping, "")); test.reply != "" {
				c.expect(fin|text, test.reply)
			}
			if reason := c.expectClose(test.code); reason != test.reason {
				t.Errorf("%s: the reason is %q", test.message, reason)
			}
		}
	})
}

func Test7_1_2_AnyGoroutineOrOnOpenMayClose(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.options.Subprotocols = []string{"chat"}
		f.app.OnOpen = func(_ context.Context, c *hsha.Conn) error {
			if websocket.Subprotocol(c) == "" {
				return websocket.Close(c, websocket.PolicyViolation, "name a subprotocol")
			}
			f.opened <- c
			return nil
		}
		c := f.dial()
		c.expectClose(1008)
		check(t, c.Close())
		f.expectCause(1008, "name a subprotocol")

		c = f.dial("Sec-WebSocket-Protocol: chat")
		conn := receive(t, f.opened)
		check(t, conn.Send([]byte("last words")))
		conn.Close()
		c.expect(fin|text, "last words")
		c.expectClose(1000)
	})
}

func Test7_4_1_AStopSaysGoingAwayAfterAllElse(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		started, gate := make(chan bool), make(chan bool)
		f.app.Handler = func(ctx context.Context, c *hsha.Conn, message, reply []byte) ([]byte, error) {
			started <- true
			<-gate
			return echo(ctx, c, message, reply)
		}
		f.app.OnDrain = func(_ context.Context, c *hsha.Conn) { _ = c.Send([]byte("goodbye")) }
		idle, busy := f.dial(), f.dial()
		busy.send(frame(fin|text, "slow"))
		receive(t, started)
		stopped := make(chan error)
		go func() { stopped <- f.stop() }()
		idle.expect(fin|text, "goodbye")
		idle.expectClose(1001)
		close(gate)
		busy.expect(fin|text, "slow")
		busy.expect(fin|text, "goodbye")
		busy.expectClose(1001)
		check(t, receive(t, stopped))
		if cause := receive(t, f.causes); !errors.Is(cause, hsha.ErrServerClosed) {
			t.Errorf("the cause is %v", cause)
		}
	})
}

func TestTimeoutsHaveTheirCodes(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.model.route = true // so that the handshake has all the time that it needs
		f.app.Limits.IdleTimeout = 50 * time.Millisecond
		f.dial().expectClose(1001)
	})
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.model.route = true
		f.app.Limits.ReadTimeout = 50 * time.Millisecond
		c := f.dial()
		c.send(frame(text, "and no more"))
		c.expectClose(1008)
	})
}

func TestOnErrorAnswersWithAMessage(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.options.Compress = true
		f.app.Handler = func(context.Context, *hsha.Conn, []byte, []byte) ([]byte, error) { return nil, io.ErrNoProgress }
		f.app.OnError = func(_ *hsha.Conn, _ error, message, reply []byte) ([]byte, bool) {
			return append(append(reply, "failed: "...), message...), true
		}
		c := f.dial(offer)
		c.send(frame(fin|blob, "a"), frame(fin|rsv1|text, deflate("b")), frame(fin|3, ""))
		c.expect(fin|blob, "failed: a")
		c.expect(fin|text, "failed: b")
		c.expectClose(1002)
	})
}

func TestAnOverloadShedsMessagesButAnswersPings(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		f.model.route = true
		f.app.Limits.MaxQueueWait = 200 * time.Millisecond
		f.app.Handler = func(ctx context.Context, c *hsha.Conn, message, reply []byte) ([]byte, error) {
			time.Sleep(300 * time.Millisecond)
			return echo(ctx, c, message, reply)
		}
		var c *client
		for ran := false; !ran; { // A loaded machine may shed the first message too.
			c = f.dial()
			c.send(frame(fin|text, "slow"), frame(fin|ping, "p"), frame(fin|text, "shed"))
			first, err := c.in.Peek(1)
			check(t, err)
			ran = first[0] != fin|closing
		}
		c.expect(fin|text, "slow")
		c.expect(fin|pong, "p")
		c.expectClose(1013)
	})
}
