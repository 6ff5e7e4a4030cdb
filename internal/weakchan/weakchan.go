// Package weakchan is a weak pointer for channels.
package weakchan

import (
	"unsafe"
	"weak"
)

// A Pointer refers to a channel without keeping it alive, so that one that nobody can wait on any more need not be
// kept until it is time to close it. It relies on a channel being a pointer to one allocation.
type Pointer struct{ pointer weak.Pointer[byte] }

// Make returns a Pointer for c. Two of the same channel are equal.
func Make(c chan struct{}) Pointer { return Pointer{weak.Make(*(**byte)(unsafe.Pointer(&c)))} }

// Chan returns the channel, or nil once it has been collected.
func (w Pointer) Chan() chan struct{} {
	pointer := w.pointer.Value()
	return *(*chan struct{})(unsafe.Pointer(&pointer))
}
