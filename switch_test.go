package hsha_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/hshatest"
)

// pivotAt marks the lines that are word.
func pivotAt(word string) codec.Codec {
	return codec.Wrap(codec.Lines(), func(lines codec.Decoder, in *codec.Input) (codec.Frame, error) {
		frame, err := lines.Decode(in)
		if string(in.Data[:frame.End]) == word {
			frame.Flags |= codec.Pivot
		}
		return frame, err
	})
}

// changeAt has the request that is word call change and answer "changing".
func changeAt(f *fixture, word string, change func(context.Context, *hsha.Conn) error) {
	f.Codec = pivotAt(word)
	f.Handler = func(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
		if string(request) == word {
			return append(reply, "changing"...), change(ctx, c)
		}
		return f.handle(ctx, c, request, reply)
	}
}

type userKey struct{}

func TestSwitchGivesBytesReadAheadToTheNewProtocol(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		closed := make(chan error, 1)
		next := &hsha.Server{
			Codec:   codec.Delimited([]byte(";")),
			OnOpen:  func(_ context.Context, c *hsha.Conn) error { return c.Send([]byte("open")) },
			OnClose: func(_ *hsha.Conn, cause error) { closed <- cause },
			Handler: func(ctx context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
				return fmt.Appendf(reply, "%v:%q", ctx.Value(userKey{}), request), nil
			},
		}
		changeAt(f, "switch", func(ctx context.Context, c *hsha.Conn) error {
			c.SetValues(context.WithValue(ctx, userKey{}, "ann"))
			return hsha.Switch(ctx, next)
		})
		f.start()
		c := f.dial()
		c.send("a\nswitch\nb\nc;d")
		c.expect("a", "changing")
		c.send(";")
		c.closeWrite()
		if rest, err := io.ReadAll(c.reader); string(rest) != `open;ann:"b\nc";ann:"d";` || err != nil {
			t.Errorf("got %q and error %v", rest, err)
		}
		check(t, receive(t, closed))
	})
}

func TestSwitchNeverRunsRequestsThatTheOldCodecDecodedBehindIt(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		changeAt(f, "switch", func(ctx context.Context, _ *hsha.Conn) error {
			return hsha.Switch(ctx, &hsha.Server{Handler: f.handle})
		})
		f.Codec = codec.Lines()
		f.recordCauses()
		f.start()
		c := f.dial()
		c.send("switch\nbehind\n")
		c.expect("changing")
		c.expectEnd()
		c.closeWrite()
		if cause := receive(t, f.causes); !strings.Contains(fmt.Sprint(cause), "codec.Pivot") || f.handled.Load() != 0 {
			t.Errorf("closed with %v after %d requests", cause, f.handled.Load())
		}
	})
}

func TestALastRequestThatMightHavePivotedIsStillTheLast(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.Codec = codec.Wrap(codec.Lines(), func(lines codec.Decoder, in *codec.Input) (codec.Frame, error) {
			frame, err := lines.Decode(in)
			frame.Flags |= codec.Pivot | codec.Last
			return frame, err
		})
		f.start()
		c := f.dial()
		c.send("last\nbehind\n")
		c.expect("last")
		c.expectEnd()
	})
}

func TestStartTLSNeverRunsPlainTextPipelinedBehindIt(t *testing.T) {
	for _, marked := range []bool{true, false} {
		onEveryModel(t, func(t *testing.T, f *fixture) {
			server, client := tlsConfigs(t)
			f.TLS, f.clientTLS = nil, nil
			changeAt(f, "starttls", func(ctx context.Context, _ *hsha.Conn) error { return hsha.StartTLS(ctx, server) })
			if !marked {
				f.Codec = codec.Lines()
			}
			f.answerErrors()
			f.start()
			c := f.dial()
			c.send("plain\nstarttls\ninjected\nhalf")
			c.expect("plain", "changing")
			secured := tls.Client(c.socket, client)
			c.Conn, c.reader = secured, bufio.NewReader(secured)
			c.ask("secret", "secret")
			c.ask("starttls", "error: hsha: the connection has TLS already")
			if got := f.handled.Load(); got != 2 {
				t.Errorf("%d requests ran, want 2", got)
			}
		})
	}
}

