package hsha_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
)

type deferredRequest struct {
	*hsha.Reply
	text string
}

// deferLater defers the requests that start with "later".
func deferLater(f *fixture) <-chan deferredRequest {
	deferred := make(chan deferredRequest, 10000)
	f.Handler = func(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
		if text, ok := strings.CutPrefix(string(request), "later "); ok {
			deferred <- deferredRequest{hsha.Defer(ctx), text}
			request = []byte(text)
		}
		return f.handle(ctx, c, request, reply)
	}
	return deferred
}

func TestDeferredRepliesKeepTheirPlacesAndFreeTheWorker(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.Workers = 1
		deferred := deferLater(f)
		f.start()
		lines, _ := numbered(1000)
		c := f.dial()
		c.send("later " + strings.Join(lines, "\nbetween\nlater ") + "\nbetween\n")
		var all []deferredRequest
		for range lines {
			all = append(all, receive(t, deferred))
		}
		f.probe()
		for _, r := range slices.Backward(all) {
			r.Done([]byte(r.text), nil)
			r.Done([]byte("again"), nil)
		}
		for _, line := range lines {
			c.expect(line, "between")
		}
	})
}

func TestADeferredReplyCanFailOrClose(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		deferred := deferLater(f)
		f.OnError = func(_ *hsha.Conn, err error, request, reply []byte) ([]byte, bool) {
			return fmt.Appendf(reply, "%s: %v", request, err), true
		}
		f.start()
		c := f.dial()
		c.ask("later panic", "later panic: panic: asked to panic")
		receive(t, deferred)
		c.send("later a\nlater b\nlater c\nunsent\n")
		a, b, last := receive(t, deferred), receive(t, deferred), receive(t, deferred)
		last.Done([]byte("unsent"), nil)
		b.Done([]byte("bye"), hsha.ErrClose)
		a.Done(nil, errAsked)
		c.expect("later a: asked to fail", "bye")
		c.expectEnd()
	})
}

func TestDeferredRequestsCountAgainstTheLimitAndTheDrain(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.Limits.MaxPending = 32 << 10
		deferred := deferLater(f)
		f.start()
		c := f.dial()
		c.sendInBackground("later "+strings.Repeat("x", 1000)+"\n", 5000, nil)
		f.awaitState("paused", 1)
		stopped := f.stopInBackground()
		f.awaitState("draining", 1)
		if len(deferred) > 500 || len(stopped) > 0 {
			t.Fatalf("%d requests were deferred, and %d stops ended", len(deferred), len(stopped))
		}
		answered := 0
		for draining := true; draining; {
			select {
			case r := <-deferred:
				r.Done([]byte("ok"), nil)
				c.expect("ok")
				answered++
			case err := <-stopped:
				check(t, err)
				draining = false
			}
		}
		if int64(answered) != f.handled.Load() {
			t.Errorf("%d of %d requests were answered", answered, f.handled.Load())
		}
	})
}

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
