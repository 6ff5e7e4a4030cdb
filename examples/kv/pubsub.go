package main

import (
	"maps"
	"slices"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/examples/resp"
)

// publish holds back the publisher's next commands while a subscriber catches up, so a burst cuts off no healthy one.
func (db *database) publish(c *client, args [][]byte, reply []byte) ([]byte, error) {
	subscribers := db.subscribers[string(args[0])]
	message := resp.AppendString(resp.AppendString(appendEvent(reply, "message"), args[0]), args[1])
	err := c.conn.Broadcast(message, maps.Keys(subscribers))
	return resp.AppendNumber(reply, ':', int64(len(subscribers))), err
}

// subscribe needs no care to get its confirmation out first: pushes follow the reply of a running handler.
func (db *database) subscribe(c *client, channels [][]byte, reply []byte) ([]byte, error) {
	if c.channels == nil {
		c.channels = map[string]bool{}
	}
	for _, name := range channels {
		channel := string(name)
		if db.subscribers[channel] == nil {
			db.subscribers[channel] = map[*hsha.Conn]bool{}
		}
		db.subscribers[channel][c.conn], c.channels[channel] = true, true
		reply = c.appendConfirmation(reply, "subscribe", channel)
	}
	return reply, nil
}

// unsubscribe pushes its confirmation, which must come after the messages already on their way.
func (db *database) unsubscribe(c *client, names [][]byte, reply []byte) ([]byte, error) {
	var channels []string
	for _, name := range names {
		channels = append(channels, string(name))
	}
	if len(channels) == 0 {
		channels = slices.Sorted(maps.Keys(c.channels))
	}
	if len(channels) == 0 {
		reply = resp.AppendNumber(append(appendEvent(reply, "unsubscribe"), resp.Nil...), ':', 0)
	}
	for _, channel := range channels {
		db.leave(c, channel)
		reply = c.appendConfirmation(reply, "unsubscribe", channel)
	}
	return nil, c.conn.Send(reply)
}

func (db *database) forget(conn *hsha.Conn, _ error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	c := hsha.State[client](conn)
	for channel := range c.channels {
		db.leave(c, channel)
	}
}

func (db *database) leave(c *client, channel string) {
	delete(c.channels, channel)
	delete(db.subscribers[channel], c.conn)
	if len(db.subscribers[channel]) == 0 {
		delete(db.subscribers, channel)
	}
}

func (c *client) appendConfirmation(dst []byte, kind, channel string) []byte {
	return resp.AppendNumber(resp.AppendString(appendEvent(dst, kind), channel), ':', int64(len(c.channels)))
}

// appendEvent starts an array of three, whose first is its kind.
func appendEvent(dst []byte, kind string) []byte {
	return resp.AppendString(resp.AppendNumber(dst, '*', 3), kind)
}
