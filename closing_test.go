package hsha_test

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/hshatest"
)

func TestAHalfCloseLosesNothing(t *testing.T) {
	onEachModelAlone(t, func(t *testing.T, f *fixture) {
		const chunk, chunks = 1 << 20, 100
		f.Codec = codec.Raw()
		f.Handler = echo
		f.start()
		c := f.dial()
		c.sendInBackground(strings.Repeat("x", chunk), chunks, c.closeWrite)
		if n, err := io.Copy(io.Discard, c.reader); n != chunk*chunks || err != nil {
			t.Errorf("got %d bytes and error %v", n, err)
		}
	})
}

func echo(_ context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
	return append(reply, request...), nil
}

func TestLinesSentBeforeAFullCloseAreAllHandled(t *testing.T) {
	for _, network := range []string{"tcp", "unix"} {
		onEveryPool(t, func(t *testing.T, f *fixture) {
			if network == "unix" {
				f.useUnixSocket()
			}
			f.Limits.MaxPending = 4 << 10
			f.Handler = func(context.Context, *hsha.Conn, []byte, []byte) ([]byte, error) {
				<-f.gate
				f.handled.Add(1)
				return nil, nil
			}
			f.start()
			c := f.dial()
			c.sendInBackground(strings.Repeat("x\n", 50000), 1, c.close)
			f.awaitState("paused", 1)
			f.openGate()
			eventually(t, "every line is handled", func() bool { return f.handled.Load() == 50000 })
			f.awaitConns(0)
		})
	}
}

func TestRequestsStillRunWhenThePeerHasStoppedListening(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		f.Limits.MaxPending = 1 << 10
		f.start()
		c := f.dial()
		_, text := numbered(2000)
		c.send("wait\n" + text)
		f.awaitWaiting(1)
		c.close()
		f.openGate()
		eventually(t, "every request is handled", func() bool { return f.handled.Load() == 2001 })
		f.awaitConns(0)
	})
}

func TestARefusalReachesAClientThatIsStillUploading(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		refusal := strings.Repeat("no", 500000)
		f.Limits.MaxFrame = 1000
		f.OnError = func(_ *hsha.Conn, _ error, _, reply []byte) ([]byte, bool) { return append(reply, refusal...), false }
		f.start()
		c := f.dial()
		c.send(strings.Repeat("x", 8<<20))
		c.expect(refusal)
		c.expectEnd()
	})
}

func TestCloseFollowsTheRepliesOwedAndAbortDoesNot(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.Handler = func(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
			switch string(request) {
			case "close":
				c.Close()
			case "abort":
				c.Abort()
			}
			return f.handle(ctx, c, request, reply)
		}
		f.recordCauses()
		f.start()
		c := f.dial()
		c.send("close\nowed\n")
		c.expect("close", "owed")
		c.expectEnd()
		c.close()
		f.expectCause(nil)

		f.dial().send("abort\nnever\n")
		f.expectCause(hsha.ErrAborted)
		if got := f.handled.Load(); got != 3 {
			t.Errorf("%d requests ran, want 3", got)
		}
	})
}

func TestNoPushFollowsTheLastReply(t *testing.T) {
	f := newFixture(t, model{})
	var conn *hsha.Conn
	f.OnOpen = func(_ context.Context, c *hsha.Conn) error { conn = c; return nil }
	hshatest.Run(t, f.Server, func(t *testing.T, h *hshatest.Harness) {
		closing := h.Dial()
		closing.Send("big 100000\nquit\n")
		if err := conn.Send([]byte("late")); !errors.Is(err, net.ErrClosed) || closing.Closed() {
			t.Errorf("a push behind the last reply returned %v", err)
		}
	})
}

func TestHooksRunInOrderWithTheHandlers(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		type history struct{ steps []string }
		note := func(c *hsha.Conn, step string) { h := hsha.State[history](c); h.steps = append(h.steps, step) }
		histories := make(chan string, 2)
		f.OnOpen = func(_ context.Context, c *hsha.Conn) error {
			if note(c, "open"); c.ID() > 1 {
				return errors.Join(c.Send([]byte("full")), errAsked)
			}
			return c.Send([]byte("hello"))
		}
		f.Handler = func(_ context.Context, c *hsha.Conn, request, _ []byte) ([]byte, error) {
			note(c, string(request))
			return request, nil
		}
		f.OnDrain = func(_ context.Context, c *hsha.Conn) { note(c, "drain"); _ = c.Send([]byte("goodbye")) }
		f.OnClose = func(c *hsha.Conn, cause error) {
			histories <- strings.Join(hsha.State[history](c).steps, " ") + ": " + cause.Error()
		}
		f.start()
		welcome := f.dial()
		welcome.send("a\nb\n")
		welcome.expect("hello", "a", "b")
		rejected := f.dial()
		rejected.send("never\n")
		rejected.expect("full")
		rejected.expectEnd()
		rejected.close()
		first := receive(t, histories)
		check(t, f.stop())
		welcome.expect("goodbye")
		welcome.expectEnd()
		if got := first + "; " + receive(t, histories); got != "open: asked to fail; open a b drain: server closed" {
			t.Errorf("got %q", got)
		}
	})
}

