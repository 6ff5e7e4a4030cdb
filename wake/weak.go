package wake

import (
	"unsafe"
	"weak"
)

// A WeakChan refers to a channel without keeping it alive, so that one that nobody can wait on any more need not be
// kept until it is time to close it. It relies on a channel being a pointer to one allocation.
type WeakChan struct{ pointer weak.Pointer[byte] }

// Weaken returns a WeakChan for c. Two of the same channel are equal.
func Weaken(c chan struct{}) WeakChan { return WeakChan{weak.Make(*(**byte)(unsafe.Pointer(&c)))} }

// Chan returns the channel, or nil once it has been collected.
func (w WeakChan) Chan() chan struct{} {
	pointer := w.pointer.Value()
	return *(*chan struct{})(unsafe.Pointer(&pointer))
}
