package hsha_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
)

func TestAFailureCostsOneRequest(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.Workers = 1
		f.answerErrors()
		f.start()
		c := f.dial()
		c.send("a\npanic\nb\nfail\nc\ngoexit\nd\n")
		c.expect("a", "error: panic: asked to panic", "b", "error: asked to fail", "c",
			"error: panic: runtime.Goexit was called", "d")
		check(t, f.stop())
		if stacks, panics := f.log.count(`"stack"`), f.Stats().Panics; stacks != 2 || panics != 2 {
			t.Errorf("%d stacks logged and %d panics counted, want 2", stacks, panics)
		}
	})
}

func TestWithoutOnErrorAFailureClosesAfterEarlierReplies(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.recordCauses()
		f.start()
		c := f.dial()
		c.send("a\nfail\nb\n")
		c.expect("a")
		c.expectEnd()
		c.close()
		f.expectCause(errAsked)
	})
}

// brittleLines misbehaves on lines that ask for it.
type brittleLines struct{ codec.Codec }

func (b brittleLines) Decode(in *codec.Input) (codec.Frame, error) {
	switch {
	case bytes.HasPrefix(in.Data, []byte("decode-panic")):
		panic("in Decode")
	case bytes.HasPrefix(in.Data, []byte("decode-goexit")):
		runtime.Goexit()
	case bytes.HasPrefix(in.Data, []byte("decode-nonsense")):
		return codec.Frame{End: 1 << 20, Size: 1}, nil
	}
	return b.Codec.Decode(in)
}

func (b brittleLines) Encode(dst, reply []byte, tag codec.Tag) ([]byte, error) {
	if string(reply) == "encode-panic" {
		panic("in Encode")
	}
	return b.Codec.Encode(dst, reply, tag)
}

func TestABrokenCodecClosesOnlyItsConnection(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.Codec = brittleLines{codec.Lines()}
		f.start()
		probe := f.dial()
		for _, request := range []string{"decode-panic", "decode-goexit", "decode-nonsense", "encode-panic"} {
			c := f.dial()
			c.send("good\n" + request + "\nlater\n")
			c.expect("good")
			c.expectEnd()
			probe.ask("probe", "probe")
		}
	})
}

func TestBrokenHooksCloseOnlyTheirConnection(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.OnClose = func(*hsha.Conn, error) { panic("in OnClose") }
		f.OnError = func(_ *hsha.Conn, _ error, request, _ []byte) ([]byte, bool) {
			if string(request) == "panic" {
				runtime.Goexit()
			}
			panic("in OnError")
		}
		f.start()
		for _, request := range []string{"fail", "panic"} {
			c := f.dial()
			c.send("good\n" + request + "\nlater\n")
			c.expect("good")
			c.expectEnd()
			c.close()
			f.probe()
		}
	})
}

func TestAnOversizeLineIsRefusedAndSkipped(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.Limits.MaxFrame = 1000
		f.answerErrors()
		f.start()
		c := f.dial()
		c.ask(strings.Repeat("y", 1000), strings.Repeat("y", 1000))
		c.send(strings.Repeat("x", 2000))
		c.expect("error: frame too large")
		c.ask(strings.Repeat("x", 500000)+"\nafter", "after")
	})
}

func TestALateReplyNeverReachesTheDescriptorsNextOwner(t *testing.T) {
	onEveryPool(t, func(_ *testing.T, f *fixture) {
		f.start()
		first := f.dial()
		first.send("wait for the first\n")
		f.awaitWaiting(1)
		first.reset()
		f.awaitConns(0)
		second := f.dial()
		second.ask("mine", "mine")
		f.openGate()
		eventually(f.t, "the late handler is done", func() bool { return f.Stats().Requests == 2 })
		second.ask("still mine", "still mine")
	})
}

