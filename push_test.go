package hsha_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hsha-go/hsha"
)

func row(n int) string { return fmt.Sprintf("%0200d", n) }

func sendRows(count int, send func([]byte) error) error {
	for n := range count {
		if err := send([]byte(row(n))); err != nil {
			return err
		}
	}
	return nil
}

func (c *client) expectRows(count int) {
	c.t.Helper()
	for n := range count {
		c.expect(row(n))
	}
}

// startForPushes returns a function that connects a client on a real link's buffers, with its handle.
func startForPushes(f *fixture) func() (*client, *hsha.Conn) {
	opened := make(chan *hsha.Conn, 1)
	f.OnOpen = func(_ context.Context, c *hsha.Conn) error { opened <- c; return nil }
	f.Limits.MaxPending = 64 << 10
	f.recordCauses()
	f.start()
	return func() (*client, *hsha.Conn) { return f.dialLink(), receive(f.t, opened) }
}

func inBackground(work func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- work() }()
	return result
}

// awaitLag waits for a backlog that holds a sender back, which goes on only below a quarter of MaxPending.
func awaitLag(t *testing.T, conns ...*hsha.Conn) {
	t.Helper()
	eventually(t, "a peer lags", func() bool {
		return slices.ContainsFunc(conns, func(c *hsha.Conn) bool { return c.Backlog() >= 16<<10 })
	})
}

func TestAPublisherThatWaitsDeliversEverything(t *testing.T) {
	const rows = 20_000
	for name, publish := range map[string]func(context.Context, *hsha.Conn, []byte) error{
		"SendContext": func(ctx context.Context, c *hsha.Conn, message []byte) error { return c.SendContext(ctx, message) },
		"BroadcastContext": func(ctx context.Context, c *hsha.Conn, message []byte) error {
			return hsha.BroadcastContext(ctx, message, slices.Values([]*hsha.Conn{c}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEveryModel(t, func(t *testing.T, f *fixture) {
				subscriber, conn := startForPushes(f)()
				watchBuffered(f, 512<<10)
				published := inBackground(func() error {
					return sendRows(rows, func(message []byte) error { return publish(t.Context(), conn, message) })
				})
				awaitLag(t, conn)
				subscriber.expectRows(rows)
				check(t, receive(t, published))
			})
		})
	}
}

func TestSendContextEndsWithItsContextOrItsConnection(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		subscriber, conn := startForPushes(f)()
		ctx, cancel := context.WithCancel(t.Context())
		flood := func(ctx context.Context) <-chan error {
			return inBackground(func() error {
				return sendRows(1<<20, func(message []byte) error { return conn.SendContext(ctx, message) })
			})
		}
		cancelled, closed := flood(ctx), flood(t.Context())
		awaitLag(t, conn)
		cancel()
		if err := receive(t, cancelled); !errors.Is(err, context.Canceled) {
			t.Errorf("after its context, it returned %v", err)
		}
		subscriber.reset()
		if err := receive(t, closed); !errors.Is(err, net.ErrClosed) {
			t.Errorf("after its connection, it returned %v", err)
		}
	})
}

func TestTrySendDropsAndKeepsTheConnection(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		subscriber, conn := startForPushes(f)()
		sent := 0
		for dropped := 0; dropped < 1000; {
			if err := conn.TrySend([]byte(row(sent))); errors.Is(err, hsha.ErrSlowReceiver) {
				dropped++
			} else {
				check(t, err)
				sent++
			}
		}
		subscriber.expectRows(sent)
		subscriber.ask("still open", "still open")
	})
}

