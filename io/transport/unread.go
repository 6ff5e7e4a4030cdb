package transport

import (
	"math"
	"sync"

	"github.com/hsha-go/hsha/internal/machine"
	"github.com/hsha-go/hsha/internal/memory"
)

var containerSize = sync.OnceValue(machine.MemoryLimit)

// An unreadCount is the input that the kernel holds for one reactor's paused connections. It cannot be refused once
// TCP has offered room for it, so in a container it limits how many more are accepted.
type unreadCount struct {
	pauses uint64 // the reactor's counter, when last taken
	paused bool   // any was
	bytes  int
}

// due reports whether the count may have changed, given how often the reactor has paused a connection.
func (c *unreadCount) due(pauses uint64) bool {
	return (c.paused || c.pauses != pauses) && containerSize() < math.MaxInt/2
}

func (c *unreadCount) take(r *reactor) {
	before := c.bytes
	*c = unreadCount{pauses: r.counters.Pauses}
	for each := range r.conns.all() {
		if each.session.Paused() {
			c.paused, c.bytes = true, c.bytes+each.unread()
		}
	}
	a := &r.engine.admission
	a.swamped.Store(a.unread.Add(int64(c.bytes-before)) >= int64(memory.UnreadIn(containerSize(), r.engine.budget)))
}
