// Package block gives one value several pointers that differ, for a byte each. The requests of a batch so have
// identities that are never reused, and still leave next to nothing to collect.
package block

import "unsafe"

// A block has few handles or many, so that a lone request does not pay for a batch.
const few, many = 8, 40

// A Handle is used only through a pointer, which keeps its value alive.
type Handle[T any] struct{ index uint8 }

type block[T any, Handles [few]Handle[T] | [many]Handle[T]] struct {
	value   T
	handles Handles
}

// Index says which of its value's handles this is.
func (h *Handle[T]) Index() int { return int(h.index) }

// Value returns that of the handle.
func (h *Handle[T]) Value() *T {
	var b *block[T, [few]Handle[T]]
	return (*T)(unsafe.Add(unsafe.Pointer(h), -int(h.index)-int(unsafe.Offsetof(b.handles))))
}

// New returns the only handle of a new value.
func New[T any]() *Handle[T] { return &new(block[T, [few]Handle[T]]).handles[0] }

// A Slab cuts new values from memory that it allocates in bulk. The zero value is ready.
type Slab[T any] struct {
	small []block[T, [few]Handle[T]]
	large []block[T, [many]Handle[T]]
	// The latest value's handles, and how many of them have been taken.
	handles []Handle[T]
	taken   int
}

// New returns a zero value, for which about count handles will be taken.
func (s *Slab[T]) New(count int) *T {
	if s.taken = 0; count <= few {
		b := cut(&s.small)
		s.handles = b.handles[:]
		return &b.value
	}
	b := cut(&s.large)
	s.handles = b.handles[:]
	return &b.value
}

// cut trades allocations against the neighbours that a kept handle holds. It leaves room for the allocator's header.
func cut[B any](unused *[]B) *B {
	const slabSize = 2048 - 8
	if len(*unused) == 0 {
		*unused = make([]B, max(slabSize/unsafe.Sizeof((*unused)[0]), 1))
	}
	b := &(*unused)[0]
	*unused = (*unused)[1:]
	return b
}

// Spent reports whether the latest value has no handle left.
func (s *Slab[T]) Spent() bool { return s.taken == len(s.handles) }

// Take returns the latest value's next handle.
func (s *Slab[T]) Take() *Handle[T] {
	h := &s.handles[s.taken]
	h.index, s.taken = uint8(s.taken), s.taken+1
	return h
}
