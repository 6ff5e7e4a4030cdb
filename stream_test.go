package hsha_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/hshatest"
)

func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

func digest(r io.Reader) (string, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, r)
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

func TestStreamedRepliesHoldNoWorkerAndLittleMemory(t *testing.T) {
	const size = 8 << 20
	want, _ := digest(noise(size))
	onEveryPool(t, func(t *testing.T, f *fixture) {
		results := make(chan error, 3)
		f.Workers = 1
		f.Handler = func(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
			if string(request) != "stream" {
				return f.handle(ctx, c, request, reply)
			}
			r := hsha.Defer(ctx)
			_, err := io.Copy(r, noise(size))
			r.Done([]byte("end"), err)
			results <- err
			return nil, nil
		}
		f.start()
		watchBuffered(f, 4<<20)
		c, leaving := f.dial(), f.dial()
		for _, each := range []*client{c, leaving} {
			each.send("before\nstream\nafter\n")
			each.expect("before")
		}
		f.probe()
		leaving.reset()
		if receive(t, results) == nil {
			t.Error("a stream to a peer that left did not fail")
		}
		if got, err := digest(io.LimitReader(c.reader, size)); got != want {
			t.Errorf("the stream differs; error %v", err)
		}
		c.expect("end", "after")
	})
}

func TestAnInlineHandlerCannotBlockTheReactorByStreaming(t *testing.T) {
	f := newFixture(t, model{inline: true})
	f.Handler = func(ctx context.Context, _ *hsha.Conn, _, _ []byte) ([]byte, error) {
		r := hsha.Defer(ctx)
		_, refusal := r.Write([]byte("never"))
		go func() {
			_, err := io.WriteString(r, "streamed: ")
			r.Done(fmt.Append(nil, "refused inline: ", refusal != nil), err)
		}()
		return nil, nil
	}
	f.start()
	f.dial().ask("go", "streamed: refused inline: true")
}

// continuedLines makes a line that ends with a backslash go on in the next, as a streamed body.
type continuedLines struct{ codec.Codec }

