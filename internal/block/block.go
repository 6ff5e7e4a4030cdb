// Package block gives one value several pointers that differ, for a byte each. The requests of a batch so have
// identities that are never reused, and still leave next to nothing to collect.
package block

import "unsafe"

// Handles is how many a Block has.
const Handles = 24

// A Block is a value and its handles.
type Block[T any] struct {
	handles [Handles]Handle[T] // first, so that the block is where the first one is
	Value   T
}

// A Handle is used only through the pointer from [Block.Handle], which keeps the block alive.
type Handle[T any] struct{ index uint8 }

// Handle returns one of the block's handles. It is called at most once for each.
func (b *Block[T]) Handle(index int) *Handle[T] {
	b.handles[index].index = uint8(index)
	return &b.handles[index]
}

// Index says which of its block's handles this is.
func (h *Handle[T]) Index() int { return int(h.index) }

// Value returns that of the handle's block.
func (h *Handle[T]) Value() *T {
	return &(*Block[T])(unsafe.Add(unsafe.Pointer(h), -int(h.index))).Value
}
