package hsha_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/hshatest"
)

// NumberingLines replaces each line's first byte with the line's number on its connection. Embedding needs it exported.
type NumberingLines struct {
	codec.Codec
	count byte
}

func (*NumberingLines) NewDecoder() codec.Decoder { return &NumberingLines{Codec: codec.Lines()} }

func (n *NumberingLines) Decode(in *codec.Input) (codec.Frame, error) {
	frame, err := n.Codec.Decode(in)
	if frame.End > frame.Start {
		n.count++
		in.Data[frame.Start] = '0' + n.count
	}
	return frame, err
}

func dropLastByte(inner codec.Decoder, in *codec.Input) (codec.Frame, error) {
	frame, err := inner.Decode(in)
	frame.End = max(frame.End-1, frame.Start)
	return frame, err
}

func TestEachConnectionHasItsOwnStatefulDecoder(t *testing.T) {
	numbering := &NumberingLines{Codec: codec.Lines()}
	for rest, framing := range map[string]codec.Codec{
		"ab": numbering,
		"a":  codec.Wrap(numbering, dropLastByte),
		"":   codec.Wrap(codec.Wrap(numbering, dropLastByte), dropLastByte),
	} {
		onEveryModel(t, func(_ *testing.T, f *fixture) {
			f.Codec = framing
			f.start()
			first, second := f.dial(), f.dial()
			first.ask("?ab", "1"+rest)
			first.ask("?ab", "2"+rest)
			second.ask("?ab", "1"+rest)
			first.ask("?ab", "3"+rest)
		})
	}
}

func TestWrapLeavesAPlainCodecPlain(t *testing.T) {
	f := newFixture(t, model{})
	f.Codec = codec.Wrap(codec.Lines(), dropLastByte)
	if _, stateful := f.Codec.(codec.Stateful); stateful {
		t.Error("each connection would pay for a decoder")
	}
	f.start()
	f.dial().ask("abc", "ab")
}

type ownDecode struct{ *NumberingLines }

func (o ownDecode) Decode(in *codec.Input) (codec.Frame, error) {
	return dropLastByte(o.NumberingLines, in)
}

type ownEncode struct{ *NumberingLines }

func (ownEncode) Encode(dst, reply []byte, _ codec.Tag) ([]byte, error) {
	return append(append(dst, reply...), "!\n"...), nil
}

func TestACodecMayEmbedAStatefulOneToChangeOnlyItsEncoding(t *testing.T) {
	f := newFixture(t, model{})
	f.Codec = ownEncode{&NumberingLines{Codec: codec.Lines()}}
	f.start()
	f.dial().ask("?a", "1a!")
	f.dial().ask("?b", "1b!")
}

func TestACodecThatHidesNewDecoderIsRefused(t *testing.T) {
	type Embedding struct{ codec.Codec }
	type twice struct{ Embedding }
	numbering := &NumberingLines{Codec: codec.Lines()}
	for _, hiding := range []codec.Codec{
		Embedding{numbering}, &Embedding{numbering}, twice{Embedding{numbering}},
		ownDecode{numbering}, &ownDecode{numbering},
	} {
		server := &hsha.Server{Handler: echo, Codec: hiding}
		if err := server.Start(); err == nil || !strings.Contains(err.Error(), "codec.Wrap") {
			t.Errorf("%T: got %v", hiding, err)
		}
		check(t, server.Close())
	}
}

func TestReserveProcsLeavesTheReactorsAProcEach(t *testing.T) {
	defer runtime.SetDefaultGOMAXPROCS()
	for _, before := range []int{1, 64} {
		runtime.GOMAXPROCS(before)
		f := newFixture(t, model{reactors: 2})
		f.Workers, f.ReserveProcs = 5, true
		f.start()
		if f.probe(); runtime.GOMAXPROCS(0) != max(before, 5+2+1) {
			t.Errorf("GOMAXPROCS went from %d to %d", before, runtime.GOMAXPROCS(0))
		}
	}
	if err := (&hsha.Server{Handler: echo, ReserveProcs: true, Workers: hsha.Off}).Start(); err == nil {
		t.Error("procs were reserved for workers without number")
	}
}

