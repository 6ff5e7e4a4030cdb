package hsha_test

import (
	"context"
	"strings"
	"testing"

	"github.com/hsha-go/hsha"
)

func TestAHandlerCallsABackEndOnItsOwnReactor(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		backEnd := newFixture(t, f.model)
		backEnd.start()
		client := &hsha.Client{Address: backEnd.address, TLS: backEnd.clientTLS}
		f.Handler = func(ctx context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
			if len(request)%2 == 0 {
				client.Forward(ctx, request)
				return nil, nil
			}
			return client.Call(ctx, request, reply)
		}
		f.start()
		lines, text := numbered(300)
		c := f.dial()
		c.send(text + "wait\n")
		c.expect(lines...)
		backEnd.awaitWaiting(1)
		stopped := f.stopInBackground()
		f.awaitState("draining", 1)
		backEnd.openGate()
		c.expect("wait")
		check(t, receive(t, stopped))
	})
}

func TestJoinRelaysAPeerThatSpeaksFirstAndAHalfClose(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		backEnd := newFixture(t, f.model)
		backEnd.OnOpen = func(_ context.Context, c *hsha.Conn) error { return c.Send([]byte("banner")) }
		backEnd.start()
		outbound := &hsha.Server{Host: f.Server, TLS: backEnd.clientTLS}
		f.OnOpen = func(ctx context.Context, c *hsha.Conn) error {
			other, err := outbound.Dial(ctx, backEnd.address)
			if err == nil {
				hsha.Join(c, other)
			}
			return err
		}
		f.recordCauses()
		f.start()
		c, line := f.dial(), strings.Repeat("x", 100000)
		c.sendInBackground(line+"\n", 100, c.closeWrite)
		c.expect("banner")
		for range 100 {
			c.expect(line)
		}
		c.expectEnd()
		f.expectCause(nil)
		f.awaitConns(0)
	})
}
