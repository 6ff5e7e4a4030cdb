package chat

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/internal/plaintext"
)

const help = `* TEXT            say it to your room (// starts it with a slash)
* /nick NAME      change your name
* /join ROOM      move to a room, which exists while it has members
* /who            list your room's members
* /rooms          list the rooms
* /msg NAME TEXT  say it to one member, in any room
* /quit           leave`

const byteOrderMark = "\ufeff"

func (d *directory) handle(_ context.Context, c *hsha.Conn, line, reply []byte) ([]byte, error) {
	m := hsha.State[member](c)
	line = bytes.TrimPrefix(line, []byte(byteOrderMark))
	trimmed := bytes.TrimSpace(line)
	switch {
	case len(line) > maxLine:
		return nil, hsha.ErrFrameTooLarge
	case len(trimmed) == 0:
		return nil, nil
	case bytes.HasPrefix(trimmed, []byte("//")):
		line = trimmed[1:]
	case trimmed[0] == '/':
		return d.command(m, string(trimmed), reply)
	}
	// A message has no reply, so that buffer is free to compose it in.
	message := append(append(reply, '#'), m.room.name...)
	message = append(append(append(message, " <"...), m.nick...), "> "...)
	m.room.say(m, plaintext.Append(message, line))
	return nil, nil
}

func (d *directory) command(m *member, line string, reply []byte) ([]byte, error) {
	verb, argument := cutWord(line)
	switch strings.ToLower(verb) {
	case "/nick":
		err := d.rename(m, argument)
		return fmt.Appendf(reply, "* you are %s", m.nick), err
	case "/join":
		err := d.move(m, strings.TrimPrefix(argument, "#"))
		return fmt.Appendf(reply, "* you are in #%s", m.room.name), err
	case "/who":
		return m.room.appendMembers(reply), nil
	case "/rooms":
		return d.appendRooms(reply), nil
	case "/msg":
		return nil, d.whisper(m, argument, reply)
	case "/help":
		return append(reply, help...), nil
	case "/quit":
		return append(reply, "* goodbye"...), hsha.ErrClose
	}
	return nil, refusal("no such command; /help lists them")
}

func (d *directory) whisper(from *member, argument string, scratch []byte) error {
	nick, text := cutWord(argument)
	if text == "" {
		return refusal("usage: /msg NAME TEXT")
	}
	to := d.find(nick)
	switch to {
	case nil:
		return refusal("not sent: nobody has that name")
	case from:
		return refusal("not sent: that is you")
	}
	from.tell([]*member{to}, plaintext.Append(fmt.Appendf(scratch, "private <%s> ", from.nick), []byte(text)))
	return nil
}

func cutWord(text string) (word, rest string) {
	if at := strings.IndexAny(text, " \t"); at >= 0 {
		return text[:at], strings.TrimSpace(text[at:])
	}
	return text, ""
}
