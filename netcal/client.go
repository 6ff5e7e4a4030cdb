package netcal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/hsha-go/hsha"
)

const (
	// maxPending bounds what a stalled server can make a client remember after its callers have left.
	maxPending = 4 << 20
	// Batches go out in pages, which together leave room for other calls.
	pageSize, maxPages = 1024, 16

	firstPause = 25 * time.Millisecond
	maxPause   = time.Second
)

var errClientClosed = fmt.Errorf("netcal client: %w", net.ErrClosed)

// A Client calculates on a NetCal server. Any number of goroutines may use it at once: their requests are pipelined
// on one connection and share its writes.
//
// When the connection is lost, the client dials again and resends what was unanswered, within [Dialer.Attempts].
// Calls that fail leave it usable.
type Client struct {
	link     *hsha.Client
	attempts int
	room     *semaphore.Weighted // for the unanswered requests of batches
	progress atomic.Uint64       // changes when replies come
	sending  sync.Mutex          // has pages take turns, where they would fight over the link for each request
	open     context.Context
	close    context.CancelFunc
}

func newClient(dialer Dialer, address string) *Client {
	c := &Client{attempts: cmp.Or(dialer.Attempts, defaultAttempts), room: semaphore.NewWeighted(maxPages * pageSize)}
	c.open, c.close = context.WithCancel(context.Background())
	c.link = dialer.Link(address)
	c.link.Limits.MaxPending = maxPending
	return c
}

// Calc returns x op y. If the server refuses, as it does a division by zero or when it is [Busy], the error is an
// [*Error]. If the context ends first, the error is the context's.
func (c *Client) Calc(ctx context.Context, x int32, op byte, y int32) (int32, error) {
	var reply Reply
	request := Request{X: x, Op: op, Y: y}.AppendFrame(make([]byte, 0, 128))
	err := c.persist(ctx, func() error {
		answer, err := c.link.Call(valueless{ctx}, request, request[len(request):])
		if err == nil {
			c.progress.Add(1)
			reply, _, err = DecodeReply(answer)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return reply.Result, reply.Err()
}

// Batch pipelines any number of requests and returns their replies in the same order. A refusal is a [Reply] like any
// other: an error means that some request got none.
func (c *Client) Batch(ctx context.Context, requests []Request) ([]Reply, error) {
	if len(requests) == 0 {
		return nil, nil
	}
	replies := make([]Reply, len(requests))
	pages, ctx := errgroup.WithContext(ctx)
	pages.SetLimit(maxPages)
	for start := 0; start < len(requests); start += pageSize {
		end := min(start+pageSize, len(requests))
		pages.Go(func() error {
			return c.persist(ctx, func() error { return c.askPage(ctx, requests[start:end], replies[start:end]) })
		})
	}
	if err := pages.Wait(); err != nil {
		return nil, err
	}
	return replies, nil
}

// Close closes the connection. Waiting and later calls fail with an error that wraps [net.ErrClosed].
func (c *Client) Close() error {
	c.close()
	return c.link.Close()
}

// persist asks again while connections fail, which is safe since a calculation changes nothing.
func (c *Client) persist(ctx context.Context, ask func() error) error {
	for failures, seen := 0, c.progress.Load(); ; {
		err := ask()
		if now := c.progress.Load(); now != seen {
			failures, seen = 0, now
		} else {
			failures++
		}
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case c.open.Err() != nil:
			return errClientClosed
		case errors.Is(err, hsha.ErrUnasked):
			return fmt.Errorf("netcal: %w: %w", ErrProtocol, err)
		case isPermanent(err) || failures >= c.attempts:
			return fmt.Errorf("netcal: %w", err)
		case failures > 0:
			select {
			case <-time.After(min(firstPause<<min(failures-1, 10), maxPause)):
			case <-ctx.Done():
			case <-c.open.Done():
			}
		}
	}
}

// isPermanent says that another attempt would end the same way: the peer is no NetCal server, or it sent a TLS alert,
// which is how the refusal of a client certificate arrives.
func isPermanent(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return errors.Is(err, ErrProtocol) || ok && op.Op == "remote error"
}

// valueless hides a context's values: a handler's would have the link open another connection.
type valueless struct{ context.Context }

func (valueless) Value(any) any { return nil }
