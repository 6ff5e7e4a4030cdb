package main

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hsha-go/hsha"
)

const (
	loginTime = 5 * time.Second
	heartbeat = time.Minute
)

// A gateway knows which connection each device is on.
type gateway struct {
	secret  []byte
	journal journal

	mu     sync.Mutex
	online map[string]*hsha.Conn
}

// A device is one connection's state.
type device struct {
	id string // empty until it logs in
}

func newGateway(secret string, disk disk) *gateway {
	return &gateway{secret: []byte(secret), journal: journal{disk: disk}, online: map[string]*hsha.Conn{}}
}

// deviceServer speaks lines:
//
//	LOGIN id token    OK
//	PING              PONG
//	DATA number text  ACK number
//	                  CMD text, at any time
func (g *gateway) deviceServer() *hsha.Server {
	return &hsha.Server{
		Handler: g.serveDevice,
		OnOpen: func(_ context.Context, c *hsha.Conn) error {
			c.SetHeartbeat(loginTime)
			return nil
		},
		OnClose: g.logOut,
		OnError: func(_ *hsha.Conn, err error, _, reply []byte) ([]byte, bool) {
			return fmt.Append(reply, "ERR ", err), false // the device reconnects, and resends what has no ACK
		},
	}
}

func (g *gateway) serveDevice(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
	verb, rest, _ := strings.Cut(string(request), " ")
	first, second, _ := strings.Cut(rest, " ")
	switch id := hsha.State[device](c).id; {
	case id == "" && verb == "LOGIN":
		return append(reply, "OK"...), g.logIn(c, first, second)
	case id == "":
		return nil, errors.New("log in first")
	case verb == "PING":
		return append(reply, "PONG"...), nil
	case verb == "DATA":
		number, err := strconv.ParseUint(first, 10, 64)
		if err != nil {
			return nil, errors.New("want DATA number text")
		}
		// The worker goes on to the next reading, so one commit can cover thousands.
		g.journal.add(fmt.Sprintf("%q %d %q\n", id, number, second), hsha.Defer(ctx), fmt.Append(nil, "ACK ", number))
		return nil, nil
	}
	return nil, errors.New("want PING or DATA")
}

// token is the password of one device, which is of no use to another.
func (g *gateway) token(id string) string {
	mac := hmac.New(sha256.New, g.secret)
	mac.Write([]byte(id))
	return hex.EncodeToString(mac.Sum(nil))
}

func (g *gateway) logIn(c *hsha.Conn, id, token string) error {
	if id == "" || !hmac.Equal([]byte(token), []byte(g.token(id))) {
		return errors.New("wrong id or token")
	}
	hsha.State[device](c).id = id
	c.SetHeartbeat(heartbeat)
	g.mu.Lock()
	defer g.mu.Unlock()
	// A device that lost its network is back long before the heartbeat notices.
	if old := g.online[id]; old != nil {
		old.Abort()
	}
	g.online[id] = c
	return nil
}

func (g *gateway) logOut(c *hsha.Conn, _ error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if id := hsha.State[device](c).id; g.online[id] == c { // else a newer connection has taken over
		delete(g.online, id)
	}
}

// operatorServer takes lines of "id text", and pushes the text to that device.
func (g *gateway) operatorServer() *hsha.Server {
	return &hsha.Server{Handler: func(_ context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
		id, text, _ := strings.Cut(string(request), " ")
		return append(reply, g.command(id, text)...), nil
	}}
}

// command says SENT once the text is on its way, which is not to say that the device has it.
func (g *gateway) command(id, text string) (answer string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if text == "" {
		return "ERR want id text"
	}
	if c := g.online[id]; c == nil || c.Send([]byte("CMD "+text)) != nil {
		return "ERR offline"
	}
	return "SENT"
}
