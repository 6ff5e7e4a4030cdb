//go:build linux

package uring

import (
	"math/bits"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// BufferSize is the most that one completion receives. It is a cache line short of a page, or the starts of all
	// buffers would compete for one cache set.
	BufferSize    = 4<<10 - 64
	fewestBuffers = 2
	mostBuffers   = 512
)

// buffers is the memory that the kernel picks from when input arrives, so that an idle socket holds none.
type buffers struct {
	memory   []byte
	provided []providedBuffer
	spent    []uint16 // reported by Next, and not provided again yet
	filled   int      // taken by the kernel, and not provided again yet
}

func (r *Ring) provideBuffers(size int) error {
	count := min(max(size/BufferSize, fewestBuffers), mostBuffers)
	count = 1 << (bits.Len(uint(count)) - 1)
	listSize := count * int(unsafe.Sizeof(providedBuffer{}))
	list, err := r.mmap(-1, 0, listSize, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	if r.memory, err = r.mmap(-1, 0, count*BufferSize, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS); err != nil {
		return err
	}
	r.provided, r.filled = unsafe.Slice(at[providedBuffer](list, 0), count), count
	for id := range count {
		r.spent = append(r.spent, uint16(id))
	}
	r.Refill()
	registration := bufferRegistration{address: addressOf(&list[0]), entries: uint32(count)}
	return r.register(registerBufferRing, unsafe.Pointer(&registration), 1)
}

// Data is what a Receive with a positive result has read. It is the caller's until Refill.
func (r *Ring) Data(c Completion) []byte {
	return r.memory[int(c.buffer)*BufferSize:][:c.Result:c.Result]
}

// Refill gives the kernel back the buffers of the completions taken so far. Not calling it stops all receiving
// within one ring's worth of bytes.
func (r *Ring) Refill() {
	if r.err != nil {
		return
	}
	tail := r.provided[0].tail
	for _, id := range r.spent {
		entry := &r.provided[int(tail)&(len(r.provided)-1)]
		entry.address, entry.length, entry.id = addressOf(&r.memory[int(id)*BufferSize]), BufferSize, id
		tail++
	}
	r.provided[0].tail = tail // needs no fence: the kernel reads it on this thread
	r.filled -= len(r.spent)
	r.spent = r.spent[:0]
}

func (b *buffers) noteBuffer(c completion) {
	if c.flags&completedBuffer != 0 {
		b.filled++
	}
}

func (b *buffers) buffersLow() bool { return b.filled > len(b.provided)/2 }
