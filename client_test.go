package hsha_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
)

// A caller is a Client on a fixture's reactors, with its back end.
type caller struct {
	*hsha.Client
	*backEnd
	f *fixture
}

func (f *fixture) newCaller() *caller {
	b := f.newBackEnd()
	c := &caller{Client: &hsha.Client{Address: b.address, TLS: b.clientTLS, Host: f.Server}, backEnd: b, f: f}
	f.t.Cleanup(func() { check(f.t, c.Close()) })
	return c
}

func withCaller(scenario func(*testing.T, *caller)) func(*testing.T, *fixture) {
	return func(t *testing.T, f *fixture) {
		f.start()
		scenario(t, f.newCaller())
	}
}

// moveToUnixSocket gives the back end an address that nobody else can take while it is down.
func (c *caller) moveToUnixSocket() {
	folder, err := os.MkdirTemp("", "hsha") // the test's own may be too long for a socket's path
	check(c.t, err)
	c.t.Cleanup(func() { _ = os.RemoveAll(folder) })
	c.network, c.address = "unix", filepath.Join(folder, "s")
	c.Address = "unix:" + c.address
}

// A pending call is one whose outcome the test has yet to look at.
type pending struct {
	t       *testing.T
	request string
	answer  string
	ended   chan error
}

func (c *caller) start(ctx context.Context, request string) *pending {
	p := &pending{t: c.t, request: request, ended: make(chan error, 2)}
	c.Go(ctx, []byte(request), func(answer []byte, err error) {
		p.answer = string(answer)
		p.ended <- err
	})
	return p
}

func (c *caller) ask(request string) *pending { return c.start(context.Background(), request) }

// call is start through Call, which waits out a back-off.
func (c *caller) call(ctx context.Context, request string) *pending {
	p := &pending{t: c.t, request: request, ended: make(chan error, 1)}
	go func() {
		answer, err := c.Call(ctx, []byte(request), nil)
		p.answer = string(answer)
		p.ended <- err
	}()
	return p
}

func (p *pending) expect(want string) {
	p.t.Helper()
	if err := receive(p.t, p.ended); err != nil || p.answer != want {
		p.t.Fatalf("%.40q gave %.40q and %v, want %.40q", p.request, p.answer, err, want)
	}
}

// expectFailure takes any cause if that is nil.
func (p *pending) expectFailure(cause error, sent bool) error {
	p.t.Helper()
	err := receive(p.t, p.ended)
	if err == nil || p.answer != "" || cause != nil && !errors.Is(err, cause) || errors.Is(err, hsha.ErrNotSent) == sent {
		p.t.Fatalf("%.40q gave %.40q and %v, want %v with sent=%v", p.request, p.answer, err, cause, sent)
	}
	return err
}

const (
	maybeSent = true
	neverSent = false
)

// expectRecovery wants the next call on a new connection, with nothing resent before it.
func (c *caller) expectRecovery() *client {
	c.t.Helper()
	p := c.call(c.t.Context(), "fresh")
	peer := c.accept()
	peer.expect("fresh")
	peer.send("start\n")
	p.expect("start")
	return peer
}

func TestManyCallersShareAConnectionAndGetTheirOwnAnswers(t *testing.T) {
	onEveryModel(t, withCaller(func(t *testing.T, c *caller) {
		c.Limits.MaxPending = 4096 // so that some wait for room
		c.echo()
		var callers sync.WaitGroup
		for n := range 50 {
			callers.Go(func() {
				for i := range 20 {
					request := fmt.Sprint(n, strings.Repeat("x", i*i*n), i)
					if got, err := c.Call(t.Context(), []byte(request), []byte("> ")); string(got) != "> "+request {
						t.Errorf("%.40q gave %.40q, %v", request, got, err)
					}
				}
			})
		}
		callers.Wait()
		if stats := c.Stats(); stats.Conns != 1 || stats.Requests != 1000 || stats.Queued != 0 {
			t.Errorf("%+v", stats)
		}
	}))
}