func TestAHandlerSendsItselfRows(t *testing.T) {
	const rows = 10_000
	for name, sender := range map[string]func(context.Context, *hsha.Conn) (func([]byte) error, func()){
		"Reply.Send": func(ctx context.Context, _ *hsha.Conn) (func([]byte) error, func()) {
			reply := hsha.Defer(ctx)
			return reply.Send, func() { reply.Done(nil, nil) }
		},
		"SendContext": func(ctx context.Context, c *hsha.Conn) (func([]byte) error, func()) {
			return func(message []byte) error { return c.SendContext(ctx, message) }, func() {}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEveryPool(t, func(_ *testing.T, f *fixture) {
				f.Workers, f.Handler = 1, func(ctx context.Context, c *hsha.Conn, request, _ []byte) ([]byte, error) {
					if string(request) != "rows" {
						return request, nil
					}
					send, done := sender(ctx, c)
					defer done()
					return nil, sendRows(rows, send)
				}
				f.Limits.MaxPending = 64 << 10
				if f.start(); name == "Reply.Send" {
					watchBuffered(f, 1<<20)
				}
				c := f.dialLink()
				c.send("before\nrows\nafter\n")
				c.expect("before")
				f.probe()
				c.expectRows(rows)
				c.expect("after")
			})
		})
	}
}

// Each handler's pushes wait behind the other's reply, which waits for its pushes.
func TestTwoHandlersThatSendToEachOtherBothEnd(t *testing.T) {
	const rows = 10_000
	for name, budget := range map[string]int{"with room": 0, "past the budget": 4 << 20} {
		t.Run(name, func(t *testing.T) {
			onEveryPool(t, func(t *testing.T, f *fixture) {
				var bothRun sync.WaitGroup
				bothRun.Add(3) // and know of each other
				f.Limits.MaxMemory, f.Limits.RequestTimeout = budget, hsha.Off
				f.Handler = func(ctx context.Context, c *hsha.Conn, _, reply []byte) ([]byte, error) {
					bothRun.Done()
					bothRun.Wait()
					other := *hsha.State[*hsha.Conn](c)
					err := sendRows(rows, func(message []byte) error { return other.SendContext(ctx, message) })
					return fmt.Append(reply, err), nil
				}
				connect := startForPushes(f)
				a, connA := connect()
				b, connB := connect()
				*hsha.State[*hsha.Conn](connA), *hsha.State[*hsha.Conn](connB) = connB, connA
				bothRun.Done()
				var both sync.WaitGroup
				for _, c := range []*client{a, b} {
					c.send("go\n")
					both.Go(func() {
						t.Run("client", func(t *testing.T) {
							c.t = t
							// With no room, one handler may be told that it cannot wait.
							if outcome := c.line(); budget == 0 && outcome == "<nil>" {
								c.expectRows(rows)
							} else if budget == 0 || outcome != "<nil>" && !strings.Contains(outcome, "wait behind") {
								t.Errorf("the handler got %s", outcome)
							} else {
								go func() { _, _ = io.Copy(io.Discard, c.reader) }() // the other may be waiting for that
							}
						})
					})
				}
				both.Wait()
			})
		})
	}
}

func TestABroadcastWaitsForTheSlowAndLeavesTheStalledBehind(t *testing.T) {
	inParallel(t)
	const rows = 5000
	onEveryModel(t, func(t *testing.T, f *fixture) {
		var mu sync.Mutex
		var members []*hsha.Conn
		f.Handler = func(_ context.Context, c *hsha.Conn, request, _ []byte) ([]byte, error) {
			mu.Lock()
			defer mu.Unlock()
			return nil, c.Broadcast(request, slices.Values(members))
		}
		connect := startForPushes(f)
		source, _ := connect()
		slow, slowConn := connect()
		_, stalledConn := connect()
		mu.Lock()
		members = []*hsha.Conn{slowConn, stalledConn}
		mu.Unlock()
		watchBuffered(f, 2<<20)
		var text strings.Builder
		_ = sendRows(rows, func(message []byte) error { _, err := fmt.Fprintf(&text, "%s\n", message); return err })
		source.sendInBackground(text.String(), 1, nil)
		awaitLag(t, slowConn, stalledConn) // whichever is first holds the source back
		slow.expectRows(rows)
		f.expectCause(hsha.ErrSlowReceiver)
		f.awaitConns(2)
	})
}
