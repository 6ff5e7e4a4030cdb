package hsha_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
)

// watchBuffered fails the test if the server ever holds more than limit.
func watchBuffered(f *fixture, limit int64) {
	var watcher sync.WaitGroup
	f.t.Cleanup(watcher.Wait)
	watcher.Go(func() {
		for ; f.t.Context().Err() == nil; time.Sleep(time.Millisecond) {
			if held := f.Stats().Buffered; held > limit {
				f.t.Errorf("the server holds %d bytes, more than %d", held, limit)
				return
			}
		}
	})
}

func echoFrames(c *client, random *rand.Rand, resetMidway bool) error {
	for range 4 {
		frame := make([]byte, 4+1+random.IntN(1<<random.IntN(19)))
		_, _ = rand.NewChaCha8([32]byte{byte(random.Uint32())}).Read(frame)
		binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
		for rest := frame; len(rest) > 0; {
			n, err := c.Write(rest[:1+random.IntN(len(rest))])
			if rest = rest[n:]; err != nil {
				return err
			}
			if resetMidway && random.IntN(8) == 0 {
				c.reset()
				return nil
			}
		}
		got := make([]byte, len(frame))
		if _, err := io.ReadFull(c.reader, got); err != nil || !bytes.Equal(got, frame) {
			return errors.Join(errors.New("the echo differs"), err)
		}
	}
	return nil
}

func TestRandomFramesSurviveNeighboursThatReset(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.Codec, f.Handler = codec.LengthPrefixed(4, binary.BigEndian), echo
		f.start()
		var clients sync.WaitGroup
		for i := range uint64(64) {
			c := f.dial()
			clients.Go(func() {
				if err := echoFrames(c, rand.New(rand.NewPCG(i, 0)), i%4 == 0); err != nil {
					t.Errorf("client %d: %v", i, err)
				}
			})
		}
		clients.Wait()
	})
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestIdleConnectionsKeepNoBuffers(t *testing.T) {
	f := newFixture(t, model{})
	f.Limits.MaxFrame, f.Handler = 4<<20, echo
	f.start()
	var clients []*client
	for range 200 {
		clients = append(clients, f.dial())
	}
	line := []byte(strings.Repeat("x", 4<<20) + "\n")
	before := liveHeap()
	for _, c := range clients {
		_, err := c.Write(line)
		check(t, err)
		_, err = io.CopyN(io.Discard, c.reader, int64(len(line)))
		check(t, err)
	}
	eventually(t, "the budget is returned", func() bool { return f.Stats().Buffered == 0 })
	if grown := liveHeap() - before; grown > 1<<20 {
		t.Errorf("the live heap grew by %d bytes", grown)
	}
	runtime.KeepAlive(line)
}

func TestAClientThatDoesNotReadIsPausedAndLosesNothing(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		const lines = 2000
		line := strings.Repeat("x", 10000)
		f.Limits.MaxPending = 64 << 10
		f.start()
		watchBuffered(f, 2<<20)
		c := f.dial()
		c.sendInBackground(line+"\n", lines, c.closeWrite)
		f.awaitState("paused", 1)
		f.probe()
		for range lines {
			c.expect(line)
		}
		c.expectEnd()
		if f.Stats().Pauses == 0 {
			t.Error("no pause was counted")
		}
	})
}

func TestTinyRequestsForHugeRepliesStayWithinTheLimit(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.start()
		watchBuffered(f, 8<<20)
		c := f.dial()
		c.send(strings.Repeat("big 500000\n", 4000))
		for range 20 {
			c.expect(strings.Repeat("x", 500000))
		}
		f.probe()
	})
}

const smallBudget = 2 << 20

func startWithSmallBudget(f *fixture) {
	f.Limits = hsha.Limits{MaxFrame: smallBudget / 8, MaxMemory: smallBudget}
	f.Limits.ReadTimeout, f.Limits.WriteTimeout = hsha.Off, hsha.Off
	f.Workers = 2
	f.recordCauses()
	f.start()
	watchBuffered(f, 2*smallBudget)
}

func TestHoardersOfTheBudgetStopNobody(t *testing.T) {
	inParallel(t)
	large := strings.Repeat("y", smallBudget/8)
	for name, hoard := range map[string]func(*client){
		"partial frames": func(c *client) { c.sendInBackground(strings.Repeat("x", 150000), 1, nil) },
		"non-readers":    func(c *client) { c.sendInBackground(strings.Repeat("x", 2000)+"\n", 1<<20, nil) },
		"large replies":  func(c *client) { c.send(strings.Repeat("big 200000\n", 100)) },
	} {
		t.Run(name, func(t *testing.T) {
			onEveryModel(t, func(t *testing.T, f *fixture) {
				startWithSmallBudget(f)
				var hoarders []*client
				for range 16 {
					hoarders = append(hoarders, f.dial())
				}
				for _, c := range hoarders {
					hoard(c)
				}
				eventually(t, "memory is tight", func() bool {
					return f.Stats().Buffered >= smallBudget/2 || f.Stats().Pauses > 16
				})
				f.probe()
				f.dial().ask(large, large)
			})
		})
	}
}