func TestAClientNeedsNoServerAndLeavesNothingBehind(t *testing.T) {
	f := newFixture(t, model{})
	c := f.newCaller()
	before := openDescriptors(t)
	c.Host = nil
	peer := c.expectRecovery()
	check(t, c.Shutdown(t.Context()))
	peer.expectEnd()
	peer.close()
	eventually(t, "its descriptors are closed", func() bool { return openDescriptors(t) <= before })
	_ = c.ask("late").expectFailure(net.ErrClosed, neverSent)
}

func TestABackEndThatIsDownFailsCallsUnsentUntilItIsUp(t *testing.T) {
	onEveryModel(t, withCaller(func(t *testing.T, c *caller) {
		c.moveToUnixSocket()
		for _, p := range []*pending{c.ask("a"), c.ask("b"), c.call(t.Context(), "c")} {
			if err := p.expectFailure(syscall.ENOENT, neverSent); !strings.Contains(err.Error(), c.address) {
				t.Errorf("%q does not name the back end", err)
			}
		}
		c.listen()
		c.expectRecovery()
	}))
}

func TestALostConnectionFailsItsCallsAndResendsNothing(t *testing.T) {
	for name, lose := range map[string]func(*client){
		"closed":     (*client).close,
		"reset":      (*client).reset,
		"half":       (*client).closeWrite,
		"mid-answer": func(peer *client) { peer.send("half an ans"); peer.close() },
	} {
		t.Run(name, func(t *testing.T) {
			onEveryModel(t, withCaller(func(t *testing.T, c *caller) {
				closes := make(chan error, 10)
				c.OnClose = func(cause error) { closes <- cause }
				a, b, d := c.ask("a"), c.ask("b"), c.ask("d")
				peer := c.accept()
				peer.expect("a", "b", "d")
				peer.send("A\n")
				a.expect("A")
				lose(peer)
				_, _ = b.expectFailure(nil, maybeSent), d.expectFailure(nil, maybeSent)
				if cause := receive(t, closes); cause == nil {
					t.Error("OnClose got no cause")
				}
				c.expectRecovery()
			}))
		})
	}
}

func TestTheLastAnswersOfABackEndThatClosesAllArrive(t *testing.T) {
	onEveryModel(t, withCaller(func(_ *testing.T, c *caller) {
		lines, text := numbered(3000)
		var calls []*pending
		for _, line := range lines {
			calls = append(calls, c.ask(line))
		}
		peer := c.accept()
		peer.expect(lines...)
		peer.send(text)
		peer.close()
		for i, p := range calls {
			p.expect(lines[i])
		}
	}))
}

func TestARestartWhileIdleCostsNoCall(t *testing.T) {
	onEveryModel(t, withCaller(func(t *testing.T, c *caller) {
		for range 3 {
			c.expectRecovery().close()
			eventually(t, "the client has noticed", func() bool { return c.Stats().Conns == 0 })
		}
	}))
}

func TestAnAnswerThatNobodyAskedForGoesToNobody(t *testing.T) {
	onEveryModel(t, withCaller(func(t *testing.T, c *caller) {
		closes := make(chan error, 10)
		c.OnClose = func(cause error) { closes <- cause }
		c.expectRecovery().send("surprise\n")
		if cause := receive(t, closes); !errors.Is(cause, hsha.ErrUnasked) {
			t.Errorf("closed with %v", cause)
		}

		a, b := c.ask("a"), c.ask("b")
		peer := c.accept()
		peer.expect("a", "b")
		peer.send("half of A\nrest of A\nB\n")
		_, _ = a.expectFailure(hsha.ErrUnasked, maybeSent), b.expectFailure(hsha.ErrUnasked, maybeSent)
		c.expectRecovery()
	}))
}

