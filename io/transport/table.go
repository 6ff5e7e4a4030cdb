package transport

import (
	"iter"
	"slices"

	"github.com/hsha-go/hsha/workers"
)

// A table finds a reactor's connections by their handles.
type table struct {
	slots   []*conn // nil where free
	free    []int32
	serving int // those that are there only to serve the others, as a client's are
}

func (t *table) add(c *conn) (slot int32) {
	if last := len(t.free) - 1; last >= 0 {
		slot, t.free = t.free[last], t.free[:last]
		t.slots[slot] = c
		return slot
	}
	if len(t.slots) == cap(t.slots) { // append's smaller steps would leave four times as much garbage
		t.slots = slices.Grow(t.slots, len(t.slots))
	}
	t.slots = append(t.slots, c)
	return int32(len(t.slots) - 1)
}

func (t *table) remove(c *conn) {
	t.slots[c.handle.Slot()], t.free = nil, append(t.free, c.handle.Slot())
}

// find returns nil for a connection that has been removed, whoever has its slot now.
func (t *table) find(handle *workers.Conn) *conn {
	if c := t.slots[handle.Slot()]; c != nil && &c.handle == handle {
		return c
	}
	return nil
}

func (t *table) empty() bool { return len(t.free) == len(t.slots) }

func (t *table) onlyServing() bool { return len(t.slots)-len(t.free) == t.serving }

func (t *table) all() iter.Seq[*conn] {
	return func(yield func(*conn) bool) {
		for _, c := range t.slots {
			if c != nil && !yield(c) {
				return
			}
		}
	}
}
