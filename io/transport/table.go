package transport

import (
	"iter"

	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/io/internal/sys"
)

// A table finds a reactor's connections by their handles.
type table struct {
	slots   sys.Table[*conn] // nil where free
	size    int              // the slots that have been used
	free    []int32
	serving int // those that are there only to serve the others, as a client's are
}

func (t *table) add(c *conn) (slot int32) {
	if last := len(t.free) - 1; last >= 0 {
		slot, t.free = t.free[last], t.free[:last]
	} else {
		slot, t.size = int32(t.size), t.size+1
	}
	*t.slots.At(int(slot)) = c
	return slot
}

func (t *table) remove(c *conn) {
	*t.slots.At(int(c.handle.Slot())), t.free = nil, append(t.free, c.handle.Slot())
}

// find returns nil for a connection that has been removed, whoever has its slot now.
func (t *table) find(handle *handler.Conn) *conn {
	if c := *t.slots.Find(int(handle.Slot())); c != nil && &c.handle == handle {
		return c
	}
	return nil
}

func (t *table) empty() bool { return len(t.free) == t.size }

func (t *table) onlyServing() bool { return t.size-len(t.free) == t.serving }

func (t *table) all() iter.Seq[*conn] {
	return func(yield func(*conn) bool) {
		for c := range t.slots.All {
			if *c != nil && !yield(*c) {
				return
			}
		}
	}
}
