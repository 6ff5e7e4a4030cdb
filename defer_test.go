package hsha_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
)

type deferredRequest struct {
	*hsha.Reply
	text string
}

// deferLater defers the requests that start with "later".
func deferLater(f *fixture) <-chan deferredRequest {
	deferred := make(chan deferredRequest, 10000)
	f.Handler = func(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
		if text, ok := strings.CutPrefix(string(request), "later "); ok {
			deferred <- deferredRequest{hsha.Defer(ctx), text}
			request = []byte(text)
		}
		return f.handle(ctx, c, request, reply)
	}
	return deferred
}

func TestDeferredRepliesKeepTheirPlacesAndFreeTheWorker(t *testing.T) {
	inParallel(t)
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.Workers = 1
		deferred := deferLater(f)
		f.start()
		lines, _ := numbered(1000)
		c := f.dial()
		c.send("later " + strings.Join(lines, "\nbetween\nlater ") + "\nbetween\n")
		var all []deferredRequest
		for range lines {
			all = append(all, receive(t, deferred))
		}
		f.probe()
		for _, r := range slices.Backward(all) {
			r.Done([]byte(r.text), nil)
			r.Done([]byte("again"), nil)
		}
		for _, line := range lines {
			c.expect(line, "between")
		}
	})
}

func TestADeferredReplyCanFailOrClose(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		deferred := deferLater(f)
		f.OnError = func(_ *hsha.Conn, err error, request, reply []byte) ([]byte, bool) {
			return fmt.Appendf(reply, "%s: %v", request, err), true
		}
		f.start()
		c := f.dial()
		c.ask("later panic", "later panic: panic: asked to panic")
		receive(t, deferred)
		c.send("later a\nlater b\nlater c\nunsent\n")
		a, b, last := receive(t, deferred), receive(t, deferred), receive(t, deferred)
		last.Done([]byte("unsent"), nil)
		b.Done([]byte("bye"), hsha.ErrClose)
		a.Done(nil, errAsked)
		c.expect("later a: asked to fail", "bye")
		c.expectEnd()
	})
}

func TestDeferredRequestsCountAgainstTheLimitAndTheDrain(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.Limits.MaxPending = 32 << 10
		deferred := deferLater(f)
		f.start()
		c := f.dial()
		c.sendInBackground("later "+strings.Repeat("x", 1000)+"\n", 5000, nil)
		f.awaitState("paused", 1)
		stopped := f.stopInBackground()
		f.awaitState("draining", 1)
		if len(deferred) > 500 || len(stopped) > 0 {
			t.Fatalf("%d requests were deferred, and %d stops ended", len(deferred), len(stopped))
		}
		answered := 0
		for draining := true; draining; {
			select {
			case r := <-deferred:
				r.Done([]byte("ok"), nil)
				c.expect("ok")
				answered++
			case err := <-stopped:
				check(t, err)
				draining = false
			}
		}
		if int64(answered) != f.handled.Load() {
			t.Errorf("%d of %d requests were answered", answered, f.handled.Load())
		}
	})
}

func TestNothingRunsAfterADeferredReplyHasClosed(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.Handler = func(ctx context.Context, _ *hsha.Conn, _, _ []byte) ([]byte, error) {
			f.handled.Add(1)
			hsha.Defer(ctx).Done([]byte("bye"), hsha.ErrClose)
			return nil, nil
		}
		f.start()
		c := f.dial()
		c.ask("quit\nwrite\nwrite", "bye")
		if c.expectEnd(); f.handled.Load() != 1 {
			t.Errorf("%d requests ran", f.handled.Load())
		}
	})
}

func TestOnDrainCanFinishTheReplyOfAHalfClosedPeer(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		deferred := deferLater(f)
		f.OnDrain = func(context.Context, *hsha.Conn) { (<-deferred).Done([]byte("stopping"), nil) }
		f.start()
		c := f.dial()
		c.send("later poll\n")
		c.closeWrite()
		f.awaitState("draining", 1)
		check(t, f.stop())
		c.expect("stopping")
	})
}

func TestAHalfClosedPeerSeesNoCleanEndInPlaceOfAForgottenReply(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.Limits.RequestTimeout = 50 * time.Millisecond
		deferLater(f)
		f.start()
		c := f.dial()
		c.send("first\nlater never\n")
		c.closeWrite()
		c.expect("first")
		c.expectCut()
	})
}

func TestWaitedOnContextsDoNotPileUp(t *testing.T) {
	const requests = 20000
	f := newFixture(t, model{})
	f.Parallel = 16
	f.Handler = func(ctx context.Context, _ *hsha.Conn, request, _ []byte) ([]byte, error) {
		_, r := ctx.Done(), hsha.Defer(ctx)
		r.Done(request, nil)
		return nil, nil
	}
	f.start()
	lines, text := numbered(requests)
	c := f.dial()
	before := liveHeap()
	c.sendInBackground(text, 1, nil)
	c.expect(lines...)
	if grown := liveHeap() - before; grown > 100*requests {
		t.Errorf("the live heap grew by %d bytes", grown)
	}
}

func TestDeferredRepliesPastTheBudgetCloseTheirPeer(t *testing.T) {
	f := newFixture(t, model{})
	deferred := deferLater(f)
	startWithSmallBudget(f)
	c := f.dial()
	c.send("later small\n")
	receive(t, deferred).Done([]byte("small"), nil)
	c.expect("small")
	c.send(strings.Repeat("later x\n", 1000))
	eventually(t, "all are deferred", func() bool { return len(deferred) == 1000 })
	for range 1000 {
		receive(t, deferred).Done(make([]byte, 64<<10), nil)
	}
	f.expectCause(hsha.ErrMemoryLimit)
}
