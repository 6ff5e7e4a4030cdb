package hsha_test

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/hshatest"
)

func TestABroadcastingHandlerHasOneOrderOverTCPAndInTests(t *testing.T) {
	handler := func(_ context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
		return append(reply, request...), hsha.Broadcast(append([]byte("heard "), request...), slices.Values([]*hsha.Conn{c}))
	}
	lines, requests := numbered(500)
	var want strings.Builder
	for _, line := range lines {
		want.WriteString(line + "\nheard " + line + "\n")
	}
	hshatest.Run(t, &hsha.Server{Handler: handler}, func(t *testing.T, h *hshatest.Harness) {
		c := h.Dial()
		c.Send(requests)
		expectReceived(t, c, want.String())
	})
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.Handler = handler
		f.start()
		c := f.dial()
		c.send(requests)
		got := make([]byte, want.Len())
		if _, err := io.ReadFull(c, got); string(got) != want.String() {
			t.Errorf("got %.200q and %v", got, err)
		}
	})
}

func TestPushesKeepTheirPlacesAmongTheDeferredAndSlowRepliesOfABatch(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		f.Handler = func(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
			if err := c.Send(append([]byte("heard "), request...)); err != nil || !bytes.HasSuffix(request, []byte("7")) {
				reply, _ = f.handle(ctx, c, request, reply)
				return reply, err
			}
			go hsha.Defer(ctx).Done(bytes.Clone(request), nil)
			return nil, nil
		}
		f.start()
		c := f.dial()
		lines, text := numbered(3000)
		c.send(text + "wait\nlast\n")
		for _, line := range lines {
			c.expect(line, "heard "+line)
		}
		f.openGate()
		c.expect("wait", "heard wait", "last", "heard last")
	})
}

func TestPauseStopsTheRequestsInItsOwnBatch(t *testing.T) {
	onClock(t, hsha.Limits{}, func(t *testing.T, _ *fixture, h *hshatest.Harness) {
		c, quick := h.Dial(), strings.Repeat("quick\n", 100)
		c.Send(quick) // which earns the connection its batches
		expectReceived(t, c, quick)
		c.Send("quick\npause 1s\n" + quick)
		expectReceived(t, c, "quick\npause 1s\n")
		h.Advance(1100 * time.Millisecond)
		expectReceived(t, c, quick)
	})
}

func TestJobsStayHeldWhileAnotherReactorsPeerHasTheMemory(t *testing.T) {
	const large, larger = "big 200000", "big 6000000"
	f := newFixture(t, model{reactors: 2})
	f.Limits = hsha.Limits{MaxMemory: 8 << 20, MaxFrame: 1 << 10}
	f.start()
	var sides [2][]*client
	for i := range 16 {
		c := f.dial()
		check(t, c.socket.(interface{ SetReadBuffer(int) error }).SetReadBuffer(64<<10))
		c.ask(large, strings.Repeat("x", 200000))
		sides[i%2] = append(sides[i%2], c)
	}
	holder, waiters := sides[0][0], sides[1]
	holder.send(larger + "\n")
	_, err := holder.reader.Peek(1)
	check(t, err)
	eventually(t, "the reply is held", func() bool { return f.Stats().Buffered > 4<<20 })
	for range 2 { // so that the turn which tried to write it is over
		f.awaitState("open", 1)
	}
	before := f.handled.Load()
	for _, c := range waiters {
		c.send(large + "\n")
	}
	eventually(t, "the jobs arrive", func() bool { return f.Stats().Queued+int(f.handled.Load()-before) >= len(waiters) })
	if time.Sleep(300 * time.Millisecond); f.handled.Load() != before { // six of a reactor's sweeps
		t.Errorf("%d jobs ran with no room for their replies", f.handled.Load()-before)
	}
	holder.expect(strings.Repeat("x", 6000000))
	for _, c := range waiters {
		c.expect(strings.Repeat("x", 200000))
	}
}