func TestAGuestSharesItsHostsWorkersAndStop(t *testing.T) {
	onEveryPool(t, func(t *testing.T, host *fixture) {
		guest := newFixture(t, host.model)
		host.Workers, guest.Host, guest.Codec = 1, host.Server, codec.Wrap(codec.Lines(), dropLastByte)
		host.start()
		check(t, guest.Add(guest.listen()))
		own, visitor := host.dial(), guest.dial()
		visitor.ask("abc", "ab")
		own.send("wait\n")
		host.awaitWaiting(1)
		visitor.send("def\n")
		eventually(t, "the guest's job waits for the host's worker", func() bool { return guest.Stats().Queued == 1 })
		if stats := host.Stats(); stats.Conns != 2 || stats.Listeners != 2 {
			t.Errorf("the host has %d connections on %d listeners", stats.Conns, stats.Listeners)
		}
		stopped := guest.stopInBackground()
		host.openGate()
		own.expect("wait")
		visitor.expect("de")
		own.expectEnd()
		check(t, receive(t, stopped))
		if err := guest.Wait(); !errors.Is(err, hsha.ErrServerClosed) {
			t.Errorf("Wait returned %v", err)
		}
	})
}

func TestAHostCannotBeAGuest(t *testing.T) {
	middle := &hsha.Server{Handler: echo, Host: &hsha.Server{Handler: echo}}
	own := &hsha.Server{Handler: echo}
	own.Host = own
	for _, server := range []*hsha.Server{{Handler: echo, Host: middle}, own} {
		if err := server.Start(); err == nil || !strings.Contains(err.Error(), "Host") {
			t.Errorf("got %v", err)
		}
		check(t, server.Close())
	}
}

func TestAddServesAtOnceAndWaitLastsUntilTheStop(t *testing.T) {
	f := newFixture(t, model{})
	waited := make(chan error, 1)
	go func() { waited <- f.Wait() }()
	if check(t, f.Add(f.listen())); f.Stats().Listeners != 1 {
		t.Error("Add returned before its listener was served")
	}
	if f.probe(); len(waited) > 0 {
		t.Error("Wait returned before the stop")
	}
	check(t, f.stop())
	late := f.listen() // the same address, which the stop has freed
	for _, err := range []error{receive(t, waited), f.Wait(), f.Add(late)} {
		if !errors.Is(err, hsha.ErrServerClosed) {
			t.Errorf("got %v", err)
		}
	}
	if err := late.Close(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Add left a refused listener open: %v", err)
	}
}

func TestPrepareHasTheLastWordOnTheSettings(t *testing.T) {
	f, calls := newFixture(t, model{}), 0
	f.Limits.MaxFrame = 100
	f.Prepare = func(s *hsha.Server) error { calls++; s.Limits.MaxFrame /= 20; return nil }
	f.answerErrors()
	f.start()
	if f.dial().ask("123456", "error: frame too large"); calls != 1 {
		t.Errorf("Prepare ran %d times", calls)
	}
	refusing := &hsha.Server{Handler: echo, Prepare: func(*hsha.Server) error { return errAsked }}
	if err := refusing.ListenAndServe("127.0.0.1:0"); !errors.Is(err, errAsked) {
		t.Errorf("got %v", err)
	}
}

func TestPrepareMaySupplyTheHandlerAndTheCertificate(t *testing.T) {
	f := newFixture(t, model{tls: true})
	certificates := f.TLS.Certificates
	f.Handler, f.TLS.Certificates = nil, nil
	f.Prepare = func(s *hsha.Server) error {
		s.Handler, s.TLS.Certificates = echo, certificates
		return nil
	}
	f.start()
	f.probe()
}

func TestOnShutdownRunsOnceWhileConnectionsAreOpen(t *testing.T) {
	onEveryModel(t, func(t *testing.T, host *fixture) {
		var calls atomic.Int64
		conns := make(chan *hsha.Conn, 1)
		host.OnOpen = func(_ context.Context, c *hsha.Conn) error { conns <- c; return nil }
		host.OnShutdown = func() { calls.Add(1); _ = (<-conns).Send([]byte("goodbye")) }
		host.start()
		check(t, (&hsha.Server{Handler: echo, Host: host.Server, OnShutdown: func() { calls.Add(10) }}).Start())
		c := host.dial()
		c.ask("a", "a")
		check(t, errors.Join(host.stop(), host.stop(), host.Close()))
		if c.expect("goodbye"); calls.Load() != 11 {
			t.Errorf("the host's ran %d times, and the guest's %d", calls.Load()%10, calls.Load()/10)
		}
	})
}

func TestAConnectionsContextLastsUntilItCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var took <-chan time.Duration
		h := hshatest.Serve(t, &hsha.Server{Handler: echo, OnOpen: func(_ context.Context, c *hsha.Conn) error {
			took = timeEnd(c.Context().Done())
			return nil
		}})
		c := h.Dial()
		h.Advance(time.Hour)
		c.CloseWrite()
		expectEndAfter(t, took, time.Hour)
	})
}

func TestRequestsThatTimeOutAreCountedAndLogged(t *testing.T) {
	f := newFixture(t, model{})
	f.Limits.RequestTimeout = time.Millisecond
	f.Handler = func(ctx context.Context, _ *hsha.Conn, _, _ []byte) ([]byte, error) {
		<-ctx.Done()
		return nil, fmt.Errorf("query: %w", ctx.Err())
	}
	f.answerErrors()
	f.start()
	f.dial().ask("a", "error: query: context deadline exceeded")
	if check(t, f.stop()); f.Stats().Timeouts != 1 || f.log.count("query: context deadline exceeded") != 1 {
		t.Errorf("%d are counted, and the log is %s", f.Stats().Timeouts, &f.log.text)
	}
}

func TestPayloadsAreLoggedOnRequest(t *testing.T) {
	f := newFixture(t, model{})
	f.Logger, f.LogPayloads = zerolog.New(&f.log), true
	f.start()
	f.dial().ask("secret", "secret")
	if check(t, f.stop()); f.log.count(`"payload":"secret"`) != 2 {
		t.Errorf("the log is %s", &f.log.text)
	}
}

func TestAStopOfListenAndServeAnswersThoseThatWaitedForAPlace(t *testing.T) {
	onEachModelAlone(t, func(t *testing.T, f *fixture) {
		f.TLS, f.clientTLS, f.Limits.MaxConns = nil, nil, 1
		probe := f.listen()
		check(t, probe.Close())
		f.serve(func() error { return f.ListenAndServe(f.address) }, probe)
		clients := []*client{f.dial(), f.dial(), f.dial()}
		for _, c := range clients {
			c.send("a\n")
		}
		check(t, f.stop())
		for _, c := range clients {
			c.expect("a")
		}
	})
}

// A Prefixed codec shows its EncodePrefix to a type that embeds it.
type Prefixed interface {
	codec.Codec
	codec.Prefixer
}

type signed struct{ Prefixed }

func (s signed) Encode(dst, reply []byte, tag codec.Tag) ([]byte, error) {
	return s.Prefixed.Encode(dst, append(reply[:len(reply):len(reply)], "signed"...), tag)
}

func (signed) Strict() bool { return true }

func TestACodecsOwnEncodeAndStrictnessHoldThroughEmbeddingAndWrap(t *testing.T) {
	plain := codec.LengthPrefixed(codec.Varint, nil)
	own := signed{plain.(Prefixed)}
	for _, framing := range []codec.Codec{own, codec.Wrap(own, codec.Decoder.Decode)} {
		f := newFixture(t, model{})
		f.Codec, f.Handler = framing, func(ctx context.Context, _ *hsha.Conn, request, _ []byte) ([]byte, error) {
			if len(request) > 0 {
				return request, nil
			}
			_, err := hsha.Defer(ctx).Write([]byte("unframed"))
			hsha.Defer(ctx).Done(fmt.Append(nil, err != nil), nil)
			return nil, nil
		}
		f.start()
		c := f.dial()
		for _, size := range []int{0, 40_000, 300_000, 1_000_000} {
			request, _ := plain.Encode(nil, make([]byte, size), 0)
			want, _ := own.Encode(nil, []byte(cmp.Or(string(make([]byte, size)), "true")), 0)
			c.send(string(request))
			if got, err := io.ReadAll(io.LimitReader(c, int64(len(want)))); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("%T: %d bytes got %.20q and %v", framing, size, got, err)
			}
		}
	}
}

func TestACloseThatOvertakesASlowShutdownHookStillClosesTheListeners(t *testing.T) {
	f := newFixture(t, model{})
	f.OnShutdown = func() { <-f.gate }
	listener := f.listen()
	check(t, f.Add(listener))
	check(t, f.Close())
	f.openGate()
	if check(t, f.stop()); listener.Close() == nil {
		t.Error("the listener was left open")
	}
}