func (l continuedLines) Decode(in *codec.Input) (codec.Frame, error) {
	frame, err := l.Codec.Decode(in)
	if bytes.HasSuffix(in.Data[:frame.End], []byte(`\`)) {
		frame.End--
		frame.Flags |= codec.More
	}
	return frame, err
}

func startUploads(f *fixture) {
	f.Workers, f.Codec = 1, continuedLines{codec.Lines()}
	f.Handler = func(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
		if string(request) != "upload" {
			return f.handle(ctx, c, request, reply)
		}
		r := hsha.Defer(ctx)
		f.waiting.Add(1)
		sum, err := digest(r)
		if errors.Is(err, codec.ErrTruncated) {
			sum, err = "truncated", nil
		}
		r.Done([]byte(sum), err)
		return nil, nil
	}
	f.start()
}

func TestStreamedBodiesHoldNoWorkerAndOutlastAStop(t *testing.T) {
	const parts = 400
	part := strings.Repeat("x", 20000)
	want, _ := digest(strings.NewReader(strings.Repeat(part, parts) + "end"))
	onEveryPool(t, func(t *testing.T, f *fixture) {
		startUploads(f)
		watchBuffered(f, 4<<20)
		c, cut := f.dial(), f.dial()
		c.ask("unread\\\n"+strings.Repeat(part+"\\\n", 100)+"end", "unread")
		c.send("upload\\\n")
		cut.send("upload\\\nsome\\\n")
		f.awaitWaiting(2)
		f.probe()
		cut.closeWrite()
		cut.expect("truncated")
		stopped := f.stopInBackground()
		f.awaitState("draining", 1)
		for range parts {
			c.send(part + "\\\n")
		}
		c.ask("end", want)
		c.expectEnd()
		check(t, receive(t, stopped))
	})
}

func TestManyStreamsToOnePeerKeepWithinTheBudget(t *testing.T) {
	inParallel(t)
	onEveryPool(t, func(_ *testing.T, f *fixture) {
		const streams = 300
		chunk := bytes.Repeat([]byte("x"), 64<<10)
		f.Handler = func(ctx context.Context, _ *hsha.Conn, _, _ []byte) ([]byte, error) {
			r := hsha.Defer(ctx)
			f.waiting.Add(1)
			go func() {
				<-f.gate
				_, err := r.Write(chunk)
				r.Done([]byte{}, err)
			}()
			return nil, nil
		}
		startWithSmallBudget(f)
		c := f.dial()
		c.send(strings.Repeat("stream\n", streams))
		f.awaitWaiting(streams)
		f.openGate()
		for range streams {
			c.expect(string(chunk))
		}
	})
}

func TestABodyOutlastsItsHandlersErrClose(t *testing.T) {
	want, _ := digest(strings.NewReader("onetwo"))
	server := &hsha.Server{Codec: continuedLines{codec.Lines()}}
	server.Handler = func(ctx context.Context, _ *hsha.Conn, _, _ []byte) ([]byte, error) {
		r := hsha.Defer(ctx)
		go func() {
			sum, err := digest(r)
			r.Done([]byte(sum), err)
		}()
		return nil, hsha.ErrClose
	}
	hshatest.Run(t, server, func(t *testing.T, h *hshatest.Harness) {
		c := h.Dial()
		c.Send("upload\\\none\\\n")
		c.Send("two\nnever\n")
		if expectReceived(t, c, want+"\n"); !c.Closed() {
			t.Error("still open")
		}
	})
}

func TestAnUnreadBodyIsTimedAndDelaysNoStop(t *testing.T) {
	f := newFixture(t, model{})
	f.Codec = continuedLines{codec.Lines()}
	f.recordCauses()
	hshatest.Run(t, f.Server, func(t *testing.T, h *hshatest.Harness) {
		c := h.Dial()
		c.Send("unread\\\n")
		expectCloseAfter(f, h, c, 30*time.Second, hsha.ErrReadTimeout)
		h.Dial().Send("unread\\\n")
		start := time.Now()
		if check(t, f.stop()); time.Since(start) > time.Second {
			t.Errorf("the stop took %v", time.Since(start))
		}
	})
}

func TestStalledBodiesBehindLargeHeadsKeepWithinTheBudget(t *testing.T) {
	inParallel(t)
	f := newFixture(t, model{})
	f.Codec = continuedLines{codec.Lines()}
	f.Handler = func(ctx context.Context, _ *hsha.Conn, _, _ []byte) ([]byte, error) {
		r := hsha.Defer(ctx)
		_, err := io.Copy(io.Discard, r)
		r.Done([]byte("done"), err)
		return nil, nil
	}
	startWithSmallBudget(f)
	for range 40 {
		f.dial().sendInBackground(strings.Repeat("h", 200000)+"\\\n", 1, nil)
	}
	f.expectCause(hsha.ErrMemoryLimit)
	f.dial().ask("probe", "done")
}

func TestAStreamThatFailsEndsWithAReset(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		f.Handler = func(ctx context.Context, _ *hsha.Conn, request, _ []byte) ([]byte, error) {
			if string(request) == "rows" {
				return nil, errors.Join(hsha.Defer(ctx).Send([]byte("row")), errAsked)
			}
			_, err := hsha.Defer(ctx).Write([]byte("half"))
			return nil, errors.Join(err, errAsked)
		}
		f.start()
		for request, want := range map[string]string{"bytes\n": "half", "rows\n": "row\n"} {
			c := f.dial()
			c.send(request)
			if got, err := io.ReadAll(c.reader); string(got) != want || !errors.Is(err, syscall.ECONNRESET) {
				t.Errorf("got %q and error %v, want %q and a reset", got, err, want)
			}
		}
	})
}
