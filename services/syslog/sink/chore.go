package sink

import (
	"context"
	"sync"
	"time"
)

// A chore is work that a sink does beside its commits. The zero value does none.
type chore struct {
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// repeat runs work at once, and then with the interval between runs until stop. Only the values of ctx matter.
func (c *chore) repeat(ctx context.Context, interval time.Duration, work func(context.Context)) {
	ctx, c.cancel = context.WithCancel(context.WithoutCancel(ctx))
	c.running.Go(func() {
		for ctx.Err() == nil {
			work(ctx)
			select {
			case <-time.After(interval):
			case <-ctx.Done():
			}
		}
	})
}

func (c *chore) stop() {
	if c.cancel != nil {
		c.cancel()
		c.running.Wait()
	}
}

func expiryInterval(retain, longest time.Duration) time.Duration {
	return min(max(retain/10, time.Second), longest)
}
