// Package chat is a chat server for nc and telnet, with nicknames, rooms and private messages.
//
// A member's own handlers and hooks, which run one at a time, are the only ones to change it. The directory's lock
// guards who and what exists; a room's lock guards its members and puts its messages in one order. The directory's
// is taken first.
package chat

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
)

// maxLine is the longest line that a member may send, in bytes.
const maxLine = 4096

// NewServer returns a chat server with an empty lobby. The caller may set its model, limits, TLS and logger, but not
// Parallel: a member's lines must take effect in order.
func NewServer() *hsha.Server {
	d := newDirectory()
	srv := &hsha.Server{
		Codec:   codec.LenientLines(),
		Handler: d.handle,
		OnDrain: func(_ context.Context, c *hsha.Conn) { _ = c.Send([]byte("* the server is stopping, goodbye")) },
		OnClose: func(c *hsha.Conn, _ error) { d.remove(hsha.State[member](c)) },
		OnError: explain,
	}
	tolerated := sync.OnceValue(func() tolerance { return toleranceFor(srv.Limits) })
	srv.OnOpen = func(_ context.Context, c *hsha.Conn) error { return d.welcome(c, tolerated()) }
	return srv
}

func (d *directory) welcome(c *hsha.Conn, t tolerance) error {
	m := hsha.State[member](c)
	m.conn, m.nick, m.tolerance = c, fmt.Sprint(guestPrefix, c.ID()), t
	// Greeting comes before joining, so that nobody's message can overtake it.
	greeting := fmt.Appendf(nil, "* welcome, %s: you are in #%s; /help lists the commands", m.nick, lobby)
	if err := c.Send(greeting); err != nil {
		return err
	}
	d.add(m)
	return nil
}

// A refusal is a member's mistake, in words meant for that member.
type refusal string

func (r refusal) Error() string { return string(r) }

// explain keeps the member connected: a lost line spoils nothing that follows it.
func explain(_ *hsha.Conn, err error, _, reply []byte) ([]byte, bool) {
	reason := refusal("internal error")
	switch {
	case errors.As(err, &reason):
	case errors.Is(err, hsha.ErrFrameTooLarge):
		reason = "not sent: the line is too long"
	case errors.Is(err, hsha.ErrBusy):
		reason = "not sent: the server is busy"
	}
	return append(append(reply, "! "...), reason...), true
}
