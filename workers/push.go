package workers

import (
	"context"
	"errors"
	"iter"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/session"
)

var errPushesHeld = errors.New("hsha: too many pushes wait behind the handler's own reply: use Reply.Send")

// pushLimit is how far behind a peer may be before a push that cannot wait closes it.
func (c *Conn) pushLimit() int {
	const whenFull = 4 << 10
	e := c.endpoint.Load()
	if e.Pool.budget.Full() {
		return min(e.MaxPending, whenFull)
	}
	return e.MaxPending
}

// lagLimit is how far behind it may be before a push that can wait does. That leaves room for those that cannot.
func (c *Conn) lagLimit() int {
	e := c.endpoint.Load()
	return max(min(e.MaxPending/2, e.Pool.budget.Share()/2), 1)
}

// Send pushes one message. A peer that is too far behind is closed, or with mayDrop only passed over.
func (c *Conn) Send(message []byte, mayDrop bool) error {
	if mayDrop && c.backlog.Flow() != session.Ended && c.backlog.Bytes() >= c.lagLimit() {
		return session.ErrSlowReceiver
	}
	return c.push(message, c.pushLimit())
}

func (c *Conn) push(message []byte, limit int) error {
	framed, err := frameShared(c.endpoint.Load(), message)
	if err != nil {
		return err
	}
	if framed != nil {
		defer session.Unshare(framed, c.endpoint.Load().Pool.budget)
	}
	if err = c.admit(framed, limit); err == nil && framed != nil {
		c.postPush(framed)
	}
	return err
}

func (c *Conn) postPush(framed *buffer.Buffer) {
	c.Post(session.Event{Kind: session.Pushed, Data: framed, Backlog: &c.backlog})
	if !c.endpoint.Load().Duplex { // which sends no replies that could overtake it
		c.tell(pushedTo)
	}
}

// frameShared charges a message once, however many peers it goes to. It returns nil if that has no bytes.
func frameShared(e *Endpoint, message []byte) (*buffer.Buffer, error) {
	framed, err := session.Frame(e.Codec, message, 0)
	if framed != nil {
		framed.Holders.Store(1)
		e.Pool.budget.AddReplies(framed.Cap())
	}
	return framed, err
}

func (c *Conn) admit(framed *buffer.Buffer, limit int) error {
	switch {
	case c.backlog.Flow() == session.Ended:
		return net.ErrClosed
	case framed == nil:
	case c.backlog.Bytes() >= limit:
		c.Abort(session.ErrSlowReceiver)
		return session.ErrSlowReceiver
	default:
		c.backlog.Add(framed)
	}
	return nil
}

// SendContext pushes one message once the peer has room for it.
func (c *Conn) SendContext(ctx context.Context, message []byte) error {
	for c.backlog.Flow() != session.Ended && c.backlog.Bytes() >= c.lagLimit() {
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
		if flow != session.Ended && c.backlog.Bytes() >= c.lagLimit() {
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
	budget, bytes := c.endpoint.Load().Pool.budget, c.backlog.Bytes()
	return bytes < c.pushLimit() || bytes < budget.Limit()/4 && budget.HasRoom(0)
}

// prepareToWait returns the connection of the request that ctx belongs to, if any, and whether its handler still runs.
func prepareToWait(ctx context.Context) (conn *Conn, running bool, err error) {
	if request := requestOf(ctx); request != nil {
		running, err = request.prepareToWait()
		conn = request.conn
	}
	return conn, running, err
}

// An Audience is the receivers of one message on one reactor, which travel as one Message.
type Audience struct {
	Conns    []*Conn
	endpoint *Endpoint
	message  *buffer.Buffer
	released atomic.Bool // by one of the sender and the reactor
}

var audiences = sync.Pool{New: func() any { return new(Audience) }}

// Release is for the reactor, once it has delivered the message.
func (a *Audience) Release() {
	if a.released.Swap(true) {
		clear(a.Conns)
		*a = Audience{Conns: a.Conns[:0]}
		audiences.Put(a)
	}
}

// Laggards are receivers of a broadcast that its source should wait for.
type Laggards []*Conn

// Broadcast frames a message once for each protocol and reactor among its receivers, and fails only if it cannot.
// A receiver's trouble is its own. If paced, no receiver that makes progress is closed, and laggards are returned.
func Broadcast(message []byte, to iter.Seq[*Conn], paced bool) (laggards Laggards, err error) {
	var gathered []*Audience
	defer func() { post(gathered) }()
	var a *Audience
	for c := range to {
		if e := c.endpoint.Load(); a == nil || a.endpoint != e {
			if a, gathered, err = audienceAt(e, gathered, message); err != nil {
				return nil, err
			}
		}
		limit := c.pushLimit()
		if paced && c.backlog.Flow() < session.Overdue && c.backlog.Bytes() >= c.lagLimit() {
			// Each source adds one message and waits, so only sources that come and go can reach this.
			limit, laggards = max(limit, a.endpoint.Pool.budget.Limit()/2), append(laggards, c)
		}
		if c.admit(a.message, limit) == nil && a.message != nil {
			a.Conns = append(a.Conns, c)
		}
	}
	return laggards, nil
}

func audienceAt(e *Endpoint, gathered []*Audience, message []byte) (_ *Audience, _ []*Audience, err error) {
	var framed *buffer.Buffer
	for _, a := range gathered {
		if a.endpoint.Protocol != e.Protocol {
			continue
		}
		if framed = a.message; a.endpoint.Mailbox == e.Mailbox {
			return a, gathered, nil
		}
	}
	if framed != nil {
		framed.Holders.Add(1)
	} else if framed, err = frameShared(e, message); err != nil {
		return nil, gathered, err
	}
	a := audiences.Get().(*Audience)
	a.endpoint, a.message = e, framed
	return a, append(gathered, a), nil
}

func post(gathered []*Audience) {
	for _, a := range gathered {
		e, message := a.endpoint, a.message
		if message == nil {
			continue
		}
		e.Mailbox.Post(Message{Event: session.Event{Kind: session.Pushed, Data: message}, Audience: a})
		for _, c := range a.Conns {
			c.tell(pushedTo)
		}
		a.Release()
		session.Unshare(message, e.Pool.budget)
	}
}

// Await waits until each of the laggards has caught up, stalled or closed. It passes over the connection of a running
// handler that ctx belongs to, whose pushes wait for that handler.
func (l Laggards) Await(ctx context.Context) error {
	if len(l) == 0 {
		return nil
	}
	sender, fromHandler, err := prepareToWait(ctx)
	for _, c := range l {
		for err == nil && (c != sender || !fromHandler) {
			changed, flow := c.backlog.Changed(c.lagLimit()), c.backlog.Flow()
			if flow >= session.Overdue || c.backlog.Bytes() < c.lagLimit() {
				break
			}
			var overdue <-chan time.Time
			if flow == session.Held { // the session judges only the peer
				overdue = time.After(memory.Patience)
			}
			select {
			case <-changed:
			case <-overdue:
				c.backlog.Change(session.Overdue)
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
	}
	return err
}

// Delay holds back the source's later requests until Await would return, and does not block.
func (l Laggards) Delay(source *Conn) {
	if len(l) == 0 {
		return
	}
	source.Interrupt(session.Event{Kind: session.DelayAsked, Interval: session.Never})
	go func() {
		_ = l.Await(source.Context()) // a source that has closed needs no delay
		source.Post(session.Event{Kind: session.DelayEnded})
	}()
}
