// Package sharing is what the processes that accept from one listener have to agree on.
package sharing

// Sharer is implemented by a listener that several processes accept from, to spread the connections evenly.
// The accepting reactor calls both methods, so they must not block.
type Sharer interface {
	// MayAccept reports whether this process should take the next connection. After false it is asked again every
	// millisecond for as long as a connection waits. A process at its connection limit is not asked.
	MayAccept() bool
	// Accepted reports that this process took one.
	Accepted()
}
