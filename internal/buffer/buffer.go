// Package buffer recycles byte buffers by size. A buffer has one owner at a time, on any goroutine.
package buffer

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// A Buffer is a slice whose capacity must not change while it is owned.
type Buffer struct {
	B []byte
	// Holders counts the owners of a buffer that is shared read-only. The last one releases it.
	Holders atomic.Int32
	pinned  atomic.Bool
}

// Sizes run 64, 96, 128, 192 and so on, to 2 MiB. Larger buffers are left to the collector.
const (
	smallestBits = 6
	classes      = 31
	classesTried = 4
)

var pools [classes]sync.Pool

func classOf(size int) int {
	if size <= 1<<smallestBits {
		return 0
	}
	top := bits.Len(uint(size-1)) - 1
	return 2*(top-smallestBits) + 1 + (size-1)>>(top-1)&1
}

// Get returns an empty buffer with room for at least size bytes, and at most about four times that.
func Get(size int) *Buffer {
	class := classOf(size)
	// Using a larger buffer that lies idle keeps each size from building a stock of its own.
	for larger := class; larger < min(class+classesTried, classes); larger++ {
		if b, ok := pools[larger].Get().(*Buffer); ok {
			return b
		}
	}
	if class < classes {
		size = (2 + class&1) << (smallestBits - 1 + class/2)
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

// Release gives the buffer up. A nil buffer is allowed.
func (b *Buffer) Release() {
	if b == nil || b.pinned.Load() {
		return
	}
	if class := classOf(cap(b.B)); class < classes {
		b.B = b.B[:0]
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
