package handler

import (
	"context"
	"errors"
	"net"

	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
)

var errPushesHeld = errors.New("hsha: too many pushes wait behind the handler's own reply: use Reply.Send")

// pushLimit is how far behind a peer may be before a push that cannot wait closes it.
func (c *Conn) pushLimit() int {
	const whenFull = 4 << 10
	e := c.endpoint.Load()
	if e.Host.Budget.Full() {
		return min(e.MaxPending, whenFull)
	}
	return e.MaxPending
}

// lagLimit is how far behind it may be before a push that can wait does. That leaves room for those that cannot.
func (c *Conn) lagLimit() int {
	e := c.endpoint.Load()
	return max(min(e.MaxPending/2, e.Host.Budget.Share()/2), 1)
}

// Send pushes one message. A peer that is too far behind is closed, or with mayDrop only passed over.
func (c *Conn) Send(message []byte, mayDrop bool) error {
	if mayDrop && c.backlog.Flow() != handoff.Ended && c.backlog.Bytes() >= c.lagLimit() {
		return fault.ErrSlowReceiver
	}
	return c.push(message, c.pushLimit())
}

func (c *Conn) push(message []byte, limit int) error {
	framed, err := frameShared(c.endpoint.Load(), message)
	if err != nil {
		return err
	}
	if framed != nil {
		defer handoff.Unshare(framed, c.endpoint.Load().Host.Budget)
	}
	if err = c.admit(framed, limit); err == nil && framed != nil {
		c.postPush(framed)
	}
	return err
}

func (c *Conn) postPush(framed *buffer.Buffer) {
	c.Post(handoff.Event{Kind: handoff.Pushed, Data: framed, Backlog: &c.backlog})
	if !c.endpoint.Load().Duplex { // which sends no replies that could overtake it
		c.tell(pushedTo)
	}
}

// frameShared charges a message once, however many peers it goes to. It returns nil if that has no bytes.
func frameShared(e *Endpoint, message []byte) (*buffer.Buffer, error) {
	framed, err := handoff.Frame(e.Codec, message, 0)
	if framed != nil {
		framed.Holders.Store(1)
		e.Host.Budget.AddReplies(framed.Cap())
	}
	return framed, err
}

func (c *Conn) admit(framed *buffer.Buffer, limit int) error {
	switch {
	case c.backlog.Flow() == handoff.Ended:
		return net.ErrClosed
	case framed == nil:
	case c.backlog.Bytes() >= limit:
		c.Abort(fault.ErrSlowReceiver)
		return fault.ErrSlowReceiver
	default:
		c.backlog.Add(framed)
	}
	return nil
}

// SendContext pushes one message once the peer has room for it.
func (c *Conn) SendContext(ctx context.Context, message []byte) error {
	for c.backlog.Flow() != handoff.Ended && c.backlog.Bytes() >= c.lagLimit() {
		sender, fromHandler, err := prepareToWait(ctx)
		if err != nil {
			return err
		}
		changed, flow := c.backlog.Changed(c.lagLimit()), c.backlog.Flow()
		// The reply that the pushes wait for may be waiting for this very handler. So they pile up while there is room,
		// and after that the handler that could close a circle of waiting fails.
		if fromHandler && flow.Held() {
			if c.mayPileUp() {
				break
			}
			if sender.backlog.Flow().Held() && sender.backlog.Awaited() {
				return errPushesHeld
			}
		}
		if flow != handoff.Ended && c.backlog.Bytes() >= c.lagLimit() {
			select {
			case <-changed:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return c.push(message, memory.Unlimited)
}

func (c *Conn) mayPileUp() bool {
	budget, bytes := c.endpoint.Load().Host.Budget, c.backlog.Bytes()
	return bytes < c.pushLimit() || bytes < budget.Limit()/4 && budget.HasRoom(0)
}

// prepareToWait returns the connection of the request that ctx belongs to, if any, and whether its handler still runs.
func prepareToWait(ctx context.Context) (conn *Conn, running bool, err error) {
	if request := requestOf(ctx); request != nil {
		running, err = request.prepareToWait()
		conn = request.from().conn
	}
	return conn, running, err
}