func TestAGreetingReadsABannerAndLeavesNoneOfItToACall(t *testing.T) {
	onEveryModel(t, withCaller(func(t *testing.T, c *caller) {
		c.Greeting = func(_ context.Context, call func([]byte) ([]byte, error)) error {
			for {
				if line, err := call(nil); err != nil || string(line) == "ready" {
					if err == nil {
						_, err = call([]byte("hello"))
					}
					return err
				}
			}
		}
		p := c.call(t.Context(), "ask")
		peer := c.accept()
		peer.ask("a banner\nof three lines\nready", "hello")
		peer.ask("welcome", "ask")
		peer.send("answer\n")
		p.expect("answer")
		peer.close()
		eventually(t, "the client has noticed", func() bool { return c.Stats().Conns == 0 })

		p = c.call(t.Context(), "ask")
		c.accept().sendInBackground("a banner without end\n", 1<<16, nil)
		_ = p.expectFailure(hsha.ErrUnasked, neverSent)
	}))
}

func TestARequestCannotSmuggleInAnother(t *testing.T) {
	for _, framing := range []codec.Codec{nil, codec.Delimited([]byte("\n")), struct{ codec.Codec }{codec.Lines()}} {
		withCaller(func(_ *testing.T, c *caller) {
			c.Codec = framing
			c.echo()
			_ = c.ask("get a\nget secret").expectFailure(nil, neverSent)
			c.ask("get b").expect("get b")
		})(t, newFixture(t, model{}))
	}
}

func TestARequestOfTheWrongSizeIsNotSentInFixedFrames(t *testing.T) {
	withCaller(func(_ *testing.T, c *caller) {
		c.Codec = codec.Fixed(2)
		_ = c.ask("aaAA").expectFailure(nil, neverSent)
	})(t, newFixture(t, model{}))
}

var errGarbage = errors.New("garbage")

// pickyLines finds garbage in a line that starts with '!', and panics at one that starts with '?'.
func pickyLines() codec.Codec {
	return codec.Wrap(codec.Lines(), func(inner codec.Decoder, in *codec.Input) (codec.Frame, error) {
		switch in.Data[0] {
		case '!':
			return codec.Frame{}, errGarbage
		case '?':
			panic("asked to panic")
		}
		return inner.Decode(in)
	})
}

func TestGarbageFailsOnlyTheCallsBehindIt(t *testing.T) {
	onEveryModel(t, withCaller(func(_ *testing.T, c *caller) {
		c.Codec = pickyLines()
		for garbage, cause := range map[string]error{"!": errGarbage, "?": nil} {
			a, b, d := c.ask("a"), c.ask("b"), c.ask("d")
			peer := c.accept()
			peer.expect("a", "b", "d")
			peer.send("A\n" + garbage + "B\nD\n")
			a.expect("A")
			_, _ = b.expectFailure(cause, maybeSent), d.expectFailure(cause, maybeSent)
		}
		c.expectRecovery()
	}))
}

func TestAnAnswerThatIsTooLargeFailsOnlyItsCall(t *testing.T) {
	onEveryModel(t, withCaller(func(_ *testing.T, c *caller) {
		c.Limits.MaxFrame = 1000
		a, b := c.ask("a"), c.ask("b")
		peer := c.accept()
		peer.expect("a", "b")
		peer.send(strings.Repeat("x", 1<<20) + "\nB\n")
		_ = a.expectFailure(hsha.ErrFrameTooLarge, maybeSent)
		b.expect("B")
	}))
}

func TestACancelledCallShiftsNoAnswer(t *testing.T) {
	onEveryModel(t, withCaller(func(t *testing.T, c *caller) {
		peer := c.expectRecovery()
		ctx, cancel := context.WithCancel(t.Context())
		waiting := c.call(ctx, "waits")
		peer.expect("waits")
		notWaiting, kept := c.start(ctx, "goes"), c.ask("kept")
		peer.expect("goes", "kept")
		cancel()
		_, _ = waiting.expectFailure(context.Canceled, maybeSent), notWaiting.expectFailure(context.Canceled, maybeSent)
		_ = c.call(ctx, "late").expectFailure(context.Canceled, neverSent)
		peer.send("1\n2\n3\n")
		kept.expect("3")
		if len(notWaiting.ended) > 0 {
			t.Error("done ran twice")
		}
	}))
}

