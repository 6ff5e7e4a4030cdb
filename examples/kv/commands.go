package main

import (
	"bytes"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/examples/resp"
)

// A database is shared by all handlers. As in Redis, its commands run one at a time, and its size has no limit.
type database struct {
	password []byte

	mu          sync.Mutex
	values      map[string]string
	subscribers map[string]map[*hsha.Conn]bool // by channel
}

func newDatabase(password string) *database {
	return &database{
		password:    []byte(password),
		values:      map[string]string{},
		subscribers: map[string]map[*hsha.Conn]bool{},
	}
}

// A client is one connection's state.
type client struct {
	conn          *hsha.Conn
	authenticated bool
	channels      map[string]bool
}

type command struct {
	run                         func(db *database, c *client, args [][]byte, reply []byte) ([]byte, error)
	minArgs, maxArgs            int
	beforeAuth, whileSubscribed bool
}

const many = math.MaxInt

var commands = map[string]command{
	"auth":        {run: (*database).auth, minArgs: 1, maxArgs: 2, beforeAuth: true},
	"quit":        {run: (*database).quit, maxArgs: many, beforeAuth: true, whileSubscribed: true},
	"ping":        {run: (*database).ping, maxArgs: 1, whileSubscribed: true},
	"echo":        {run: (*database).ping, minArgs: 1, maxArgs: 1},
	"get":         {run: (*database).get, minArgs: 1, maxArgs: 1},
	"set":         {run: (*database).set, minArgs: 2, maxArgs: 2},
	"del":         {run: (*database).del, minArgs: 1, maxArgs: many},
	"incr":        {run: (*database).incr, minArgs: 1, maxArgs: 1},
	"publish":     {run: (*database).publish, minArgs: 2, maxArgs: 2},
	"subscribe":   {run: (*database).subscribe, minArgs: 1, maxArgs: many, whileSubscribed: true},
	"unsubscribe": {run: (*database).unsubscribe, maxArgs: many, whileSubscribed: true},
}

func (db *database) handle(_ context.Context, conn *hsha.Conn, request, reply []byte) ([]byte, error) {
	words, err := resp.AppendWords(make([][]byte, 0, 3), request)
	if len(words) == 0 {
		return nil, err
	}
	c, name, args := hsha.State[client](conn), words[0], words[1:]
	c.conn = conn
	cmd, known := commands[string(bytes.ToLower(name))]
	switch {
	case !known:
		return nil, fmt.Errorf("unknown command %.32q", name)
	case len(args) < cmd.minArgs || len(args) > cmd.maxArgs:
		return nil, fmt.Errorf("wrong number of arguments for %q", name)
	case len(db.password) > 0 && !c.authenticated && !cmd.beforeAuth:
		return append(reply, "-NOAUTH Authentication required.\r\n"...), nil
	case len(c.channels) > 0 && !cmd.whileSubscribed:
		return nil, fmt.Errorf("%q is not allowed while subscribed", name)
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	return cmd.run(db, c, args, reply)
}

func (db *database) auth(c *client, args [][]byte, reply []byte) ([]byte, error) {
	if len(db.password) == 0 {
		return nil, errors.New("no password is set")
	}
	otherUser := len(args) == 2 && string(args[0]) != "default"
	if otherUser || subtle.ConstantTimeCompare(args[len(args)-1], db.password) == 0 {
		return append(reply, "-WRONGPASS invalid username-password pair\r\n"...), nil
	}
	c.authenticated = true
	return append(reply, resp.OK...), nil
}

func (*database) quit(_ *client, _ [][]byte, reply []byte) ([]byte, error) {
	return append(reply, resp.OK...), hsha.ErrClose
}

func (*database) ping(c *client, args [][]byte, reply []byte) ([]byte, error) {
	switch {
	case len(c.channels) > 0:
		return resp.AppendString(resp.AppendString(resp.AppendNumber(reply, '*', 2), "pong"), bytes.Join(args, nil)), nil
	case len(args) > 0:
		return resp.AppendString(reply, args[0]), nil
	}
	return append(reply, "+PONG\r\n"...), nil
}

func (db *database) get(_ *client, args [][]byte, reply []byte) ([]byte, error) {
	if value, ok := db.values[string(args[0])]; ok {
		return resp.AppendString(reply, value), nil
	}
	return append(reply, resp.Nil...), nil
}

func (db *database) set(_ *client, args [][]byte, reply []byte) ([]byte, error) {
	db.values[string(args[0])] = string(args[1]) // copies, as the request is ours only until we return
	return append(reply, resp.OK...), nil
}

func (db *database) del(_ *client, keys [][]byte, reply []byte) ([]byte, error) {
	before := len(db.values)
	for _, key := range keys {
		delete(db.values, string(key))
	}
	return resp.AppendNumber(reply, ':', int64(before-len(db.values))), nil
}

func (db *database) incr(_ *client, args [][]byte, reply []byte) ([]byte, error) {
	value, exists := db.values[string(args[0])]
	n, err := strconv.ParseInt(value, 10, 64)
	if exists && err != nil || n == math.MaxInt64 {
		return nil, errors.New("value is not an integer or out of range")
	}
	db.values[string(args[0])] = strconv.FormatInt(n+1, 10)
	return resp.AppendNumber(reply, ':', n+1), nil
}
