package hsha_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/hshatest"
)

const requestTimeout = 30 * time.Second // the default

// A script is a handler for each request. The others are answered with their context's error.
type script map[string]func(ctx context.Context) ([]byte, error)

func (s script) handle(ctx context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
	if run := s[string(request)]; run != nil {
		return run(ctx)
	}
	return fmt.Append(reply, ctx.Err()), nil
}

// play gives a connection on the test's own clock. Its caller must be in a synctest bubble.
func (s script) play(t *testing.T) (*hshatest.Harness, *hshatest.Conn) {
	h := hshatest.Serve(t, &hsha.Server{Handler: s.handle})
	c := h.Dial()
	c.Send(strings.Repeat("warm\n", 100)) // quick requests earn a connection its batches
	c.Received()
	return h, c
}

// streamFor writes a dot every second, until the time is up or the context ends.
func streamFor(ctx context.Context, r *hsha.Reply, length time.Duration) {
	for start := time.Now(); time.Since(start) < length && ctx.Err() == nil; time.Sleep(time.Second) {
		_, _ = r.Write([]byte("."))
	}
	r.Done([]byte{}, nil)
}

func streamInBackground(ctx context.Context) ([]byte, error) {
	go streamFor(ctx, hsha.Defer(ctx), time.Hour)
	return nil, nil
}

// timeEnd reports how long the channel takes to close.
func timeEnd(done <-chan struct{}) <-chan time.Duration {
	took, start := make(chan time.Duration, 1), time.Now()
	go func() { <-done; took <- time.Since(start) }()
	return took
}

func expectEndAfter(t *testing.T, took <-chan time.Duration, want time.Duration) {
	t.Helper()
	select {
	case got := <-took:
		if got < want || got > want+want/10 {
			t.Errorf("the context ended after %v, want %v", got, want)
		}
	default:
		t.Errorf("the context has not ended, and should have after %v", want)
	}
}

func TestAStreamThatOutlivedItsContextLeavesTheNextRequestAFreshOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, c := script{"late": func(ctx context.Context) ([]byte, error) {
			r := hsha.Defer(ctx)
			<-ctx.Done()
			_, _ = r.Write([]byte("still "))
			r.Done(fmt.Append(nil, ctx.Err()), nil)
			return nil, nil
		}}.play(t)
		c.Send("late\nnext\n")
		h.Advance(requestTimeout + requestTimeout/10)
		expectReceived(t, c, "still context deadline exceeded\n<nil>\n")
	})
}

func TestATimeoutDerivedInAStreamingHandlerFires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var took <-chan time.Duration
		h, c := script{"stream": func(ctx context.Context) ([]byte, error) {
			limited, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			took = timeEnd(limited.Done())
			streamFor(limited, hsha.Defer(ctx), time.Hour)
			if !errors.Is(limited.Err(), context.DeadlineExceeded) || ctx.Err() != nil {
				t.Errorf("the derived context has %v, and the request's %v", limited.Err(), ctx.Err())
			}
			return nil, nil
		}}.play(t)
		c.Send("stream\n")
		h.Advance(2 * time.Hour)
		expectEndAfter(t, took, time.Minute)
	})
}

func TestAStreamRenewsNoOtherRequestsTimeout(t *testing.T) {
	for _, requests := range []string{"stream\nwait\n", "stream\nkeep\n", "keep\nstream\n", "defer\nstream\n"} {
		synctest.Test(t, func(t *testing.T) {
			var took <-chan time.Duration
			keep := func(ctx context.Context) ([]byte, error) { took = timeEnd(ctx.Done()); return nil, nil }
			h, c := script{
				"stream": streamInBackground,
				"keep":   keep,
				"wait":   func(ctx context.Context) ([]byte, error) { defer func() { <-ctx.Done() }(); return keep(ctx) },
				"defer": func(ctx context.Context) ([]byte, error) {
					defer hsha.Defer(ctx).Done(nil, nil)
					return keep(ctx)
				},
			}.play(t)
			c.Send(requests)
			h.Advance(2 * time.Hour)
			expectEndAfter(t, took, requestTimeout)
		})
	}
}

