package hsha_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
)

func TestADialledConnectionIsServedLikeAnAcceptedOne(t *testing.T) {
	absent := t.TempDir()
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.start()
		b, causes := f.newBackEnd(), make(chan error, 1)
		outbound := &hsha.Server{
			Host: f.Server, TLS: b.clientTLS, Handler: f.handle, Inline: f.Inline,
			OnOpen:  func(_ context.Context, c *hsha.Conn) error { return c.Send([]byte("hello")) },
			OnClose: func(_ *hsha.Conn, cause error) { causes <- cause },
		}
		conn, err := outbound.Dial(t.Context(), b.address)
		check(t, err)
		if got := conn.RemoteAddr().String(); got != b.address || (conn.TLS() != nil) != f.model.tls {
			t.Errorf("connected to %s, with TLS %v", got, conn.TLS())
		}
		peer := b.accept()
		peer.expect("hello")
		peer.ask("echo", "echo")
		check(t, conn.Send([]byte("last")))
		conn.CloseWrite()
		peer.expect("last")
		peer.expectEnd()
		peer.send("silent\n")
		eventually(t, "input is still served", func() bool { return f.handled.Load() == 2 })
		peer.closeWrite()
		check(t, receive(t, causes))

		if _, err := outbound.Dial(t.Context(), "unix:"+filepath.Join(absent, "s")); !errors.Is(err, syscall.ENOENT) {
			t.Errorf("dialling nobody gave %v", err)
		}
		check(t, f.stop())
		if _, err := outbound.Dial(t.Context(), b.address); !errors.Is(err, hsha.ErrServerClosed) {
			t.Errorf("dialling after the stop gave %v", err)
		}
	})
}

// onBothSides runs a scenario on the two ends of a tunnel, and again with the ends swapped.
func onBothSides(t *testing.T, scenario func(t *testing.T, f *fixture, near, far *client)) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		b := f.startRelay()
		near := f.dial()
		scenario(t, f, near, b.accept())
		f.awaitConns(0)
		near = f.dial()
		scenario(t, f, b.accept(), near)
		f.awaitConns(0)
	})
}

func (f *fixture) startRelay() *backEnd {
	b := f.newBackEnd()
	outbound := &hsha.Server{Host: f.Server, TLS: b.clientTLS}
	f.OnOpen = func(ctx context.Context, c *hsha.Conn) error {
		other, err := outbound.Dial(ctx, b.address)
		if err == nil {
			hsha.Join(c, other)
		}
		return err
	}
	f.recordCauses()
	f.start()
	return b
}

func TestAHalfClosePassesThroughAJoinAndTheOtherWayGoesOn(t *testing.T) {
	onBothSides(t, func(_ *testing.T, f *fixture, near, far *client) {
		near.send("question\n")
		near.closeWrite()
		far.expect("question")
		far.expectEnd()
		line := strings.Repeat("x", 100_000)
		far.sendInBackground(line+"\n", 30, far.closeWrite)
		for range 30 {
			near.expect(line)
		}
		near.expectEnd()
		f.expectCause(nil)
	})
}

func TestAResetPassesThroughAJoin(t *testing.T) {
	onBothSides(t, func(t *testing.T, f *fixture, near, far *client) {
		near.send("part\n")
		far.expect("part")
		near.reset()
		far.expectCut()
		if receive(t, f.causes) == nil {
			t.Error("OnClose got no cause")
		}
	})
}

func TestTLSThatEndsWithoutCloseNotifyIsCutOnTheOtherSideOfAJoin(t *testing.T) {
	onBothSides(t, func(_ *testing.T, f *fixture, near, far *client) {
		near.send("part\n")
		far.expect("part")
		if near.close(); f.model.tls {
			far.expectCut()
		} else {
			far.expectEnd()
		}
		far.close()
	})
}

// flood writes numbered pieces until stop is set, and then half-closes.
func flood(c *client, sent *atomic.Int64, stop *atomic.Bool) {
	for n := 0; !stop.Load(); n++ {
		if _, err := c.Write(floodPiece(n)); err != nil {
			return
		}
		sent.Add(1)
	}
	c.closeWrite()
}

func floodPiece(n int) []byte { return bytes.Repeat([]byte{byte(n), byte(n >> 8), 0}, 20_000) }

func awaitStall(t *testing.T, sent *atomic.Int64) {
	eventually(t, "the sender is held back", func() bool {
		before := sent.Load()
		time.Sleep(50 * time.Millisecond)
		return before > 0 && sent.Load() == before
	})
}