func TestAHandshakeThatNeverFollowsStartTLSTimesOut(t *testing.T) {
	f := newFixture(t, model{})
	server, _ := tlsConfigs(t)
	changeAt(f, "starttls", func(ctx context.Context, _ *hsha.Conn) error { return hsha.StartTLS(ctx, server) })
	f.recordCauses()
	hshatest.Run(t, f.Server, func(_ *testing.T, h *hshatest.Harness) {
		c := h.Dial()
		c.Send("starttls\n")
		expectCloseAfter(f, h, c, 30*time.Second, hsha.ErrReadTimeout)
	})
}

func TestAHijackedConnectionIsANetConn(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		conns := make(chan net.Conn, 1)
		f.Limits.ReadTimeout, f.Limits.RequestTimeout = 300*time.Millisecond, 300*time.Millisecond
		changeAt(f, "hijack", func(ctx context.Context, _ *hsha.Conn) error {
			conn, err := hsha.Hijack(ctx)
			conns <- conn
			return err
		})
		f.start()
		c := f.dial()
		c.send("before\nhijack\nahead\n")
		conn := receive(t, conns)
		ahead := make([]byte, len("ahead\n"))
		_, err := io.ReadFull(conn, ahead)
		check(t, errors.Join(err, conn.SetReadDeadline(time.Now().Add(time.Millisecond))))
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) || string(ahead) != "ahead\n" {
			t.Fatalf("read %q, and then %v", ahead, err)
		}
		check(t, conn.SetDeadline(time.Time{}))
		_, err = io.WriteString(conn, "raw\n")
		check(t, errors.Join(err, conn.(interface{ CloseWrite() error }).CloseWrite()))
		c.expect("before", "raw")
		c.expectEnd()
		time.AfterFunc(time.Second, func() { c.sendInBackground(strings.Repeat("x", 1<<20), 4, c.closeWrite) })
		if n, err := io.Copy(io.Discard, conn); n != 4<<20 || err != nil {
			t.Errorf("read %d bytes and error %v, after longer than the timeouts", n, err)
		}
		if conns := f.Stats().Conns; conns != 1 {
			t.Errorf("%d connections are counted", conns)
		}
		check(t, conn.Close())
		f.awaitConns(0)
	})
}

// taggedLines takes a line's first byte for its tag, and puts that before the reply.
type taggedLines struct{ codec.Codec }

func (l taggedLines) Decode(in *codec.Input) (codec.Frame, error) {
	frame, err := l.Codec.Decode(in)
	if frame.End > 0 {
		frame.Start, frame.Tag = 1, codec.Tag(in.Data[0])
	}
	return frame, err
}

func (l taggedLines) Encode(dst, reply []byte, tag codec.Tag) ([]byte, error) {
	return l.Codec.Encode(append(dst, byte(tag)), reply, 0)
}

func TestUnorderedRepliesOvertakeSlowOnesAndOutlastAStop(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		deferred := deferLater(f)
		f.Codec, f.Unordered, f.Parallel = taggedLines{codec.Lines()}, true, 2
		f.start()
		c := f.dial()
		c.send("1wait\n2later rows\n3quick\n")
		c.expect("3quick")
		rows := receive(t, deferred)
		check(t, rows.Send([]byte("first row")))
		c.expect("2first row")
		c.ask("4between", "4between")
		stopped := f.stopInBackground()
		f.awaitState("draining", 1)
		rows.Done([]byte("last row"), nil)
		c.expect("2last row")
		f.openGate()
		c.expect("1wait")
		c.expectEnd()
		check(t, receive(t, stopped))
	})
}

func TestAHandlerReadsAndChangesItsTag(t *testing.T) {
	server := &hsha.Server{Codec: taggedLines{codec.Lines()}}
	server.BaseContext = context.WithValue(context.Background(), userKey{}, "base")
	server.Handler = func(ctx context.Context, c *hsha.Conn, _, reply []byte) ([]byte, error) {
		tag := hsha.Tag(ctx)
		hsha.SetTag(ctx, tag+1)
		return fmt.Append(reply, ctx.Value(userKey{})), c.SendTag([]byte("push"), tag+2)
	}
	hshatest.Run(t, server, func(t *testing.T, h *hshatest.Harness) {
		c := h.Dial()
		c.Send("a\n1\n")
		expectReceived(t, c, "bbase\ncpush\n2base\n3push\n")
	})
}

