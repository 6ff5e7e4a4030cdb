package netcal

import (
	"context"
	"fmt"
	"net"
)

var errClientClosed = fmt.Errorf("netcal client: %w", net.ErrClosed)

// A Client calculates on a NetCal server. Any number of goroutines may use it at once: their requests are pipelined
// on one connection and share its writes.
//
// When the connection is lost, the client dials again and resends what was unanswered, within [Dialer.Attempts].
// Calls that fail leave it usable.
type Client struct {
	dialer  Dialer
	address string
	calls   callQueue
	added   chan struct{} // tells the writer that there may be requests to send
	stop    context.CancelFunc
	stopped chan struct{}
}

func newClient(dialer Dialer, address string, conn net.Conn) *Client {
	ctx, stop := context.WithCancel(context.Background())
	c := &Client{
		dialer:  dialer,
		address: address,
		calls:   callQueue{places: make(chan struct{}, maxCalls)},
		added:   make(chan struct{}, 1),
		stop:    stop,
		stopped: make(chan struct{}),
	}
	go func() {
		defer close(c.stopped)
		c.stayConnected(ctx, conn)
		c.calls.close(errClientClosed)
	}()
	return c
}

// Calc returns x op y. If the server refuses, as it does a division by zero or when it is [Busy], the error is an
// [*Error]. If the context ends first, the error is the context's.
func (c *Client) Calc(ctx context.Context, x int32, op byte, y int32) (int32, error) {
	call := idleCalls.Get().(*call)
	call.oneRequest[0] = Request{X: x, Op: op, Y: y}
	call.requests, call.replies = call.oneRequest[:], call.oneReply[:]
	if err := c.do(ctx, call); err != nil {
		return 0, err
	}
	reply := call.oneReply[0]
	idleCalls.Put(call)
	return reply.Result, reply.Err()
}

// Batch pipelines any number of requests and returns their replies in the same order. A refusal is a [Reply] like any
// other: an error means that some request got none. Later calls wait their turn behind the whole batch.
func (c *Client) Batch(ctx context.Context, requests []Request) ([]Reply, error) {
	if len(requests) == 0 {
		return nil, nil
	}
	replies := make([]Reply, len(requests))
	if err := c.do(ctx, &call{requests: requests, replies: replies, done: make(chan error, 1)}); err != nil {
		return nil, err
	}
	return replies, nil
}

// Close closes the connection. Waiting and later calls fail with an error that wraps [net.ErrClosed].
func (c *Client) Close() error {
	c.stop()
	<-c.stopped
	return nil
}

// do queues a call and waits for its end. After an error the queue may still hold the call.
func (c *Client) do(ctx context.Context, call *call) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case c.calls.places <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if !c.calls.add(call) {
		return errClientClosed
	}
	select {
	case c.added <- struct{}{}:
	default:
	}
	select {
	case err := <-call.done:
		return err
	case <-ctx.Done():
		c.calls.abandon(call)
		return ctx.Err()
	}
}
