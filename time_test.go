package hsha_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/hshatest"
)

// onClock runs a scenario on the test's own clock, where times are exact.
func onClock(t *testing.T, limits hsha.Limits, scenario func(*testing.T, *fixture, *hshatest.Harness)) {
	f := newFixture(t, model{})
	f.Limits = limits
	f.recordCauses()
	handler := f.Handler
	f.Handler = func(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
		command, argument, _ := strings.Cut(string(request), " ")
		duration, _ := time.ParseDuration(argument)
		switch command {
		case "sleep":
			time.Sleep(duration)
		case "heartbeat":
			c.SetHeartbeat(duration)
		case "pause":
			c.Pause(duration)
		}
		return handler(ctx, c, request, reply)
	}
	hshatest.Run(t, f.Server, func(t *testing.T, h *hshatest.Harness) { scenario(t, f, h) })
}

// expectCloseAfter checks that c closes after the timeout, and within a tenth more.
func expectCloseAfter(f *fixture, h *hshatest.Harness, c *hshatest.Conn, timeout time.Duration, cause error) {
	f.t.Helper()
	if h.Advance(timeout - time.Millisecond); c.Closed() {
		f.t.Errorf("closed before %v", timeout)
	}
	if h.Advance(timeout / 10); !c.Closed() || len(f.causes) == 0 {
		f.t.Errorf("still open a tenth after %v", timeout)
	} else if got := <-f.causes; !errors.Is(got, cause) {
		f.t.Errorf("closed with %v, want %v", got, cause)
	}
}

func expectReceived(t *testing.T, c *hshatest.Conn, want string) {
	t.Helper()
	if got := c.Received(); got != want {
		t.Errorf("got %.80q, want %.80q", got, want)
	}
}

func TestASlowHandlerIsNotIdleButASilentClientIs(t *testing.T) {
	onClock(t, hsha.Limits{IdleTimeout: time.Second}, func(t *testing.T, f *fixture, h *hshatest.Harness) {
		c := h.Dial()
		c.Send("sleep 10s\n")
		h.Advance(10 * time.Second)
		expectReceived(t, c, "sleep 10s\n")
		expectCloseAfter(f, h, c, time.Second, hsha.ErrIdleTimeout)
	})
}

func TestATrickleDoesNotRenewTheReadTimeout(t *testing.T) {
	onClock(t, hsha.Limits{}, func(t *testing.T, f *fixture, h *hshatest.Harness) {
		c := h.Dial()
		h.Advance(time.Hour)
		c.Send("whole\npart")
		for range 20 {
			h.Advance(time.Second)
			c.Send("x")
		}
		expectCloseAfter(f, h, c, 10*time.Second, hsha.ErrReadTimeout)
		expectReceived(t, c, "whole\n")
	})
}

func TestAnEndlessOversizeLineRenewsNoTimeout(t *testing.T) {
	f := newFixture(t, model{})
	f.Limits.MaxFrame = 10
	f.answerErrors()
	f.recordCauses()
	hshatest.Run(t, f.Server, func(_ *testing.T, h *hshatest.Harness) {
		c := h.Dial()
		for range 20 {
			c.Send("xxxxxxx")
			h.Advance(time.Second)
		}
		expectCloseAfter(f, h, c, 10*time.Second, hsha.ErrReadTimeout)
	})
}

func TestTimePausedCountsAgainstNoTimeout(t *testing.T) {
	onClock(t, hsha.Limits{MaxPending: 100}, func(t *testing.T, _ *fixture, h *hshatest.Harness) {
		c := h.Dial()
		c.Send("heartbeat 1s\n")
		c.Send("sleep 1h\npar")
		c.Send("t\n")
		h.Advance(time.Hour)
		expectReceived(t, c, "heartbeat 1s\nsleep 1h\npart\n")
	})
}

func TestPauseDelaysLaterRequestsUntilItEndsOrTheServerStops(t *testing.T) {
	onClock(t, hsha.Limits{MaxQueueWait: time.Millisecond}, func(t *testing.T, f *fixture, h *hshatest.Harness) {
		c := h.Dial()
		c.Send("pause 1s\npause 1h\nlast\n")
		h.Advance(time.Second - time.Millisecond)
		expectReceived(t, c, "pause 1s\n")
		h.Advance(time.Millisecond)
		expectReceived(t, c, "pause 1h\n")
		check(t, f.stop())
		expectReceived(t, c, "last\n")
	})
}

func TestOverdueRequestsRunOnlyWhileRefusingThemWouldSaveNothing(t *testing.T) {
	onClock(t, hsha.Limits{MaxQueueWait: time.Millisecond}, func(t *testing.T, _ *fixture, h *hshatest.Harness) {
		expectBehind := func(sleep time.Duration, served bool) {
			c := h.Dial()
			c.Send(fmt.Sprint("sleep ", sleep, "\nlate\n"))
			h.Advance(sleep)
			if got := c.Received(); strings.HasSuffix(got, "late\n") != served {
				t.Errorf("behind %v got %q", sleep, got)
			}
		}
		expectBehind(2*time.Millisecond, false)
		c, cheap := h.Dial(), strings.Repeat("x\n", 1000)
		for range 50 {
			c.Send(cheap)
			expectReceived(t, c, cheap)
		}
		expectBehind(2*time.Millisecond, true)
		expectBehind(time.Second, false)
	})
}

