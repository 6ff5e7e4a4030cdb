// Package room is what the WebSocket servers share: they echo every message, or with -broadcast keep a room.
package room

import (
	"flag"
	"iter"
	"maps"
	"sync"

	"github.com/hsha-go/hsha/bench/servers/wire"
)

// A Room holds connections of any library. Any goroutine may use it.
type Room[Conn comparable] struct {
	open    bool
	mu      sync.Mutex
	members map[Conn]struct{}
}

// New adds the flag -broadcast.
func New[Conn comparable]() *Room[Conn] {
	r := &Room[Conn]{members: map[Conn]struct{}{}}
	flag.BoolVar(&r.open, "broadcast", false, "send each message to all who have joined")
	return r
}

// Echoes reports whether a message is to be echoed. Otherwise it is for [Room.Broadcast].
func (r *Room[Conn]) Echoes(c Conn, message []byte) bool {
	if !r.open || string(message) != wire.Join {
		return !r.open
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members[c] = struct{}{}
	return true
}

// Broadcast calls send with the members. None leaves: a trial ends with its server.
func (r *Room[Conn]) Broadcast(send func(members iter.Seq[Conn]) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return send(maps.Keys(r.members))
}
