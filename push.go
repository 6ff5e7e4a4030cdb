package hsha

import (
	"context"
	"iter"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/internal/handoff"
)

// Send pushes a message that answers no request. It copies and frames the message and never blocks. The message
// follows the replies of the requests already started, so it cannot overtake its subscription's confirmation,
// and precedes those of the requests that start later.
//
// It fails with [net.ErrClosed] on a closed connection. A peer that is [Limits.MaxPending] behind on pushes is
// closed, and Send fails with [ErrSlowReceiver]; for a source that can be faster than its peer, use [Conn.SendContext]
// or [Conn.TrySend].
func (c *Conn) Send(message []byte) error { return c.inner().Send(message, false) }

// SendTag is [Conn.Send] for a message that the codec must encode with a tag other than 0.
func (c *Conn) SendTag(message []byte, tag codec.Tag) error { return c.inner().SendTag(message, tag) }

// SendContext is [Conn.Send] that waits while the peer lags, and fails if ctx ends first. A handler that passes its
// own context holds no place in the pool meanwhile, and never waits for a reply that is waiting for it.
func (c *Conn) SendContext(ctx context.Context, message []byte) error {
	return c.inner().SendContext(ctx, message)
}

// TrySend is [Conn.Send] for a message that may be dropped. While the peer lags, it fails with [ErrSlowReceiver] and
// leaves the connection open.
func (c *Conn) TrySend(message []byte) error { return c.inner().Send(message, true) }

// Backlog is how far behind on pushes the peer is, in the bytes that count against [Limits.MaxPending].
// It is 0 once the connection is closing.
func (c *Conn) Backlog() int {
	if backlog := c.inner().Backlog(); backlog.Flow() != handoff.Ended {
		return backlog.Bytes()
	}
	return 0
}

// Broadcast is [Conn.Send] to many connections, which share one framed copy of the message. It passes over those that
// are closed, closes those that are too far behind, and fails only if the codec cannot frame the message.
// For a source that can be faster than its receivers, use [BroadcastContext] or [Conn.Broadcast].
//
// The message is queued after the iteration ends, so a lock that orders broadcasts must cover the whole call.
func Broadcast(message []byte, to iter.Seq[*Conn]) error {
	_, err := handler.Broadcast(message, handles(to), false)
	return err
}

// BroadcastContext is [Broadcast] that slows its caller to the pace of the receivers. It queues the message for all,
// and then waits until those that lag have caught up or stalled, or fails when ctx ends. Only a stalled receiver is
// ever closed for falling behind.
func BroadcastContext(ctx context.Context, message []byte, to iter.Seq[*Conn]) error {
	laggards, err := handler.Broadcast(message, handles(to), true)
	if err != nil {
		return err
	}
	return laggards.Await(ctx)
}

// Broadcast is [BroadcastContext] for a message that c's peer has sent. In place of waiting it holds back c's later
// requests, so it may be called under a lock or with [Server.Inline].
func (c *Conn) Broadcast(message []byte, to iter.Seq[*Conn]) error {
	laggards, err := handler.Broadcast(message, handles(to), true)
	laggards.Delay(c.inner())
	return err
}

func handles(conns iter.Seq[*Conn]) iter.Seq[*handler.Conn] {
	return func(yield func(*handler.Conn) bool) {
		conns(func(c *Conn) bool { return yield(c.inner()) })
	}
}