func TestShutdownAnswersWhatWasRead(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		f.start()
		idle, midFrame, busy := f.dial(), f.dial(), f.dial()
		midFrame.send("whole\nhalf")
		midFrame.expect("whole")
		busy.send(strings.Repeat("wait\n", 10))
		f.awaitWaiting(1)
		stopped := f.stopInBackground()
		idle.expectEnd()
		midFrame.expectEnd()
		if c, err := net.Dial("tcp", f.address); err == nil {
			_ = c.Close()
			t.Error("the listener is still open")
		}
		f.openGate()
		for range 10 {
			busy.expect("wait")
		}
		busy.expectEnd()
		check(t, receive(t, stopped))
	})
}

func TestAForcedStopSaysWhatItDropped(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		f.start()
		f.dialPlain() // with TLS, its close_notify would count for as long as the ACK is delayed
		f.dial().send("await-context\nqueued\n")
		f.dial().send("big 30000000\n")
		f.awaitWaiting(1)
		eventually(t, "the large reply is made", func() bool { return f.Stats().Requests == 1 })
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		err := f.Shutdown(ctx)
		if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "2 unanswered requests") ||
			!strings.Contains(err.Error(), "2 connections") {
			t.Errorf("Shutdown returned %v", err)
		}
		f.awaitWaiting(0)
	})
}

func TestIdleClientsNeverFailAStop(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.start()
		f.dialPlain()
		f.dial().ask("a", "a")
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		check(t, f.Shutdown(ctx))
	})
}

func TestAOneWayServerReadsOnAtAStopAndAfterAReset(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		f.OneWay, f.Limits.MaxPending = true, 1<<10
		f.start()
		text := "wait\n" + strings.Repeat("silent\n", 5000)
		staying, leaving := f.dial(), f.dial()
		staying.send(text)
		leaving.send(text)
		f.awaitWaiting(2)
		leaving.reset()
		stopped := f.stopInBackground()
		f.openGate()
		check(t, receive(t, stopped))
		if got := f.handled.Load(); got != 2*5001 {
			t.Errorf("%d lines were handled, want %d", got, 2*5001)
		}
	})
}

func TestAStopLosesNoWriteThatAOneWayPeerSawSucceed(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.OneWay = true
		f.start()
		c := f.dial()
		written := make(chan int64, 1)
		go func() {
			var count int64
			for ; count < 10000; count++ {
				if _, err := io.WriteString(c, "silent\n"); err != nil {
					break
				}
				time.Sleep(5 * time.Millisecond)
			}
			written <- count
		}()
		eventually(t, "lines flow", func() bool { return f.handled.Load() > 0 })
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		check(t, f.Shutdown(ctx))
		// TCP tells a sender only after the write that meets the close.
		if lost := receive(t, written) - f.handled.Load(); lost > 1 {
			t.Errorf("%d lines were lost", lost)
		}
	})
}

func TestAStopWaitsAMomentForAFrameThatIsArriving(t *testing.T) {
	f := newFixture(t, model{})
	hshatest.Run(t, f.Server, func(t *testing.T, h *hshatest.Harness) {
		c := h.Dial()
		c.Send("first\nsec")
		stopped := f.stopInBackground()
		h.Advance(100 * time.Millisecond)
		c.Send("ond\n")
		check(t, <-stopped)
		expectReceived(t, c, "first\nsecond\n")
	})
}

func TestCancelAtEOFEndsTheContextAtAHalfClose(t *testing.T) {
	onEveryPool(t, func(_ *testing.T, f *fixture) {
		f.CancelAtEOF = true
		f.start()
		c := f.dial()
		c.send("await-context\n")
		c.closeWrite()
		c.expect("context canceled")
	})
}

func TestAShutdownReportsWhatAnotherCallForced(t *testing.T) {
	expired, cancel := context.WithCancel(t.Context())
	cancel()
	for _, force := range []func(*fixture){
		func(f *fixture) { _ = f.Close() },
		func(f *fixture) { _ = f.Shutdown(expired) },
	} {
		onEveryPool(t, func(t *testing.T, f *fixture) {
			f.start()
			f.dial().send("await-context\n")
			f.awaitWaiting(1)
			stopped := f.stopInBackground()
			f.awaitState("draining", 1)
			force(f)
			if err := receive(t, stopped); err == nil || !strings.Contains(err.Error(), "1 unanswered requests") {
				t.Errorf("Shutdown returned %v", err)
			}
		})
	}
}

func TestAnOnShutdownThatDoesNotReturnCostsOnlyItself(t *testing.T) {
	for _, hook := range []func(){func() { panic("in OnShutdown") }, runtime.Goexit} {
		f := newFixture(t, model{})
		f.OnShutdown = hook
		f.start()
		f.probe()
		if check(t, f.stop()); f.Stats().Panics != 1 {
			t.Errorf("%d panics were counted, want 1", f.Stats().Panics)
		}
	}
}

func TestANilPointerFromOnOpenCostsOnlyItsConnection(t *testing.T) {
	f := newFixture(t, model{})
	f.OnOpen = func(context.Context, *hsha.Conn) error { return (*net.OpError)(nil) }
	f.start()
	f.dial().expectEnd()
	eventually(t, "the panic is counted", func() bool { return f.Stats().Panics == 1 })
}
