package hsha_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/hshatest"
)

// dialNarrow gives a client so small a window that a short reply stays unacknowledged in the server's kernel.
func (f *fixture) dialNarrow() *client {
	f.t.Helper()
	dialer := net.Dialer{Timeout: patience, Control: func(_, _ string, raw syscall.RawConn) (err error) {
		return errors.Join(raw.Control(func(fd uintptr) {
			err = setReceiveBuffer(syscall.SetsockoptInt, fd, 2048)
		}), err)
	}}
	socket, err := dialer.Dial(f.network, f.address)
	check(f.t, err)
	check(f.t, socket.SetDeadline(time.Now().Add(patience)))
	c := &client{Conn: socket, t: f.t, socket: socket, reader: bufio.NewReader(socket)}
	f.t.Cleanup(c.close)
	return f.secure(c)
}

// setReceiveBuffer is generic because Windows has a type of its own for descriptors.
func setReceiveBuffer[FD ~int | ~uintptr](set func(fd FD, level, name, value int) error, fd uintptr, bytes int) error {
	return set(FD(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, bytes)
}

// oweReply returns a client whose reply the server has written, but which has not arrived.
func (f *fixture) oweReply() (c *client, reply string) {
	f.t.Helper()
	c, reply = f.dialNarrow(), strings.Repeat("x", 12000)
	c.send("big 12000\n")
	eventually(f.t, "the reply is written", func() bool { return f.Stats().BytesWritten > 12000 })
	return c, reply
}

func (f *fixture) stopWithin(grace time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	return f.Shutdown(ctx)
}

// longSilence is longer than the server waits for a peer that has everything.
const longSilence = 2300 * time.Millisecond

func TestAStopWaitsUntilRepliesAreAcknowledged(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.start()
		c, reply := f.oweReply()
		stopped := f.stopInBackground()
		if time.Sleep(longSilence); len(stopped) > 0 {
			t.Errorf("the stop ended with %v while a reply was on its way", <-stopped)
			return
		}
		c.send("a byte, which a closed socket would answer with a reset")
		c.expect(reply)
		c.expectEnd()
		check(t, receive(t, stopped))
	})
}

func TestAStopFailsIfRepliesAreStillInTheKernel(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.start()
		c, _ := f.oweReply()
		if err := f.stopWithin(50 * time.Millisecond); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		c.close()
	})
}

func TestAStopFailsIfItGivesUpOnAPeer(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		if f.model.onNet() {
			t.Skip("package net cannot tell a peer that has stopped reading from one that has everything")
		}
		f.Limits.WriteTimeout = 500 * time.Millisecond
		f.start()
		c := f.dialNarrow()
		f.dial().ask("big 1", "x")
		c.send("big 12000\n")
		eventually(t, "the request is read", func() bool { return f.handled.Load() == 2 })
		if err := f.stop(); !errors.Is(err, hsha.ErrWriteTimeout) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAOneWaySenderThatAStopCutsOffIsTold(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		f.OneWay, f.Limits.MaxPending = true, 16<<10
		f.Handler = func(context.Context, *hsha.Conn, []byte, []byte) ([]byte, error) { <-f.gate; return nil, nil }
		f.start()
		c, failed := f.dial(), make(chan error, 1)
		go func() {
			var err error
			for line := strings.Repeat("x", 4000) + "\n"; err == nil; {
				_, err = io.WriteString(c, line)
			}
			failed <- err
		}()
		f.awaitState("paused", 1)
		time.AfterFunc(1600*time.Millisecond, f.openGate) // just after the reading has ended
		if err := f.stopWithin(2 * time.Second); err == nil || !strings.Contains(err.Error(), c.LocalAddr().String()) {
			t.Errorf("the stop returned %v", err)
		}
		if err := receive(t, failed); !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("the sender got %v", err)
		}
	})
}

func TestAStopFailsIfHooksAreUnfinished(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		f.OnClose = func(*hsha.Conn, error) { f.waiting.Add(1); <-f.gate }
		f.start()
		f.probe()
		f.awaitWaiting(1)
		if err := f.stopWithin(time.Millisecond); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestASlowUploadSeesItsRefusal(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.start()
		c := f.dial()
		c.send("quit\n")
		for start := time.Now(); time.Since(start) < longSilence; time.Sleep(20 * time.Millisecond) {
			c.send(strings.Repeat("x", 2000))
		}
		c.expect("bye")
		c.expectEnd()
	})
}

func TestARefusedUploadCannotGoOnForEver(t *testing.T) {
	onClock(t, hsha.Limits{}, func(t *testing.T, f *fixture, h *hshatest.Harness) {
		c, start := h.Dial(), time.Now()
		c.Send("quit\n")
		expectReceived(t, c, "bye\n")
		for ; len(f.causes) == 0 && time.Since(start) < time.Hour; h.Advance(100 * time.Millisecond) {
			c.Send("more")
		}
		if took := time.Since(start); took < 30*time.Second || took > 33*time.Second {
			t.Errorf("closed after %v, want 30s", took)
		}
	})
}

// A stallingCodec holds up its reactor at the line "stall".
type stallingCodec struct {
	codec.Codec
	stalled, resume chan struct{}
}

func (s stallingCodec) Decode(in *codec.Input) (codec.Frame, error) {
	if bytes.HasPrefix(in.Data, []byte("stall\n")) {
		s.stalled <- struct{}{}
		<-s.resume
	}
	return s.Codec.Decode(in)
}

