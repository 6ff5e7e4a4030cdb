package netcal

import (
	"context"
	"sync/atomic"
)

// askPage sends each request that has no reply yet, and waits until each has one or has failed.
// If ctx ends first, late replies are still written.
func (c *Client) askPage(ctx context.Context, requests []Request, replies []Reply) error {
	if err := c.link.Connect(valueless{ctx}); err != nil { // Go would not wait out a back-off
		return err
	}
	if err := c.room.Acquire(ctx, int64(len(requests))); err != nil {
		return err
	}
	r := &round{client: c, replies: replies, ended: make(chan struct{})}
	r.owed.Store(int64(len(requests)))
	frame := make([]byte, 0, 64)
	for i, request := range requests {
		if replies[i].Desc != "" {
			r.settle()
			continue
		}
		// With the caller's context, the link would give back a request's room before the server has let go of it.
		c.link.Go(context.Background(), request.AppendFrame(frame), func(answer []byte, err error) {
			r.take(i, answer, err)
		})
	}
	select {
	case <-r.ended:
		if failure := r.failure.Load(); failure != nil {
			return *failure
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A round collects the replies to requests that were sent together.
type round struct {
	client  *Client
	replies []Reply
	owed    atomic.Int64
	replied atomic.Bool
	failure atomic.Pointer[error] // the first
	ended   chan struct{}
}

func (r *round) take(i int, answer []byte, err error) {
	if err == nil {
		if !r.replied.Load() {
			r.replied.Store(true)
			r.client.progress.Add(1)
		}
		r.replies[i], _, err = DecodeReply(answer)
	}
	if err != nil {
		r.failure.CompareAndSwap(nil, new(err))
	}
	r.settle()
}

func (r *round) settle() {
	if r.owed.Add(-1) == 0 {
		r.client.room.Release(int64(len(r.replies)))
		close(r.ended)
	}
}
