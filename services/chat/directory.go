package chat

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hsha-go/hsha"
)

const (
	lobby       = "lobby"
	guestPrefix = "guest"
	// maxListed bounds /who and /rooms, so that a few bytes of input cannot ask for work in proportion to the server.
	maxListed = 100

	errBadName refusal = "a name is 1 to 24 of A-Z, a-z, 0-9, - and _"
)

var (
	// Names are ASCII so that they need no escaping and none can pass for another.
	validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,24}$`)
	guestName = regexp.MustCompile(`^` + guestPrefix + `[0-9]+$`)
)

// A member is one connection's state.
type member struct {
	conn *hsha.Conn
	nick string // changed under the room's lock, for those who list the room
	room *room  // nil until welcomed
	seat int    // index in the room's members, guarded by its lock
}

// tell sends a message to the others in the audience, and holds m's next line back for those who lag.
func (m *member) tell(audience []*member, message []byte) {
	// Lines can frame any message, so this cannot fail.
	_ = m.conn.Broadcast(message, func(yield func(*hsha.Conn) bool) {
		for _, other := range audience {
			if other != m && !yield(other.conn) {
				return
			}
		}
	})
}

// A directory finds members and rooms by their names in lower case.
type directory struct {
	mu      sync.Mutex
	members map[string]*member
	rooms   map[string]*room
}

func newDirectory() *directory {
	return &directory{members: map[string]*member{}, rooms: map[string]*room{}}
}

func (d *directory) add(m *member) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.members[m.nick] = m
	d.enter(m, lobby)
}

func (d *directory) remove(m *member) {
	if m.room == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.members, strings.ToLower(m.nick))
	d.leave(m)
}

func (d *directory) find(nick string) *member {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.members[strings.ToLower(nick)]
}

func (d *directory) rename(m *member, nick string) error {
	key := strings.ToLower(nick)
	switch {
	case nick == m.nick:
		return nil
	case !validName.MatchString(nick):
		return errBadName
	case guestName.MatchString(key):
		return refusal("that name is kept for a guest")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if owner := d.members[key]; owner != nil && owner != m {
		return refusal("that name is taken")
	}
	delete(d.members, strings.ToLower(m.nick))
	// The name is part of a longer line, which it must not keep alive.
	nick = strings.Clone(nick)
	d.members[strings.ToLower(nick)] = m
	m.room.rename(m, nick)
	return nil
}

func (d *directory) move(m *member, name string) error {
	if !validName.MatchString(name) {
		return errBadName
	}
	if name = strings.ToLower(name); name != m.room.name {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.leave(m)
		d.enter(m, strings.Clone(name))
	}
	return nil
}

// enter and leave need the lock.
func (d *directory) enter(m *member, name string) {
	if d.rooms[name] == nil {
		d.rooms[name] = &room{name: name}
	}
	m.room = d.rooms[name]
	m.room.add(m)
}

func (d *directory) leave(m *member) {
	m.room.remove(m)
	if len(m.room.members) == 0 {
		delete(d.rooms, m.room.name)
	}
}

func (d *directory) appendRooms(dst []byte) []byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	var entries []string
	for name, r := range d.rooms {
		if entries = append(entries, fmt.Sprintf("#%s (%d)", name, len(r.members))); len(entries) == maxListed {
			break
		}
	}
	return appendList(append(dst, "* rooms: "...), entries, len(d.rooms))
}

// appendList appends some of total entries, sorted, and says how many were left out.
func appendList(dst []byte, entries []string, total int) []byte {
	slices.Sort(entries)
	dst = append(dst, strings.Join(entries, ", ")...)
	if more := total - len(entries); more > 0 {
		dst = fmt.Appendf(dst, " and %d more", more)
	}
	return dst
}
