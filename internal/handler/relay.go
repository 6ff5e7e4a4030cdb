package handler

import (
	"context"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

// SendBuffer pushes framed bytes, and takes their buffer. It closes a peer that is limit behind.
func (c *Conn) SendBuffer(framed *buffer.Buffer, limit int) error {
	budget := c.endpoint.Load().Host.Budget
	framed.Holders.Store(1)
	budget.AddReplies(framed.Cap())
	defer handoff.Unshare(framed, budget)
	err := c.admit(framed, limit)
	if err == nil {
		c.postPush(framed)
	}
	return err
}

// partner is the state of a joined connection.
type partner struct {
	conn  *Conn
	ended bool // its input has, in good order
}

// Pair makes other the receiver of what c gets once it is served by [Relay].
func (c *Conn) Pair(other *Conn) {
	*State[partner](c) = partner{conn: other}
}

// Unpair is for a connection that has closed before it could be served by [Relay].
func (c *Conn) Unpair() { State[partner](c).conn.Abort(fault.ErrPartnerFailed) }

// Relay returns the protocol of a joined connection, with the limits of its last one.
func Relay(last handoff.Config) Protocol {
	p := Protocol{Config: last, Handler: relay}
	p.Codec, p.MaxFrame, p.Parallel, p.Hooks = codec.Raw(), handoff.MaxRead, 1, handoff.DrainHook|handoff.CloseHook
	p.Inline, p.Duplex, p.HalfOpen, p.OneWay, p.Unordered, p.Farewell = true, true, true, false, false, false
	p.MaxQueueWait, p.RequestTimeout = mono.Never, mono.Never
	p.OnDrain = func(_ context.Context, c *Conn) {
		State[partner](c).ended = true
		State[partner](c).conn.CloseWrite()
	}
	p.OnClose = func(c *Conn, cause error) {
		self := State[partner](c)
		if cause != nil || !self.ended { // a stream that was cut must not look whole
			self.conn.Abort(fault.ErrPartnerFailed)
		}
	}
	return p
}

func relay(ctx context.Context, c *Conn, _, _ []byte) ([]byte, error) {
	to := State[partner](c).conn
	if err := to.SendBuffer(ctx.(*requestContext).from().runner.job.TakePayload(), memory.Unlimited); err != nil {
		c.Abort(fault.ErrPartnerFailed)
	} else if to.backlog.Bytes() >= to.lagLimit() {
		c.Interrupt(handoff.Event{Kind: handoff.DelayAsked, Interval: mono.Never})
		go func() {
			to.awaitRoom()
			c.Post(handoff.Event{Kind: handoff.DelayEnded})
		}()
	}
	return nil, nil
}

// awaitRoom leaves it to the write timeout to judge a receiver.
func (c *Conn) awaitRoom() {
	for {
		changed := c.backlog.Changed(c.lagLimit())
		if c.backlog.Flow() == handoff.Ended || c.backlog.Bytes() < c.lagLimit() {
			return
		}
		<-changed
	}
}
