// Package buffer recycles byte buffers by size. A buffer has one owner at a time, on any goroutine.
package buffer

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
)

// A Buffer is a slice whose capacity must not change while it is owned.
type Buffer struct {
	B []byte
	// Next continues the bytes in another buffer, where they are too many for one.
	Next *Buffer
	// Holders counts the owners of a buffer that is shared read-only. The last one releases it.
	Holders atomic.Int32
	pinned  atomic.Bool
}

// Sizes run from 64 bytes to 2 MiB, in eight steps to each doubling, so a power of two with its framing wastes an
// eighth. Larger buffers are left to the collector.
const (
	smallestBits = 6
	largestBits  = 21
	stepBits     = 3
	steps        = 1 << stepBits
	classes      = (largestBits-smallestBits)*steps + 1
	classesTried = 4
)

// Largest is the size up to which buffers are recycled.
const Largest = 1 << largestBits

var pools [classes]sync.Pool

func classOf(size int) int {
	if size <= 1<<smallestBits {
		return 0
	}
	top := bits.Len(uint(size-1)) - 1
	return (top-smallestBits)*steps + 1 + (size-1)>>(top-stepBits)%steps
}

// Get returns an empty buffer with room for at least size bytes, and for at most half as much again.
func Get(size int) *Buffer {
	// Using a larger buffer that lies idle keeps each size from building a free list of its own.
	return get(size, classesTried)
}

func exactly(size int) *Buffer { return get(size, 1) }

func get(size, tries int) *Buffer {
	class := classOf(size)
	for larger := class; larger < min(class+tries, classes); larger++ {
		if b, ok := pools[larger].Get().(*Buffer); ok {
			return b
		}
	}
	if class < classes {
		size = (steps + class%steps) << (smallestBits - stepBits + class/steps)
	}
	return &Buffer{B: make([]byte, 0, size)}
}

// Copy returns a buffer that holds data.
func Copy(data []byte) *Buffer {
	b := Get(len(data))
	b.B = append(b.B, data...)
	return b
}

// Append adds data to b, which may be nil, and returns b or the larger buffer that replaces it.
func Append(b *Buffer, data []byte) *Buffer {
	if b == nil {
		return Copy(data)
	}
	if size := len(b.B) + len(data); size > cap(b.B) {
		grown := Get(max(size, 2*len(b.B)))
		grown.B = append(grown.B, b.B...)
		b.Release()
		b = grown
	}
	b.B = append(b.B, data...)
	return b
}

// Split copies data into a chain of buffers of at most size bytes, so that each part can be freed by itself.
func Split(data []byte, size int) (first *Buffer) {
	link := &first
	for part := range slices.Chunk(data, size) {
		*link = exactly(len(part))
		(*link).B = append((*link).B, part...)
		link = &(*link).Next
	}
	return first
}

// Parted returns b or, if that is too large to be recycled, a chain of parts in its place.
func (b *Buffer) Parted() *Buffer {
	if b.Cap() <= Largest {
		return b
	}
	return Split(b.B, Largest/2)
}

// Release gives the buffer up, but not those that follow it. A nil buffer is allowed.
func (b *Buffer) Release() {
	if b == nil || b.pinned.Load() {
		return
	}
	if class := classOf(cap(b.B)); class < classes {
		b.B, b.Next = b.B[:0], nil
		pools[class].Put(b)
	}
}

// Pin keeps the buffer from ever being reused, for when the kernel may still be reading it.
func (b *Buffer) Pin() { b.pinned.Store(true) }

// Cap is the memory that the buffer holds. A nil buffer holds none.
func (b *Buffer) Cap() int {
	if b == nil {
		return 0
	}
	return cap(b.B)
}
