package handler

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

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
func Broadcast(message []byte, to iter.Seq[*Conn], paced bool) (Laggards, error) {
	b := &broadcast{message: message, paced: paced}
	b.audiences = b.first[:0]
	defer b.post()
	to(b.add)
	return b.laggards, b.err
}

// A broadcast is one message whose receivers are being gathered.
type broadcast struct {
	message   []byte
	paced     bool
	audiences []*Audience
	first     [1]*Audience // spares most an allocation
	current   *Audience
	laggards  Laggards
	err       error
}

func (b *broadcast) add(c *Conn) (goOn bool) {
	if e := c.endpoint.Load(); b.current == nil || b.current.endpoint != e {
		if b.current, b.err = b.audienceAt(e); b.err != nil {
			b.laggards = nil
			return false
		}
	}
	a, limit := b.current, c.pushLimit()
	if b.paced && c.backlog.Flow() < handoff.Overdue && c.backlog.Bytes() >= c.lagLimit() {
		// Each source adds one message and waits, so only sources that come and go can reach this.
		limit, b.laggards = max(limit, a.endpoint.Host.Budget.Limit()/2), append(b.laggards, c)
	}
	if c.admit(a.message, limit) == nil && a.message != nil {
		a.Conns = append(a.Conns, c)
	}
	return true
}

func (b *broadcast) audienceAt(e *Endpoint) (_ *Audience, err error) {
	var framed *buffer.Buffer
	for _, a := range b.audiences {
		if a.endpoint.Protocol != e.Protocol {
			continue
		}
		if framed = a.message; a.endpoint.Mailbox == e.Mailbox {
			return a, nil
		}
	}
	if framed != nil {
		framed.Holders.Add(1)
	} else if framed, err = frameShared(e, b.message); err != nil {
		return nil, err
	}
	a := audiences.Get().(*Audience)
	a.endpoint, a.message, b.audiences = e, framed, append(b.audiences, a)
	return a, nil
}

func (b *broadcast) post() {
	for _, a := range b.audiences {
		e, message := a.endpoint, a.message
		if message == nil {
			continue
		}
		e.Mailbox.Post(Message{Event: handoff.Event{Kind: handoff.Pushed, Data: message}, Audience: a})
		for _, c := range a.Conns {
			c.tell(pushedTo)
		}
		a.Release()
		handoff.Unshare(message, e.Host.Budget)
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
			if flow >= handoff.Overdue || c.backlog.Bytes() < c.lagLimit() {
				break
			}
			var overdue <-chan time.Time
			if flow == handoff.Held { // the session judges only the peer
				overdue = time.After(memory.Patience)
			}
			select {
			case <-changed:
			case <-overdue:
				c.backlog.Change(handoff.Overdue)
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
	source.Interrupt(handoff.Event{Kind: handoff.DelayAsked, Interval: mono.Never})
	go func() {
		_ = l.Await(source.Context()) // a source that has closed needs no delay
		source.Post(handoff.Event{Kind: handoff.DelayEnded})
	}()
}