func TestMiddlewareSeesEveryOutcomeOnce(t *testing.T) {
	f := newFixture(t, model{})
	f.answerErrors()
	var outcomes []string
	var deferred []*hsha.Reply
	f.Handler = func(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
		hsha.AfterReply(ctx, func(reply []byte, err error) {
			outcomes = append(outcomes, fmt.Sprint(string(reply), " ", err != nil))
		})
		if string(request) == "later" {
			deferred = append(deferred, hsha.Defer(ctx))
		}
		return f.handle(ctx, c, request, reply)
	}
	hshatest.Run(t, f.Server, func(t *testing.T, h *hshatest.Harness) {
		c := h.Dial()
		c.Send("now\npanic\nlater\nlater\nlater\n")
		deferred[0].Done([]byte("done"), nil)
		deferred[1].Done([]byte("failed"), errAsked)
		c.CloseWrite()
		h.Advance(time.Minute)
		if got := strings.Join(outcomes, ", "); got != "now false,  true, done false, failed true,  true" {
			t.Errorf("got %q", got)
		}
	})
}

func TestTheStrictAndHeaderCodecs(t *testing.T) {
	modbus := codec.Header{Size: 6, Offset: 4, Width: 2, Order: binary.BigEndian}
	postgres := codec.Header{Size: 5, Offset: 1, Width: 4, Order: binary.BigEndian, Counted: 4}
	for _, each := range []struct {
		codec      codec.Codec
		send, want string
	}{
		{codec.CRLFLines(), "a\r\nb\nc\r\nd\re\r\nf\r\n", "a!\r\nbad\r\nbad\r\nf!\r\n"},
		{modbus.Codec(), "id..\x00\x02abID..\x00\x00", "id..\x00\x03ab!ID..\x00\x01!"},
		{postgres.Codec(), "Q\x00\x00\x00\x05aQ\x00\x00\x00\x03", "Q\x00\x00\x00\x06a!"},
	} {
		server := &hsha.Server{Codec: each.codec}
		server.Handler = func(_ context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
			return append(append(reply, request...), '!'), nil
		}
		server.OnError = func(_ *hsha.Conn, err error, _, reply []byte) ([]byte, bool) {
			if errors.Is(err, codec.ErrBareLineEnding) {
				return append(reply, "bad"...), true
			}
			return nil, false
		}
		hshatest.Run(t, server, func(t *testing.T, h *hshatest.Harness) {
			c := h.Dial()
			for _, b := range []byte(each.send) {
				c.Send(string(b))
			}
			expectReceived(t, c, each.want)
		})
	}
}

func TestOneRequestMayBothStartTLSAndSwitch(t *testing.T) {
	for _, tlsFirst := range []bool{true, false} {
		onEveryModel(t, func(t *testing.T, f *fixture) {
			server, client := tlsConfigs(t)
			f.TLS, f.clientTLS = nil, nil
			next := &hsha.Server{
				Handler: func(_ context.Context, c *hsha.Conn, _, reply []byte) ([]byte, error) {
					return fmt.Append(reply, "secure: ", c.TLS() != nil), nil
				},
				OnOpen: func(_ context.Context, c *hsha.Conn) error { return c.Send([]byte("open")) },
			}
			changeAt(f, "both", func(ctx context.Context, _ *hsha.Conn) error {
				if tlsFirst {
					return errors.Join(hsha.StartTLS(ctx, server), hsha.Switch(ctx, next))
				}
				return errors.Join(hsha.Switch(ctx, next), hsha.StartTLS(ctx, server))
			})
			f.start()
			c := f.dial()
			c.ask("both\ninjected", "changing")
			f.clientTLS = client
			f.secure(c).expect("open")
			c.ask("secret", "secure: true")
		})
	}
}