func TestAFinishedStreamsContextEndsATimeoutAfterItsLastWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var took <-chan time.Duration
		h, c := script{"stream": streamInBackground, "short": func(ctx context.Context) ([]byte, error) {
			took = timeEnd(ctx.Done())
			streamFor(ctx, hsha.Defer(ctx), 41*time.Second)
			return nil, nil
		}}.play(t)
		c.Send("short\nstream\n")
		h.Advance(2 * time.Hour)
		expectEndAfter(t, took, 40*time.Second+requestTimeout)
	})
}

func TestADoneChannelClosesThoughItsContextWasCollected(t *testing.T) {
	for _, reset := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var all []<-chan time.Duration
			h, c := script{"keep": func(ctx context.Context) ([]byte, error) {
				all = append(all, timeEnd(ctx.Done()))
				return nil, nil
			}, "look": func(ctx context.Context) ([]byte, error) { ctx.Done(); return nil, nil }}.play(t)
			for range 3 {
				c.Send("keep\n" + strings.Repeat("look\n", 1000))
				runtime.GC()
			}
			want := requestTimeout
			if h.Advance(time.Second); reset {
				want = time.Second
				c.Reset()
			}
			h.Advance(time.Minute)
			for _, took := range all {
				expectEndAfter(t, took, want)
			}
		})
	}
}

func TestPackageContextAgreesWithARequestsContext(t *testing.T) {
	for want, after := range map[error]time.Duration{
		context.DeadlineExceeded: requestTimeout, context.Canceled: time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			var kept context.Context
			h, c := script{"keep": func(ctx context.Context) ([]byte, error) { kept = ctx; return nil, nil }}.play(t)
			c.Send("keep\n")
			child, cancel := context.WithCancel(kept)
			defer cancel()
			called := make(chan struct{})
			context.AfterFunc(kept, func() { close(called) })
			if stop := context.AfterFunc(kept, func() { t.Error("a stopped function ran") }); !stop() || stop() {
				t.Error("stop must report true once")
			}
			ends := []<-chan time.Duration{timeEnd(called), timeEnd(child.Done())}
			if h.Advance(time.Second); context.Cause(kept) != nil {
				t.Errorf("a live context has the cause %v", context.Cause(kept))
			}
			if after == time.Second {
				c.Reset()
			}
			h.Advance(time.Minute)
			c.Reset() // which must not change a cause
			for _, took := range ends {
				expectEndAfter(t, took, after)
			}
			for _, got := range []error{kept.Err(), context.Cause(kept), child.Err(), context.Cause(child)} {
				if !errors.Is(got, want) {
					t.Errorf("got %v, want %v", got, want)
				}
			}
			if deadline, has := kept.Deadline(); has {
				t.Errorf("the context promises the deadline %v, which streaming would move", deadline)
			}
			late := make(chan struct{})
			context.AfterFunc(kept, func() { close(late) })
			<-late
		})
	}
}

func TestDeferWithAnEarlierRequestsContextPanics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var first context.Context
		var complaint any
		_, c := script{
			"a": func(ctx context.Context) ([]byte, error) { first = ctx; return []byte("a"), nil },
			"b": func(context.Context) ([]byte, error) {
				done := make(chan struct{})
				go func() {
					defer func() { complaint = recover(); close(done) }()
					hsha.Defer(first).Done([]byte("a again"), nil)
				}()
				<-done
				return []byte("b"), nil
			},
		}.play(t)
		c.Send("a\nb\n")
		if expectReceived(t, c, "a\nb\n"); !strings.Contains(fmt.Sprint(complaint), "Defer") {
			t.Errorf("the panic is %v", complaint)
		}
	})
}