// ErrNotSent lets a caller retry what must not happen twice.
func TestACallThatFailsAsNotSentNeverArrives(t *testing.T) {
	onEveryModel(t, withCaller(func(t *testing.T, c *caller) {
		peer := c.expectRecovery()
		var notSent []string
		random := rand.New(rand.NewPCG(1, 2))
		for n := range 500 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(20_000)))
			if _, err := c.Call(ctx, fmt.Append(nil, n), nil); errors.Is(err, hsha.ErrNotSent) {
				notSent = append(notSent, fmt.Sprint(n))
			}
			cancel()
		}
		c.ask("end")
		for line := peer.line(); line != "end"; line = peer.line() {
			if slices.Contains(notSent, line) {
				t.Fatalf("request %s arrived", line)
			}
		}
	}))
}

func TestASilentBackEndTimesOutAndIsReplaced(t *testing.T) {
	onEveryModel(t, withCaller(func(t *testing.T, c *caller) {
		c.Limits.RequestTimeout = 500 * time.Millisecond
		check(t, c.Connect(t.Context()))
		a := c.ask("a")
		silent := c.accept()
		_ = a.expectFailure(context.DeadlineExceeded, maybeSent)
		eventually(t, "the connection is dropped", func() bool { return c.Stats().Conns == 0 })
		_, _ = io.WriteString(silent, "too late\n")
		if got := c.Stats().Timeouts; got != 1 {
			t.Errorf("%d timeouts", got)
		}
		c.expectRecovery()
	}))
}

func TestABackEndThatNeverReadsHoldsBoundedMemory(t *testing.T) {
	onEachModelAlone(t, func(t *testing.T, f *fixture) {
		const budget = 8 << 20
		f.Limits.MaxMemory = budget
		f.start()
		c, healthy := f.newCaller(), f.newCaller()
		c.expectRecovery()
		healthy.echo()
		before, request := liveHeap(), bytes.Repeat([]byte("x"), 10_000)
		var refused atomic.Int64
		for range 10_000 {
			c.Go(t.Context(), request, func(_ []byte, err error) {
				if errors.Is(err, hsha.ErrBusy) && errors.Is(err, hsha.ErrNotSent) {
					refused.Add(1)
				}
			})
		}
		if grown := liveHeap() - before; refused.Load() < 5000 || grown > budget {
			t.Errorf("%d requests were refused, and the heap grew by %d", refused.Load(), grown)
		}
		healthy.ask("a").expect("a")
		f.probe()
	})
}

func TestHandlersThatWaitOnASlowBackEndLeaveThePoolToOthers(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		slow, fast := f.newCaller(), f.newCaller()
		f.Workers = 2
		f.Handler = func(ctx context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
			if string(request) == "hold" {
				return slow.Call(ctx, request, reply)
			}
			return fast.Call(ctx, request, reply)
		}
		f.answerErrors()
		f.start()
		slow.echo()
		fast.echo()
		var held []*client
		for i := range 8 {
			held = append(held, f.dial())
			held[i].send("hold\n")
		}
		eventually(t, "all are waiting", func() bool { return slow.Stats().Queued == len(held) })
		f.probe()
		check(t, slow.Close())
		for _, c := range held {
			if line := c.line(); !strings.Contains(line, "client closed") {
				t.Errorf("got %q", line)
			}
		}
	})
}

func TestForwardKeepsOrderAcrossBackEndsAndReportsOneThatIsDown(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		callers := map[byte]*caller{'a': f.newCaller(), 'b': f.newCaller(), 'd': f.newCaller()}
		callers['b'].echo()
		callers['d'].moveToUnixSocket()
		f.Handler = func(ctx context.Context, _ *hsha.Conn, request, _ []byte) ([]byte, error) {
			callers[request[0]].Forward(ctx, request)
			return nil, nil
		}
		f.answerErrors()
		f.start()
		c := f.dial()
		c.send("a1\nb1\nd1\nb2\n")
		peer := callers['a'].accept()
		peer.expect("a1")
		eventually(t, "b has answered", func() bool {
			stats := callers['b'].Stats()
			return stats.Requests == 2 && stats.Queued == 0
		})
		peer.send("A1\n")
		c.expect("A1", "b1")
		if line := c.line(); !strings.Contains(line, callers['d'].address) {
			t.Errorf("got %q", line)
		}
		c.expect("b2")
	})
}