func TestAJoinHoldsASenderToItsReceiversPace(t *testing.T) {
	onBothSides(t, func(t *testing.T, f *fixture, near, far *client) {
		var sent atomic.Int64
		var stop atomic.Bool
		go flood(near, &sent, &stop)
		awaitStall(t, &sent)
		if held := f.Stats().Buffered; held > 4<<20 {
			t.Errorf("the relay holds %d bytes", held)
		}
		far.send("the other way\n")
		near.expect("the other way")
		stop.Store(true)
		piece := floodPiece(0)
		for n := 0; ; n++ {
			_, err := io.ReadFull(far.reader, piece)
			if errors.Is(err, io.EOF) && int64(n) == sent.Load() {
				break
			}
			if check(t, err); !bytes.Equal(piece, floodPiece(n)) {
				t.Fatalf("piece %d is wrong", n)
			}
		}
		far.closeWrite()
		near.expectEnd()
		f.expectCause(nil)
	})
}

func TestAReceiverThatLeavesFreesTheSenderThatItHeldBack(t *testing.T) {
	onBothSides(t, func(t *testing.T, _ *fixture, near, far *client) {
		var sent atomic.Int64
		ended := make(chan bool)
		go func() { flood(near, &sent, new(atomic.Bool)); close(ended) }()
		awaitStall(t, &sent)
		far.reset()
		receive(t, ended)
	})
}

func TestAJoinWithAPeerThatHasAlreadyLeftClosesTheOther(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		b := f.newBackEnd()
		outbound := &hsha.Server{Host: f.Server, TLS: b.clientTLS}
		f.OnOpen = func(ctx context.Context, c *hsha.Conn) error {
			other, err := outbound.Dial(ctx, b.address)
			f.waiting.Add(1)
			if <-f.gate; err == nil {
				hsha.Join(c, other)
			}
			return err
		}
		f.start()
		firstNear := f.dial()
		firstFar := b.accept()
		secondNear := f.dial()
		secondFar := b.accept()
		f.awaitWaiting(2) // an earlier reset would fail the dial
		firstNear.reset()
		secondFar.reset()
		f.openGate()
		firstFar.expectCut()
		secondNear.expectCut()
		f.awaitConns(0)
	})
}

func TestAStopNeverMakesACutTunnelLookWhole(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		b := f.startRelay()
		near := f.dial()
		far := b.accept()
		near.send("before\n")
		far.expect("before")
		ctx, cancel := context.WithCancel(t.Context())
		stopped := make(chan error, 1)
		go func() { stopped <- f.Shutdown(ctx) }()
		eventually(t, "the stop has begun", func() bool { return f.Stats().Listeners == 0 })
		near.send("during\n")
		far.expect("during")
		cancel()
		if receive(t, stopped) == nil {
			t.Error("Shutdown succeeded")
		}
		near.expectCut()
		far.expectCut()
	})
}

func TestAJoinedConnectionsOnCloseIsAHookLikeAnyOther(t *testing.T) {
	f := newFixture(t, model{})
	b := f.newBackEnd()
	outbound := &hsha.Server{Host: f.Server}
	f.OnOpen = func(ctx context.Context, c *hsha.Conn) error {
		other, err := outbound.Dial(ctx, b.address)
		if err == nil {
			hsha.Join(c, other)
		}
		return err
	}
	f.OnClose = func(*hsha.Conn, error) {
		f.waiting.Add(1)
		<-f.gate
		panic("in OnClose")
	}
	f.start()
	near, far := f.dial(), b.accept()
	near.send("joined\n")
	far.expect("joined")
	near.close()
	far.close()
	f.awaitWaiting(1)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if f.Shutdown(ctx) == nil {
		t.Error("Shutdown succeeded while OnClose was running")
	}
	f.openGate()
	check(t, f.stop())
	if got := f.Stats().Panics; got != 1 {
		t.Errorf("%d panics were counted, want 1", got)
	}
}

func TestAnInlineHandlerCannotDial(t *testing.T) {
	f := newFixture(t, model{inline: true})
	b := f.newBackEnd()
	f.Handler = func(ctx context.Context, _ *hsha.Conn, _, _ []byte) ([]byte, error) {
		_, err := (&hsha.Server{Host: f.Server}).Dial(ctx, b.address)
		return nil, err
	}
	f.Limits.RequestTimeout = 2 * time.Second
	f.answerErrors()
	f.start()
	f.dial().ask("dial", "error: hsha: an inline handler cannot stream or wait: do so from another goroutine")
}

func TestARequestMayMakeTheFirstDialDuringAStop(t *testing.T) {
	f := newFixture(t, model{})
	b := f.newBackEnd()
	outbound := &hsha.Server{Host: f.Server, Handler: echo}
	f.Handler = func(ctx context.Context, _ *hsha.Conn, _, reply []byte) ([]byte, error) {
		f.waiting.Add(1)
		<-f.gate
		conn, err := outbound.Dial(ctx, b.address)
		if err != nil {
			return nil, err
		}
		conn.Close()
		return append(reply, "dialled"...), nil
	}
	f.answerErrors()
	f.start()
	c := f.dial()
	c.send("dial\n")
	f.awaitWaiting(1)
	stopped := f.stopInBackground()
	f.awaitState("draining", 1)
	f.openGate()
	c.expect("dialled")
	check(t, receive(t, stopped))
}