func TestOnErrorForADeferredReplyTakesTurnsWithTheHandlers(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		type state struct{ inHandler bool }
		deferred := deferLater(f)
		handler := f.Handler
		f.Handler = func(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
			hsha.State[state](c).inHandler = true
			defer func() { hsha.State[state](c).inHandler = false }()
			return handler(ctx, c, request, reply)
		}
		f.OnError = func(c *hsha.Conn, _ error, _, reply []byte) ([]byte, bool) {
			return fmt.Append(reply, "beside a handler: ", hsha.State[state](c).inHandler), true
		}
		f.start()
		c := f.dial()
		c.send("later a\nwait\n")
		f.awaitWaiting(1)
		receive(t, deferred).Done(nil, errAsked)
		f.probe()
		f.openGate()
		c.expect("beside a handler: false", "wait")
	})
}

func TestAFailedDeferredReplyDoesNotWaitForTheStreamBehindIt(t *testing.T) {
	const size = 4 << 20
	for _, failFirst := range []bool{true, false} {
		onEveryPool(t, func(t *testing.T, f *fixture) {
			deferred := deferLater(f)
			handler := f.Handler
			f.Handler = func(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
				if string(request) != "stream" {
					return handler(ctx, c, request, reply)
				}
				_, _ = handler(ctx, c, []byte("wait"), reply)
				r := hsha.Defer(ctx)
				_, err := r.Write(bytes.Repeat([]byte("x"), size))
				r.Done([]byte{}, err)
				return nil, nil
			}
			f.answerErrors()
			f.start()
			c := f.dial()
			c.send("later a\nstream\nlast\n")
			if f.awaitWaiting(1); !failFirst {
				f.openGate()
				eventually(t, "the stream is held", func() bool { return f.Stats().Buffered > 32<<10 })
			}
			receive(t, deferred).Done(nil, errAsked)
			f.openGate()
			c.expect("error: asked to fail", strings.Repeat("x", size), "last")
		})
	}
}

func TestAKeptContextStillTimesOutAfterASwitch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all []<-chan time.Duration
		untimed := &hsha.Server{Handler: echo, Limits: hsha.Limits{RequestTimeout: hsha.Off}}
		h, c := script{
			"keep": func(ctx context.Context) ([]byte, error) {
				all = append(all, timeEnd(ctx.Done()))
				return nil, nil
			},
			"switch": func(ctx context.Context) ([]byte, error) { return nil, hsha.Switch(ctx, untimed) },
		}.play(t)
		for _, request := range []string{"keep\n", "keep\n", "switch\n"} {
			c.Send(request)
			h.Advance(5 * time.Second)
		}
		h.Advance(time.Minute)
		for _, took := range all {
			expectEndAfter(t, took, requestTimeout)
		}
	})
}

func TestASwitchLeavesEarlierContextsTheirValues(t *testing.T) {
	f := newFixture(t, model{})
	f.BaseContext = context.WithValue(context.Background(), userKey{}, "base")
	changeAt(f, "switch", func(ctx context.Context, _ *hsha.Conn) error {
		return hsha.Switch(ctx, &hsha.Server{
			BaseContext: ctx,
			Handler: func(ctx context.Context, _ *hsha.Conn, _, reply []byte) ([]byte, error) {
				return fmt.Append(reply, ctx.Value(userKey{})), nil
			},
		})
	})
	f.start()
	c := f.dial()
	c.ask("switch", "changing")
	c.ask("value", "base")
}

func TestAKeptContextDoesNotGiveALaterRequestsTag(t *testing.T) {
	f := newFixture(t, model{})
	f.Handler = func(ctx context.Context, c *hsha.Conn, _, reply []byte) ([]byte, error) {
		first := hsha.State[context.Context](c)
		*first = cmp.Or(*first, ctx)
		return fmt.Append(reply, hsha.Tag(*first) != 0), nil
	}
	f.start()
	c := f.dial()
	c.send("a\r\nb\r\nc\r\n") // Lines tags the ending
	c.expect("true\r", "false\r", "false\r")
}
