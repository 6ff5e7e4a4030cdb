package hsha_test

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
)

func TestRepliesKeepOrderBehindASlowRequest(t *testing.T) {
	for _, parallel := range []int{1, 8} {
		onEveryPool(t, func(t *testing.T, f *fixture) {
			f.Parallel = parallel
			f.start()
			lines, text := numbered(100)
			c := f.dial()
			c.send("wait\n" + text)
			f.awaitWaiting(1)
			if parallel > 1 {
				eventually(t, "the quick requests have run", func() bool { return f.handled.Load() == 101 })
			} else if f.probe(); f.handled.Load() != 2 {
				t.Error("a request ran beside an earlier one")
			}
			f.openGate()
			c.expect("wait")
			c.expect(lines...)
		})
	}
}

func TestAQuickReplyDoesNotWaitForALaterSlowRequest(t *testing.T) {
	onEveryPool(t, func(_ *testing.T, f *fixture) {
		f.start()
		c := f.dial()
		c.send("quick\nwait\nlast\n")
		c.expect("quick")
		f.openGate()
		c.expect("wait", "last")
	})
}

func TestNothingRunsAfterErrClose(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.recordCauses()
		f.start()
		c := f.dial()
		c.send("a\nquit\nwrite\n")
		c.expect("a", "bye")
		c.expectEnd()
		c.close()
		f.expectCause(nil)
		if got := f.handled.Load(); got != 2 {
			t.Errorf("%d requests ran, want 2", got)
		}
	})
}

func TestAPushFollowsItsSubscriptionsConfirmation(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		subscribed := make(chan *hsha.Conn, 1)
		f.Handler = func(_ context.Context, c *hsha.Conn, _, reply []byte) ([]byte, error) {
			subscribed <- c
			<-f.gate
			return append(reply, "subscribed"...), nil
		}
		f.start()
		c := f.dial()
		c.send("subscribe\n")
		check(t, receive(t, subscribed).Send([]byte("message")))
		f.openGate()
		c.expect("subscribed", "message")
	})
}

func TestAHandlersPushPrecedesLaterReplies(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.Handler = func(_ context.Context, c *hsha.Conn, request, _ []byte) ([]byte, error) {
			return request, c.Send([]byte("after " + string(request)))
		}
		f.start()
		c := f.dial()
		c.send("a\nb\n")
		c.expect("a", "after a", "b", "after b")
	})
}

func TestTwoWorkersAnswerEveryPipelinedRequestOnce(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.Workers = 2
		f.start()
		lines, text := numbered(300)
		var clients []*client
		for range 100 {
			c := f.dial()
			c.send(text)
			c.closeWrite()
			clients = append(clients, c)
		}
		for _, c := range clients {
			c.expect(lines...)
			c.expectEnd()
		}
	})
}

func TestNoMoreHandlersRunThanWorkers(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		f.Workers = 3
		f.start()
		var clients []*client
		for range 10 {
			clients = append(clients, f.dial())
			clients[len(clients)-1].send("wait\n")
		}
		eventually(t, "the rest are queued", func() bool { return f.Stats().Queued == 7 && f.Stats().Workers == 3 })
		f.awaitWaiting(3)
		f.openGate()
		for _, c := range clients {
			c.expect("wait")
		}
	})
}

func TestTwoConnectionsCannotTakeTheWholePool(t *testing.T) {
	onEveryPool(t, func(_ *testing.T, f *fixture) {
		f.Workers, f.Parallel = 8, 100
		f.start()
		f.dial().send(strings.Repeat("wait\n", 50))
		f.awaitWaiting(6)
		f.dial().send(strings.Repeat("wait\n", 50))
		f.awaitWaiting(7)
		f.probe()
	})
}

// exclusiveLines marks the lines that start with "!".
type exclusiveLines struct{ codec.Codec }

func (e exclusiveLines) Decode(in *codec.Input) (codec.Frame, error) {
	frame, err := e.Codec.Decode(in)
	if in.Data[0] == '!' {
		frame.Flags |= codec.Exclusive
	}
	return frame, err
}