func TestSmallRequestsAndPushesKeepTheirWholeShareOfATightBudget(t *testing.T) {
	const budget, batchSize = 128 << 20, 32
	f := newFixture(t, model{})
	f.Limits.MaxMemory, f.Limits.MaxFrame = budget, budget/8
	var held sync.WaitGroup
	var batch []*hsha.Reply
	f.Workers, f.Handler = 1, func(ctx context.Context, c *hsha.Conn, request, _ []byte) ([]byte, error) {
		f.handled.Add(1)
		switch {
		case len(request) > 100:
			ballast := hsha.Defer(ctx)
			held.Go(func() {
				<-t.Context().Done()
				ballast.Done(nil, nil)
			})
		case string(request) == "push":
			for range 50 {
				if err := c.TrySend(bytes.Repeat([]byte("p"), 100)); err != nil {
					return nil, err
				}
			}
		default:
			if batch = append(batch, hsha.Defer(ctx)); string(request) == "commit" {
				for _, reply := range batch {
					reply.Done([]byte("done"), nil)
				}
				batch = nil
			}
		}
		return nil, nil
	}
	f.start()
	t.Cleanup(held.Wait)
	sendAlone := func(c *client, text string) {
		before := f.handled.Load()
		c.send(text)
		eventually(t, "the request has run", func() bool { return f.handled.Load() > before })
	}
	for large := strings.Repeat("x", 2<<20) + "\n"; f.Stats().Buffered < budget/100*55; {
		sendAlone(f.dial(), large)
	}
	c := f.dial()
	c.ask("commit", "done")
	for range batchSize - 1 {
		sendAlone(c, "add\n")
	}
	c.send("commit\n")
	c.expect(slices.Repeat([]string{"done"}, batchSize)...)
	c.send("push\n")
	c.expect(slices.Repeat([]string{strings.Repeat("p", 100)}, 50)...)
}

func TestMoreLargeFramesThanFitAllGetThrough(t *testing.T) {
	onEachModelAlone(t, func(_ *testing.T, f *fixture) {
		startWithSmallBudget(f)
		large := strings.Repeat("y", 100000)
		var clients []*client
		for range 60 {
			clients = append(clients, f.dial())
		}
		for _, c := range clients {
			c.sendInBackground(large+"\n", 1, nil)
		}
		for _, c := range clients {
			c.expect(large)
		}
	})
}

func TestASlowReceiverIsDroppedAndTheOthersGetEverything(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		var mu sync.Mutex
		members := map[*hsha.Conn]bool{}
		f.Limits.MaxPending = 64 << 10
		f.Handler = func(_ context.Context, c *hsha.Conn, request, _ []byte) ([]byte, error) {
			mu.Lock()
			defer mu.Unlock()
			members[c] = true
			return nil, hsha.Broadcast(request, maps.Keys(members))
		}
		f.recordCauses()
		f.start()
		deaf, talker, listener := f.dial(), f.dial(), f.dial()
		deaf.ask("join", "join")
		talker.ask("join", "join")
		listener.ask("join", "join")
		talker.expect("join")
		for i := 0; len(f.causes) == 0; i++ {
			message := strings.Repeat(string(rune('a'+i%26)), 10000)
			talker.ask(message, message)
			listener.expect(message)
		}
		f.expectCause(hsha.ErrSlowReceiver)
		talker.ask("after", "after")
		listener.expect("after")
	})
}

func TestABroadcastIsHeldOnce(t *testing.T) {
	f := newFixture(t, model{})
	members := make(chan *hsha.Conn, 50)
	f.OnOpen = func(_ context.Context, c *hsha.Conn) error { members <- c; return nil }
	f.start()
	to := map[*hsha.Conn]bool{}
	var clients []*client
	for range cap(members) {
		clients = append(clients, f.dial())
		to[receive(t, members)] = true
	}
	message := strings.Repeat("m", 8<<20)
	watchBuffered(f, 2*int64(len(message)))
	check(t, hsha.Broadcast([]byte(message), maps.Keys(to)))
	for _, c := range clients[:3] {
		c.expect(message)
	}
}

func TestOverdueRequestsAreRefusedWhileEveryWorkerIsHeld(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		f.Workers, f.Limits.MaxQueueWait = 1, 200*time.Millisecond
		f.answerErrors()
		f.start()
		holder, c := f.dial(), f.dial()
		holder.send("wait\n")
		f.awaitWaiting(1)
		c.send("a\nb\n")
		c.expect("error: server busy", "error: server busy")
		f.openGate()
		holder.expect("wait")
		if ran, busy := f.handled.Load(), f.Stats().Busy; ran != 1 || busy != 2 {
			t.Errorf("%d requests ran and %d were counted busy, want 1 and 2", ran, busy)
		}
	})
}

func TestJobsRunWhenOnlySlowHandlersHoldTheOutput(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		deferred := deferLater(f)
		f.Limits = hsha.Limits{MaxFrame: smallBudget / 8, MaxMemory: smallBudget, MaxPending: smallBudget}
		f.start()
		c := f.dial()
		c.send("later first\nbig 1500000\n")
		first := receive(t, deferred)
		eventually(t, "the budget is choked", func() bool { return f.Stats().Buffered >= smallBudget/4*3 })
		f.probe()
		first.Done([]byte("first"), nil)
		c.expect("first", strings.Repeat("x", 1500000))
	})
}