func TestAPeerThatLeavesShiftsNoAnswerOfTheOthers(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		back := f.newCaller()
		f.Reactors = 0 // so that both share a connection
		f.Handler = func(ctx context.Context, _ *hsha.Conn, request, _ []byte) ([]byte, error) {
			back.Forward(ctx, request)
			return nil, nil
		}
		f.start()
		leaving, staying := f.dial(), f.dial()
		leaving.send("theirs\n")
		peer := back.accept()
		peer.expect("theirs")
		leaving.reset()
		staying.send("mine\n")
		peer.expect("mine")
		eventually(t, "the peer has left", func() bool { return f.Stats().Conns == 2 })
		peer.send("secret\nyours\n")
		staying.expect("yours")
	})
}

func TestAFloodThatIsForwardedIsPacedAndNotRefused(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		back := f.newCaller()
		f.Limits.MaxMemory = 16 << 20
		f.Handler = func(ctx context.Context, _ *hsha.Conn, request, _ []byte) ([]byte, error) {
			back.Forward(ctx, request)
			return nil, nil
		}
		f.answerErrors()
		f.start()
		c, line := f.dial(), strings.Repeat("x", 50_000)
		c.sendInBackground(line+"\n", 400, nil)
		peer := back.accept()
		f.awaitState("paused", 1)
		for range 400 {
			peer.expect(line)
			peer.send("OK\n")
			c.expect("OK")
		}
	})
}

func TestCallOnAReactorFailsInsteadOfHanging(t *testing.T) {
	f := newFixture(t, model{inline: true})
	back := f.newCaller()
	f.Handler = func(ctx context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
		return back.Call(ctx, request, reply)
	}
	f.answerErrors()
	f.start()
	c := f.dial()
	c.send("a\n")
	if line := c.line(); !strings.Contains(line, hsha.ErrNotSent.Error()) {
		t.Errorf("got %q", line)
	}
}

// numberedLines start with their tag and a space.
type numberedLines struct{}

func (numberedLines) Encode(dst, request []byte, tag codec.Tag) ([]byte, error) {
	return fmt.Appendf(dst, "%d %s\n", tag, request), nil
}

func (numberedLines) Decode(in *codec.Input) (codec.Frame, error) {
	line, _, whole := bytes.Cut(in.Data, []byte("\n"))
	if !whole {
		return codec.Frame{}, nil
	}
	digits, _, _ := bytes.Cut(line, []byte(" "))
	tag, err := strconv.Atoi(string(digits))
	return codec.Frame{Start: len(digits) + 1, End: len(line), Size: len(line) + 1, Tag: codec.Tag(tag)}, err
}

func TestTaggedAnswersComeInAnyOrder(t *testing.T) {
	onEveryModel(t, withCaller(func(t *testing.T, c *caller) {
		c.Codec, c.Tagged = numberedLines{}, true
		ctx, cancel := context.WithCancel(t.Context())
		slow, cancelled := c.ask("slow"), c.start(ctx, "cancelled")
		peer := c.accept()
		slowLine, cancelledLine := peer.line(), peer.line()
		cancel()
		_ = cancelled.expectFailure(context.Canceled, maybeSent)
		random := rand.New(rand.NewPCG(1, 2))
		for round := range 20 {
			var calls []*pending
			var lines []string
			for i := range 20 {
				calls = append(calls, c.ask(fmt.Sprint(round, "/", i)))
			}
			for range calls {
				lines = append(lines, peer.line())
			}
			if round == 10 {
				lines = append(lines, cancelledLine)
			}
			random.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
			peer.send(strings.Join(lines, "\n") + "\n")
			for _, p := range calls {
				p.expect(p.request)
			}
		}
		if queued := c.Stats().Queued; queued != 1 {
			t.Errorf("%d calls count as unanswered, want 1", queued)
		}
		peer.send(slowLine + "\n")
		slow.expect("slow")

		last := c.ask("last")
		peer.line()
		peer.send("999 stray\n")
		_ = last.expectFailure(hsha.ErrUnasked, maybeSent)
	}))
}

