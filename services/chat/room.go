package chat

import (
	"fmt"
	"sync"
)

// maxAnnounced is the largest room that is told of arrivals, departures and new names. Telling every room would make
// the traffic of filling one grow with the square of its size.
const maxAnnounced = 50

// A room is a set of members who hear the same messages in the same order.
type room struct {
	name string

	mu      sync.Mutex
	members []*member // changed under the directory's lock too, so either lock allows reading it
}

func (r *room) add(m *member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m.seat, r.members = len(r.members), append(r.members, m)
	r.announce(m, "joined")
}

func (r *room) remove(m *member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.announce(m, "left")
	last := len(r.members) - 1
	r.members[m.seat], r.members[last].seat = r.members[last], m.seat
	r.members[last] = nil
	r.members = r.members[:last]
}

func (r *room) rename(m *member, nick string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.announce(m, "is now "+nick)
	m.nick = nick
}

func (r *room) say(from *member, message []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	from.tell(r.members, message)
}

// announce needs the lock.
func (r *room) announce(about *member, news string) {
	if len(r.members) <= maxAnnounced {
		about.tell(r.members, fmt.Appendf(nil, "#%s * %s %s", r.name, about.nick, news))
	}
}

func (r *room) appendMembers(dst []byte) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	nicks := make([]string, min(len(r.members), maxListed))
	for i := range nicks {
		nicks[i] = r.members[i].nick
	}
	return appendList(fmt.Appendf(dst, "* in #%s: ", r.name), nicks, len(r.members))
}