func TestAResetEndsTheContextAndLeavesTheConnUsable(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		addresses := make(chan string, 1)
		f.Handler = func(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
			reply, err := f.handle(ctx, c, request, reply)
			c.Close()
			c.Abort()
			c.SetHeartbeat(time.Second)
			if err := c.Send(request); !errors.Is(err, net.ErrClosed) {
				t.Errorf("Send to a closed connection returned %v", err)
			}
			addresses <- c.RemoteAddr().String() + " " + c.LocalAddr().String()
			return reply, err
		}
		f.recordCauses()
		f.start()
		c := f.dial()
		c.send("await-context\n")
		f.awaitWaiting(1)
		c.reset()
		if got, want := receive(t, addresses), c.LocalAddr().String()+" "+f.address; got != want {
			t.Errorf("addresses are %q, want %q", got, want)
		}
		f.expectCause(syscall.ECONNRESET)
	})
}

func TestAResetWhilePausedReleasesTheConnection(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.Limits.MaxPending = 16 << 10
		f.start()
		c := f.dial()
		c.sendInBackground(strings.Repeat("x", 8000)+"\n", 1<<20, nil)
		f.awaitState("paused", 1)
		c.reset()
		f.awaitConns(0)
	})
}

func turns(f *fixture) (total uint64) {
	for _, count := range f.Stats().LoopLag.Counts {
		total += count
	}
	return total
}

func TestTheLoopSleepsWhileNothingCanMove(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		f.Limits.MaxPending = 16 << 10
		f.start()
		f.dial().ask("idle", "idle")
		halfClosed, paused, gone := f.dial(), f.dial(), f.dial()
		halfClosed.send("wait\n")
		halfClosed.closeWrite()
		for _, c := range []*client{paused, gone} {
			c.sendInBackground("wait "+strings.Repeat("x", 8000)+"\n", 1<<20, nil)
		}
		f.awaitState("paused", 2)
		gone.reset()
		eventually(t, "the loop makes no turn for a while", func() bool {
			before := turns(f)
			time.Sleep(200 * time.Millisecond)
			return turns(f) == before
		})
	})
}

type stalledWriter chan struct{}

func (w stalledWriter) Write(p []byte) (int, error) {
	<-w
	return len(p), nil
}

func TestAStalledLogStopsNothing(t *testing.T) {
	inParallel(t)
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.Logger = zerolog.New(stalledWriter(f.gate)).Level(zerolog.TraceLevel)
		f.start()
		lines, text := numbered(5000)
		c := f.dial()
		c.send(text)
		c.expect(lines...)
		check(t, f.stop())
	})
}

func TestHandlersThatOutliveTheServerWriteToNoFile(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		f.recordCauses()
		f.start()
		f.dial().send("wait\n")
		f.awaitWaiting(1)
		check(t, f.Close())
		folder := t.TempDir()
		var files []*os.File
		for i := range 20 {
			file, err := os.Create(filepath.Join(folder, string(rune('a'+i))))
			check(t, err)
			files = append(files, file)
		}
		f.openGate()
		f.expectCause(hsha.ErrServerClosed)
		check(t, f.stop())
		for _, file := range files {
			if info, err := file.Stat(); errors.Join(err, file.Close()) != nil || info.Size() != 0 {
				t.Errorf("%s was written to, or closed: %v", file.Name(), err)
			}
		}
	})
}

func TestBadSettingsAreNamed(t *testing.T) {
	handler := newFixture(t, model{}).handle
	for want, server := range map[string]*hsha.Server{
		"Handler":     {},
		"Workers":     {Handler: handler, Workers: -3},
		"Inline":      {Handler: handler, Inline: true, Parallel: 2},
		"Balance":     {Handler: handler, Balance: "random"},
		"kqueue":      {Handler: handler, Poller: "kqueue"},
		"MaxMemory":   {Handler: handler, Limits: hsha.Limits{MaxMemory: 1 << 20}},
		"IdleTimeout": {Handler: handler, Limits: hsha.Limits{IdleTimeout: -time.Second}},
	} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		if err := server.Serve(listener); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Serve returned %v, want it to name %s", err, want)
		}
		check(t, server.Shutdown(t.Context()))
	}
}