func TestTheGreetingComesFirstOnEveryConnection(t *testing.T) {
	onEveryModel(t, withCaller(func(t *testing.T, c *caller) {
		errDenied := errors.New("denied")
		c.Greeting = func(_ context.Context, call func([]byte) ([]byte, error)) error {
			answer, err := call([]byte("login"))
			if err == nil && string(answer) != "welcome" {
				return errDenied
			}
			return err
		}
		for _, verdict := range []string{"welcome", "no", "", "welcome"} {
			p := c.call(t.Context(), "secret")
			peer := c.accept()
			peer.expect("login")
			switch verdict {
			case "welcome":
				peer.ask(verdict, "secret")
				peer.send("answer\n")
				p.expect("answer")
			case "no":
				peer.send("no\n")
				_ = p.expectFailure(errDenied, neverSent)
				if rest, _ := io.ReadAll(peer.reader); len(rest) > 0 {
					t.Errorf("%q was sent after the refusal", rest)
				}
			default:
				peer.close()
				_ = p.expectFailure(nil, neverSent)
			}
			peer.close()
			eventually(t, "the client has noticed", func() bool { return c.Stats().Conns == 0 })
		}
	}))
}

func TestConnectingHasATimeLimit(t *testing.T) {
	for name, stall := range map[string]func(*caller){
		"handshake": func(c *caller) { _, c.TLS = tlsConfigs(c.t) },
		"greeting": func(c *caller) {
			c.Greeting = func(_ context.Context, call func([]byte) ([]byte, error)) error {
				_, err := call([]byte("login"))
				return err
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			withCaller(func(_ *testing.T, c *caller) {
				c.Limits.ReadTimeout, c.Limits.RequestTimeout = 50*time.Millisecond, hsha.Off
				stall(c)
				_ = c.ask("a").expectFailure(nil, neverSent)
				_, _ = io.ReadAll(c.accept()) // ends once the client has closed
			})(t, newFixture(t, model{}))
		})
	}
}

func TestAClientChecksItsBackEndsCertificate(t *testing.T) {
	for name, spoil := range map[string]func(*tls.Config){
		"authority": func(config *tls.Config) { config.RootCAs = nil },
		"name":      func(config *tls.Config) { config.ServerName = "other.test" },
	} {
		t.Run(name, func(t *testing.T) {
			withCaller(func(t *testing.T, c *caller) {
				spoil(c.TLS)
				err := c.ask("secret").expectFailure(nil, neverSent)
				if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
					t.Errorf("got %v", err)
				}
			})(t, newFixture(t, model{tls: true}))
		})
	}
}

// resolveWith answers the process's look-ups from within it, with the address that comes from the channel.
func resolveWith(t *testing.T, addresses <-chan [4]byte) {
	usual := net.DefaultResolver
	t.Cleanup(func() { net.DefaultResolver = usual })
	serve := func(conn net.Conn) {
		defer func() { _ = conn.Close() }()
		var message dnsmessage.Message
		query := make([]byte, 1500)
		if n, err := conn.Read(query); err != nil || message.Unpack(query[2:n]) != nil {
			return
		}
		if question := message.Questions[0]; question.Type == dnsmessage.TypeA {
			message.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
				Body:   &dnsmessage.AResource{A: <-addresses},
			}}
		}
		message.Response, message.Authoritative = true, true
		answer, _ := message.Pack()
		_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...))
	}
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		go serve(ours)
		return theirs, nil
	}}
}

func TestANameIsLookedUpOffTheReactorAndAgainOnReconnecting(t *testing.T) {
	needsSecondLoopback(t)
	addresses := make(chan [4]byte)
	resolveWith(t, addresses)
	withCaller(func(t *testing.T, c *caller) {
		_, port, _ := net.SplitHostPort(c.address)
		c.Address = "backend.test.:" + port
		for _, last := range []byte{1, 2} {
			p := c.call(t.Context(), "where")
			c.f.probe()
			addresses <- [4]byte{127, 0, 0, last}
			peer := c.accept()
			peer.expect("where")
			peer.send(peer.LocalAddr().String() + "\n")
			p.expect(fmt.Sprintf("127.0.0.%d:%s", last, port))
			peer.close()
			eventually(t, "the client has noticed", func() bool { return c.Stats().Conns == 0 })
			if last == 1 {
				c.address = "127.0.0.2:" + port
				c.listen()
			}
		}
	})(t, newFixture(t, model{}))
}