// allowStalls returns a function that calls during while the reactor of c is in one long turn.
func (f *fixture) allowStalls() (stall func(c *client, during func())) {
	s := stallingCodec{codec.Lines(), make(chan struct{}), make(chan struct{})}
	f.Codec = s
	return func(c *client, during func()) {
		c.send("stall\n")
		receive(f.t, s.stalled)
		defer func() { s.resume <- struct{}{} }()
		during()
	}
}

func TestAStalledReactorBlamesNoPeer(t *testing.T) {
	const timeout, size = 2 * time.Second, 2 << 20 // time enough to set the scene on a busy machine
	var pollers sync.WaitGroup
	defer pollers.Wait()
	for _, poller := range []hsha.Poller{hsha.Epoll, hsha.Uring, hsha.Net} {
		pollers.Go(func() {
			t.Run(string(poller), func(t *testing.T) {
				f := newFixture(t, model{poller: poller})
				f.Limits = hsha.Limits{ReadTimeout: timeout, WriteTimeout: timeout}
				stall := f.allowStalls()
				f.start()
				var clients []*client
				for range 2000 {
					clients = append(clients, f.dial())
				}
				download, staller := f.dial(), f.dial()
				check(t, download.socket.(*net.TCPConn).SetReadBuffer(64<<10))
				f.awaitConns(len(clients) + 2)
				download.send("big 2097152\n")
				for _, c := range clients {
					c.send("first half")
				}
				eventually(t, "the halves are read", func() bool { return f.Stats().BytesRead > 2000*10 })
				downloaded := make(chan error, 1)
				stall(staller, func() {
					go func() { _, err := io.CopyN(io.Discard, download, size); downloaded <- err }()
					for _, c := range clients {
						c.send(", second half\n")
					}
					time.Sleep(timeout + timeout/5)
				})
				for _, c := range clients {
					c.expect("first half, second half")
				}
				check(t, receive(t, downloaded))
			})
		})
	}
}

func TestAStopAnswersAFirstRequestThatALongTurnKeptUnread(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		stall := f.allowStalls()
		f.Balance = hsha.Hash
		f.start()
		c, staller := f.dial(), f.dial()
		f.awaitState("open", 2)
		var stopped <-chan error
		stall(staller, func() {
			c.send("first\n")
			stopped = f.stopInBackground()
			time.Sleep(300 * time.Millisecond) // past the time that a stop gives to a new connection
		})
		c.expect("first")
		c.expectEnd()
		check(t, receive(t, stopped))
	})
}

// The request arrives after the reactor has polled, and before the same turn's timers end the wait for it.
func TestAStopAnswersAFirstRequestThatArrivesInTheTurnOfItsDeadline(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		stalls := stallingCodec{codec.Lines(), make(chan struct{}), make(chan struct{})}
		// All three share a sub-reactor, so the stop can begin while that is held up.
		f.Codec, f.Reactors, f.Balance = stalls, 2, hsha.Hash
		f.start()
		c, earlier, later := f.dial(), f.dial(), f.dial()
		f.awaitState("open", 3)
		earlier.send("stall\n")
		receive(t, stalls.stalled)
		later.send("stall\n")
		stopped := f.stopInBackground()
		_ = f.Wait()                       // the stop is now in the reactor's queue
		time.Sleep(300 * time.Millisecond) // past the time that it gives to a new connection
		stalls.resume <- struct{}{}
		receive(t, stalls.stalled)
		c.send("first\n")
		stalls.resume <- struct{}{}
		c.expect("first")
		c.expectEnd()
		check(t, receive(t, stopped))
	})
}

func TestAStopWaitsForTheFirstRequestBehindAHeaderOrHandshake(t *testing.T) {
	for _, secured := range []bool{false, true} {
		f := newFixture(t, model{tls: secured})
		f.ProxyFrom = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
		f.OnOpen = func(context.Context, *hsha.Conn) error { return nil }
		f.start()
		c := f.dialPlain()
		c.send("PROXY UNKNOWN\r\n")
		f.secure(c)
		f.awaitState("open", 1)
		stopped := f.stopInBackground()
		eventually(t, "the stop has begun", func() bool { return f.Stats().Listeners == 0 })
		time.Sleep(10 * time.Millisecond)
		c.ask("first", "first")
		check(t, receive(t, stopped))
	}
}

func TestACutRequestDoesNotRun(t *testing.T) {
	for end, framing := range map[string]codec.Codec{"\n": codec.Lines(), "||": codec.Delimited([]byte("||"))} {
		onEveryModel(t, func(t *testing.T, f *fixture) {
			f.Codec = framing
			f.recordCauses()
			f.start()
			c := f.dial()
			c.send("DEL user:7" + end + "DEL user:1")
			c.closeWrite()
			if got, err := io.ReadAll(c); string(got) != "DEL user:7"+end || f.handled.Load() != 1 {
				t.Fatalf("got %q and %v after %d requests", got, err, f.handled.Load())
			}
			f.expectCause(codec.ErrTruncated)
		})
	}
}

func TestSendFailsInsideOnClose(t *testing.T) {
	const rounds = 30
	onEveryModel(t, func(t *testing.T, f *fixture) {
		var refused atomic.Int64
		f.OnClose = func(c *hsha.Conn, _ error) {
			if errors.Is(c.Send([]byte("too late")), net.ErrClosed) {
				refused.Add(1)
			}
		}
		f.start()
		for range rounds {
			f.probe()
			f.dial().ask("quit", "bye")
			c := f.dial()
			c.ask("a", "a")
			c.reset()
		}
		if check(t, f.stop()); refused.Load() != 3*rounds {
			t.Errorf("%d of %d sends failed with net.ErrClosed", refused.Load(), 3*rounds)
		}
	})
}