func TestServersMadeForOneConnectionAreForgotten(t *testing.T) {
	const count = 200
	f := newFixture(t, model{})
	b := f.newBackEnd()
	var forgotten atomic.Int64
	newServer := func() *hsha.Server {
		s := &hsha.Server{Host: f.Server, OnClose: func(*hsha.Conn, error) {}}
		runtime.AddCleanup(s, func(int) { forgotten.Add(1) }, 0)
		return s
	}
	changeAt(f, "switch", func(ctx context.Context, _ *hsha.Conn) error {
		next := newServer()
		next.Handler = f.handle
		next.OnOpen = func(ctx context.Context, c *hsha.Conn) error {
			other, err := newServer().Dial(ctx, b.address)
			if err == nil {
				hsha.Join(c, other)
			}
			return err
		}
		return hsha.Switch(ctx, next)
	})
	f.start()
	for range count {
		near := f.dial()
		near.ask("switch", "changing")
		far := b.accept()
		far.send("joined\n")
		near.expect("joined")
		near.close()
		far.close()
	}
	f.awaitConns(0)
	eventually(t, "most servers are collected", func() bool { runtime.GC(); return forgotten.Load() > count })
}

func TestADatagramsSenderCannotBeJoined(t *testing.T) {
	f := newFixture(t, model{})
	b := f.newBackEnd()
	outbound := &hsha.Server{Host: f.Server}
	f.Handler = func(ctx context.Context, c *hsha.Conn, _, _ []byte) ([]byte, error) {
		other, err := outbound.Dial(ctx, b.address)
		if err == nil {
			hsha.Join(c, other)
			b.accept().send("not a datagram\n")
		}
		return nil, err
	}
	f.OnError = func(_ *hsha.Conn, err error, _, reply []byte) ([]byte, bool) {
		return strconv.AppendBool(reply, strings.Contains(err.Error(), "cannot be joined")), true
	}
	f.dialPackets().askPacket("join", "true")
}

func TestARequestThatFailsAfterSwitchClosesInsteadOfSwitching(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		changeAt(f, "switch", func(ctx context.Context, _ *hsha.Conn) error {
			return errors.Join(hsha.Switch(ctx, &hsha.Server{Handler: echo}), errAsked)
		})
		f.answerErrors()
		f.start()
		c := f.dial()
		c.ask("switch\nnever", "error: asked to fail")
		c.expectEnd()
	})
}

func TestTheOnCloseOfEachProtocolRunsAfterASwitch(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		changeAt(f, "switch", func(ctx context.Context, _ *hsha.Conn) error {
			return hsha.Switch(ctx, &hsha.Server{Handler: echo, Inline: true})
		})
		f.recordCauses()
		f.start()
		c := f.dial()
		c.ask("switch", "changing")
		if c.ask("a", "a"); len(f.causes) > 0 {
			t.Error("OnClose ran at the switch")
		}
		c.close()
		f.expectCause(nil)
	})
}

func TestAServerFirstSwitchedToDuringAStopIsPreparedAndHearsOfIt(t *testing.T) {
	f := newFixture(t, model{})
	heard, stopping := make(chan struct{}), make(chan struct{})
	next := &hsha.Server{
		Prepare:    func(s *hsha.Server) error { s.Handler = echo; return nil },
		OnShutdown: func() { close(heard) },
	}
	f.OnShutdown = func() { close(stopping) }
	changeAt(f, "switch", func(ctx context.Context, _ *hsha.Conn) error {
		f.waiting.Add(1)
		<-stopping
		return hsha.Switch(ctx, next)
	})
	f.start()
	c := f.dial()
	c.send("switch\n")
	f.awaitWaiting(1)
	f.stopInBackground()
	c.expect("changing")
	receive(t, heard)
}

func TestAServerThatTwoOthersSwitchToHearsOfEachStopOnce(t *testing.T) {
	var heard atomic.Int64
	next := &hsha.Server{Handler: echo, OnShutdown: func() { heard.Add(1) }}
	for stops := range int64(2) {
		f := newFixture(t, model{})
		changeAt(f, "switch", func(ctx context.Context, _ *hsha.Conn) error { return hsha.Switch(ctx, next) })
		f.start()
		f.dial().ask("switch", "changing")
		f.dial().ask("switch", "changing")
		if check(t, f.stop()); heard.Load() != stops+1 {
			t.Errorf("heard of %d stops of %d", heard.Load(), stops+1)
		}
	}
}