func TestAClientsShutdownWaitsForAnswersAndClosesInGoodOrder(t *testing.T) {
	onEveryModel(t, withCaller(func(t *testing.T, c *caller) {
		peer := c.expectRecovery()
		ctx, cancel := context.WithCancel(t.Context())
		owed, cancelled := c.ask("owed"), c.start(ctx, "cancelled")
		peer.expect("owed", "cancelled")
		cancel()
		_ = cancelled.expectFailure(context.Canceled, maybeSent)
		stopped := make(chan error, 1)
		go func() { stopped <- c.Shutdown(t.Context()) }()
		eventually(t, "it takes no more calls", func() bool { return errors.Is(c.Connect(t.Context()), net.ErrClosed) })
		_ = c.ask("late").expectFailure(net.ErrClosed, neverSent)
		peer.send("answer\n")
		owed.expect("answer")
		check(t, receive(t, stopped)) // nobody waits for the other answer
		peer.expectEnd()
		c.f.probe()
	}))
}

func TestAClientsShutdownSaysWhatItDropped(t *testing.T) {
	onEveryModel(t, withCaller(func(t *testing.T, c *caller) {
		a, b := c.ask("a"), c.call(t.Context(), "b")
		peer := c.accept()
		_, _ = peer.line(), peer.line()
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		if err := c.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "2 calls") {
			t.Errorf("got %v", err)
		}
		_, _ = a.expectFailure(net.ErrClosed, maybeSent), b.expectFailure(net.ErrClosed, maybeSent)
	}))
}

func TestAServersStopLetsItsHandlersConnectAndCall(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		back := f.newCaller()
		back.echo()
		f.Handler = func(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
			_, _ = f.handle(ctx, c, request, nil)
			return back.Call(ctx, request, reply)
		}
		f.start()
		c := f.dial()
		c.send("wait\n")
		f.awaitWaiting(1)
		stopped := f.stopInBackground()
		f.awaitState("draining", 1)
		f.openGate()
		c.expect("wait")
		c.close()
		check(t, receive(t, stopped))
		_ = back.ask("late").expectFailure(hsha.ErrServerClosed, neverSent)
	})
}

func TestAHostsStopDoesNotHideACallThatItDrops(t *testing.T) {
	onEveryModel(t, withCaller(func(t *testing.T, c *caller) {
		peer := c.expectRecovery()
		p := c.ask("owed")
		peer.expect("owed")
		stopped := c.f.stopInBackground()
		eventually(t, "the stop has begun", func() bool { return c.f.Stats().Listeners == 0 })
		_, _ = io.WriteString(peer, "answer\n")
		if failure, err := receive(t, p.ended), receive(t, stopped); failure != nil && err == nil {
			t.Errorf("Shutdown succeeded, though the call gave %v", failure)
		}
	}))
}

func TestAClientWithBadSettingsNamesThem(t *testing.T) {
	for want, client := range map[string]*hsha.Client{
		"missing address": {},
		"missing port":    {Address: "127.0.0.1"},
		"MaxFrame":        {Address: "127.0.0.1", Limits: hsha.Limits{MaxFrame: -5}},
	} {
		_, err := client.Call(t.Context(), []byte("a"), nil)
		if !errors.Is(err, hsha.ErrNotSent) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		check(t, client.Close())
	}
}

// slowLines takes its time over the request "slow".
type slowLines struct {
	codec.Codec
	wait func()
}

func (s slowLines) Encode(dst, request []byte, tag codec.Tag) ([]byte, error) {
	if string(request) == "slow" {
		s.wait()
	}
	return s.Codec.Encode(dst, request, tag)
}