func TestAnExclusiveRequestRunsAlone(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		var running, most atomic.Int64
		var alone sync.RWMutex
		f.Parallel, f.Codec = 8, exclusiveLines{codec.Lines()}
		f.Handler = func(_ context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
			try, unlock := alone.TryRLock, alone.RUnlock
			if request[0] == '!' {
				try, unlock = alone.TryLock, alone.Unlock
			}
			if !try() {
				return append(reply, "overlap"...), nil
			}
			defer unlock()
			most.Store(max(most.Load(), running.Add(1)))
			defer running.Add(-1)
			time.Sleep(5 * time.Millisecond)
			return append(reply, request...), nil
		}
		f.start()
		c := f.dial()
		eventually(t, "requests have run side by side", func() bool {
			c.send("a\nb\nc\n!d\ne\nf\n!g\n!h\ni\n")
			c.expect("a", "b", "c", "!d", "e", "f", "!g", "!h", "i")
			return most.Load() > 1
		})
	})
}

func TestLockStepRequestsAreNeverLeftWaiting(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.Limits = hsha.Limits{ReadTimeout: hsha.Off, WriteTimeout: hsha.Off, RequestTimeout: hsha.Off}
		f.start()
		c := f.dial()
		for burst := range 40 {
			for range 20 {
				c.ask("ping", "ping")
			}
			time.Sleep(time.Duration(burst) * 10 * time.Microsecond) // across the end of the linger
		}
	})
}

func TestAFloodDoesNotShutOutOthers(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.start()
		probe := f.dial()
		f.dial().sendInBackground(strings.Repeat("silent\n", 10000), 1<<20, nil)
		eventually(t, "the flood runs", func() bool { return f.handled.Load() > 10000 })
		for range 5 {
			probe.ask("probe", "probe")
		}
		f.probe()
	})
}

func TestConnectionsQueuedBeforeServingAreAllServed(t *testing.T) {
	onEachModelAlone(t, func(_ *testing.T, f *fixture) {
		listener := f.listen()
		var clients []*client
		for range 200 {
			clients = append(clients, f.dialPlain())
		}
		f.serve(func() error { return f.Serve(listener) }, listener)
		for _, c := range clients {
			f.secure(c).ask("queued", "queued")
		}
	})
}

func TestConnectionsPastTheLimitWaitTheirTurn(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.Limits.MaxConns = 2
		f.start()
		first, second := f.dial(), f.dial()
		waiting := []*client{f.dialPlain(), f.dialPlain(), f.dialPlain()}
		first.ask("a", "a")
		second.ask("b", "b")
		for _, next := range waiting {
			if conns := f.Stats().Conns; conns > 2 {
				t.Fatalf("%d connections are open", conns)
			}
			first.close()
			first = f.secure(next)
			first.ask("next", "next")
		}
	})
}

func TestLargeRepliesThatAreTheirRequestsArriveWholeAndInOrder(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.Codec = codec.LengthPrefixed(codec.Varint, nil)
		part := func(request []byte) []byte { return request[request[0]%3*100 : len(request)-int(request[1]%2)*9] }
		f.Handler = func(_ context.Context, _ *hsha.Conn, request, _ []byte) ([]byte, error) { return part(request), nil }
		f.start()
		random := rand.NewChaCha8([32]byte{})
		var requests, want []byte
		for i := range 24 {
			payload := make([]byte, []int{300, 40_000, 200_000, 1 << 20}[i%4])
			_, _ = random.Read(payload)
			requests, _ = f.Codec.Encode(requests, payload, 0)
			want, _ = f.Codec.Encode(want, part(payload), 0)
		}
		c, got := f.dial(), make([]byte, len(want))
		c.sendInBackground(string(requests), 1, nil)
		if _, err := io.ReadFull(c, got); err != nil || !bytes.Equal(got, want) {
			t.Errorf("the replies differ, with error %v", err)
		}
	})
}
