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

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
)

// maxLine is the longest line that a member may send, in bytes.
const maxLine = 4096

var errParallel = errors.New("chat: Server.Parallel cannot be used, because a member's lines must take effect in order")

// NewServer returns a chat server with an empty lobby. The caller may set its model, limits, TLS and logger.
func NewServer() *hsha.Server {
	d := newDirectory()
	return &hsha.Server{
		Codec:   codec.LenientLines(),
		Handler: d.handle,
		OnOpen:  d.welcome,
		OnDrain: func(_ context.Context, c *hsha.Conn) { _ = c.Send([]byte("* the server is stopping, goodbye")) },
		OnClose: func(c *hsha.Conn, _ error) { d.remove(hsha.State[member](c)) },
		OnError: explain,
		Prepare: refuseParallel,
	}
}

func refuseParallel(srv *hsha.Server) error {
	if srv.Parallel > 1 {
		return errParallel
	}
	return nil
}

func (d *directory) welcome(_ context.Context, c *hsha.Conn) error {
	m := hsha.State[member](c)
	m.conn, m.nick = c, fmt.Sprint(guestPrefix, c.ID())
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
