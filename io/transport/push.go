package transport

import (
	"net"
	"sync"

	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/session"
	"github.com/hsha-go/hsha/workers"
)

// Send pushes one message.
func (c *Conn) Send(message []byte) error {
	b := Broadcast{message: message}
	defer b.Release()
	if err := b.frameFor(c); err != nil {
		return err
	}
	err := c.admitPush(b.framed)
	if err == nil && b.framed != nil {
		c.Post(c.pushEvent(b.framed))
		c.link.Halt() // the replies of a batch's later requests would overtake the message
	}
	return err
}

func (c *Conn) admitPush(framed *buffer.Buffer) error {
	switch {
	case c.mute.Load():
		return net.ErrClosed
	case framed != nil && !c.backlog.Admit(framed, c.site.env.MaxPending, c.site.hub.engine.budget):
		c.postAbort(session.ErrSlowReceiver)
		return session.ErrSlowReceiver
	}
	return nil
}

func (c *Conn) pushEvent(framed *buffer.Buffer) session.Event {
	return session.Event{Kind: session.Pushed, Data: framed, Backlog: &c.backlog}
}

// An audience is the receivers of one message on one reactor, which travel as one result.
type audience struct {
	hub     *hub
	message *buffer.Buffer
	conns   []*Conn
}

var audiences = sync.Pool{New: func() any { return new(audience) }}

func (a *audience) deliver() {
	for _, c := range a.conns {
		c.touch()
		event := c.pushEvent(a.message)
		c.session.Apply(&event, a.hub.now())
	}
	clear(a.conns)
	*a = audience{conns: a.conns[:0]}
	audiences.Put(a)
}

// A Broadcast frames a message once for all the connections that share a codec and a budget.
type Broadcast struct {
	message   []byte
	service   *workers.Service
	budget    *session.Budget
	framed    *buffer.Buffer
	audiences []*audience
}

// NewBroadcast returns a Broadcast for one goroutine, which must Release it.
func NewBroadcast(message []byte) *Broadcast { return &Broadcast{message: message} }

// SendTo adds a receiver, and fails only if the message cannot be framed. A receiver's trouble is its own.
func (b *Broadcast) SendTo(c *Conn) error {
	err := b.frameFor(c)
	if err == nil && b.framed != nil && c.admitPush(b.framed) == nil {
		a := b.audienceOn(c.site.hub)
		a.conns = append(a.conns, c)
	}
	return err
}

func (b *Broadcast) audienceOn(h *hub) *audience {
	for _, a := range b.audiences {
		if a.hub == h {
			return a
		}
	}
	a := audiences.Get().(*audience)
	a.hub, a.message = h, b.framed
	b.audiences = append(b.audiences, a)
	return a
}

func (b *Broadcast) frameFor(c *Conn) (err error) {
	if b.service == c.site.service {
		return nil
	}
	b.Release()
	if b.framed, err = workers.Frame(c.site.service.Codec, b.message, 0); err != nil {
		return err
	}
	b.service, b.budget = c.site.service, c.site.hub.engine.budget
	if b.framed != nil {
		b.budget.Share(b.framed)
	}
	return nil
}

// Release posts the message to its receivers so far, and ends the sender's hold on it.
func (b *Broadcast) Release() {
	for _, a := range b.audiences {
		a.hub.results.Post(result{audience: a})
	}
	if b.audiences = nil; b.framed != nil {
		b.budget.Unshare(b.framed)
		b.framed = nil
	}
}