// An Encode that blocks stops the whole client, as a paused process would.
func TestAClientsOwnPauseIsNotItsBackEndsFault(t *testing.T) {
	withCaller(func(_ *testing.T, c *caller) {
		c.Limits.RequestTimeout = time.Second
		c.Codec = slowLines{codec.Lines(), func() { time.Sleep(c.Limits.RequestTimeout + 100*time.Millisecond) }}
		a := c.ask("a")
		peer := c.accept()
		peer.expect("a")
		b := c.ask("slow")
		peer.expect("slow")
		time.Sleep(30 * time.Millisecond) // for the client to look at the time
		peer.send("A\nB\n")
		a.expect("A")
		b.expect("B")
	})(t, newFixture(t, model{}))
}

func TestAPanicInAHookOrCallbackCostsNoOtherCall(t *testing.T) {
	onEveryModel(t, withCaller(func(t *testing.T, c *caller) {
		var greetings atomic.Int64
		c.Greeting = func(context.Context, func([]byte) ([]byte, error)) error {
			if greetings.Add(1) == 1 {
				<-c.f.gate
				panic("asked to panic")
			}
			return nil
		}
		c.OnClose = func(error) { panic("asked to panic") }
		c.Go(t.Context(), []byte("unsent"), func([]byte, error) { panic("asked to panic") })
		c.accept()
		c.f.openGate()
		eventually(t, "the first attempt is over", func() bool { return c.Stats().Panics == 2 })
		peer := c.expectRecovery()
		c.Go(t.Context(), []byte("a"), func([]byte, error) { panic("asked to panic") })
		b, d := c.ask("b"), c.ask("d")
		peer.expect("a", "b", "d")
		peer.send("A\nB\n")
		b.expect("B")
		peer.close()
		_ = d.expectFailure(nil, maybeSent)
		eventually(t, "the panics are counted and logged", func() bool {
			return c.Stats().Panics == 4 && c.f.log.count("asked to panic") > 0
		})
	}))
}

func TestACallOutlivesTheHandlerThatMadeIt(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		back := f.newCaller()
		f.Handler = func(ctx context.Context, _ *hsha.Conn, request, _ []byte) ([]byte, error) {
			back.Go(ctx, request, hsha.Defer(ctx).Done)
			return nil, nil
		}
		f.start()
		c := f.dial()
		c.send("a\n")
		peer := back.accept()
		peer.expect("a")
		time.Sleep(30 * time.Millisecond) // for the client to look at the call's context
		peer.send("A\n")
		c.expect("A")
	})
}

func TestAHostsClientOutlastsTheRequestsOfEveryReactor(t *testing.T) {
	for last := range 2 {
		f := newFixture(t, model{reactors: 2})
		back := f.newCaller()
		back.echo()
		f.Handler = func(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
			_, _ = f.handle(ctx, c, request, nil)
			return back.Call(context.Background(), request, reply) // always on the same reactor
		}
		f.start()
		peers := []*client{f.dial(), f.dial()}
		early, late := peers[1-last], peers[last]
		early.ask("a", "a")
		late.send("wait\n")
		f.awaitWaiting(1)
		stopped := f.stopInBackground()
		early.expectEnd()
		early.close()
		eventually(t, "one reactor has no peer left", func() bool { return f.Stats().Conns <= 2 })
		f.openGate()
		late.expect("wait")
		late.close()
		check(t, receive(t, stopped))
	}
}

func TestAGreetingThatEndsItsGoroutineFailsOnlyThatConnection(t *testing.T) {
	withCaller(func(t *testing.T, c *caller) {
		var greeted atomic.Bool
		c.Greeting = func(context.Context, func([]byte) ([]byte, error)) error {
			if !greeted.Swap(true) {
				runtime.Goexit()
			}
			return nil
		}
		_ = c.call(t.Context(), "first").expectFailure(nil, neverSent)
		c.accept().close()
		p := c.call(t.Context(), "second")
		peer := c.accept()
		peer.expect("second")
		peer.send("answer\n")
		p.expect("answer")
	})(t, newFixture(t, model{}))
}