func TestOnlyWholeFramesRenewAHeartbeat(t *testing.T) {
	onClock(t, hsha.Limits{}, func(_ *testing.T, f *fixture, h *hshatest.Harness) {
		c := h.Dial()
		c.Send("heartbeat 10s\n")
		for range 5 {
			h.Advance(9 * time.Second)
			c.Send("ping\n")
		}
		h.Advance(5 * time.Second)
		c.Send("part")
		expectCloseAfter(f, h, c, 5*time.Second, hsha.ErrHeartbeat)
	})
}

func TestAPeerThatTakesNothingMeetsTheWriteTimeout(t *testing.T) {
	onClock(t, hsha.Limits{IdleTimeout: time.Second}, func(_ *testing.T, f *fixture, h *hshatest.Harness) {
		c := h.Dial()
		c.Send("big 1000000\n")
		expectCloseAfter(f, h, c, 5*time.Minute, hsha.ErrWriteTimeout)
	})
}

func TestEachRequestHasItsOwnTimeout(t *testing.T) {
	onClock(t, hsha.Limits{}, func(t *testing.T, _ *fixture, h *hshatest.Harness) {
		c := h.Dial()
		c.Send("sleep 20s\nawait-context\n")
		h.Advance(50*time.Second - time.Millisecond)
		expectReceived(t, c, "sleep 20s\n")
		h.Advance(3 * time.Second)
		expectReceived(t, c, "context deadline exceeded\n")
	})
}

func TestAKeptContextNeverChangesMeaning(t *testing.T) {
	var kept []context.Context
	server := &hsha.Server{Handler: func(ctx context.Context, _ *hsha.Conn, _, _ []byte) ([]byte, error) {
		kept = append(kept, ctx)
		return nil, nil
	}}
	hshatest.Run(t, server, func(t *testing.T, h *hshatest.Harness) {
		staying, leaving := h.Dial(), h.Dial()
		staying.Send("first\n")
		leaving.Send("other\n")
		deadline, _ := kept[0].Deadline()
		derived, cancel := context.WithCancel(kept[0])
		defer cancel()
		leaving.Reset()
		if kept[0].Err() != nil || !errors.Is(kept[1].Err(), context.Canceled) {
			t.Errorf("after the other's reset: %v and %v", kept[0].Err(), kept[1].Err())
		}
		h.Advance(time.Minute)
		staying.Send("second\n")
		if later, _ := kept[0].Deadline(); !later.Equal(deadline) || kept[2].Err() != nil ||
			!errors.Is(kept[0].Err(), context.DeadlineExceeded) || !errors.Is(derived.Err(), context.DeadlineExceeded) {
			t.Errorf("a minute on: first %v, derived %v, second %v", kept[0].Err(), derived.Err(), kept[2].Err())
		}
	})
}

func TestProgressRenewsAStreamsTimeout(t *testing.T) {
	server := &hsha.Server{Handler: func(ctx context.Context, _ *hsha.Conn, _, _ []byte) ([]byte, error) {
		r := hsha.Defer(ctx)
		for range 5 {
			select {
			case <-time.After(20 * time.Second):
				_, _ = r.Write([]byte("."))
			case <-ctx.Done():
			}
		}
		<-ctx.Done()
		r.Done([]byte("stalled"), nil)
		return nil, nil
	}}
	hshatest.Run(t, server, func(t *testing.T, h *hshatest.Harness) {
		c := h.Dial()
		c.Send("stream\n")
		h.Advance(129 * time.Second)
		expectReceived(t, c, ".....")
		h.Advance(4 * time.Second)
		expectReceived(t, c, "stalled\n")
	})
}

func TestAStreamThatWaitsForItsPeerKeepsItsContext(t *testing.T) {
	var streaming context.Context
	server := &hsha.Server{Limits: hsha.Limits{WriteTimeout: time.Hour}}
	server.Handler = func(ctx context.Context, _ *hsha.Conn, _, _ []byte) ([]byte, error) {
		streaming = ctx
		r := hsha.Defer(ctx)
		_, err := r.Write(make([]byte, 4<<20))
		r.Done(nil, err)
		return nil, nil
	}
	hshatest.Run(t, server, func(t *testing.T, h *hshatest.Harness) {
		c := h.Dial()
		c.Send("stream\n")
		h.Advance(10 * time.Minute)
		if err, size := streaming.Err(), len(c.Received()); err != nil || size != 4<<20 {
			t.Errorf("the context has error %v, and %d bytes came", err, size)
		}
	})
}

func TestASlowSteadyDownloadCompletes(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		const size, step = 3 << 20, 64 << 10
		f.Limits = hsha.Limits{IdleTimeout: 700 * time.Millisecond, WriteTimeout: 1500 * time.Millisecond}
		f.recordCauses()
		f.start()
		c := f.dial()
		c.send("big 3145727\n")
		for range size / step {
			time.Sleep(40 * time.Millisecond)
			_, err := io.CopyN(io.Discard, c.reader, step)
			check(t, err)
		}
		c.expectEnd()
		f.expectCause(hsha.ErrIdleTimeout)
	})
}

func TestARealPeerThatTakesNothingIsClosed(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.Limits.WriteTimeout = 200 * time.Millisecond
		f.recordCauses()
		f.start()
		f.dial().send("big 10000000\n")
		f.expectCause(hsha.ErrWriteTimeout)
	})
}
