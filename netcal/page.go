package netcal

import (
	"context"
	"sync"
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
	r := newRound(c, replies)
	frame := make([]byte, 0, 64)
	c.sending.Lock()
	for i, request := range requests {
		if replies[i].Desc != "" {
			r.settle()
			continue
		}
		// With the caller's context, the link would give back a request's room before the server has let go of it.
		c.link.Go(context.Background(), request.AppendFrame(frame), r.takers[i])
	}
	c.sending.Unlock()
	select {
	case err := <-r.ended:
		r.client, r.replies = nil, nil
		idleRounds.Put(r)
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A round collects the replies to requests that were sent together.
type round struct {
	client  *Client
	replies []Reply
	takers  []func(answer []byte, err error) // one for each reply, kept from round to round
	owed    atomic.Int64
	replied atomic.Bool
	failure atomic.Pointer[error] // the first
	ended   chan error
}

var idleRounds = sync.Pool{New: func() any { return &round{ended: make(chan error, 1)} }}

func newRound(c *Client, replies []Reply) *round {
	r := idleRounds.Get().(*round)
	r.client, r.replies = c, replies
	r.owed.Store(int64(len(replies)))
	r.replied.Store(false)
	for i := len(r.takers); i < len(replies); i++ {
		r.takers = append(r.takers, func(answer []byte, err error) { r.take(i, answer, err) })
	}
	return r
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
	if r.owed.Add(-1) > 0 {
		return
	}
	r.client.room.Release(int64(len(r.replies)))
	var err error
	if failure := r.failure.Swap(nil); failure != nil {
		err = *failure
	}
	r.ended <- err
}
