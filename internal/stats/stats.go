// Package stats is the figures that the engine gathers, which package hsha sums and documents.
package stats

import (
	"math/bits"
	"time"
)

// Counters is one part of hsha.Stats.
type Counters struct {
	Listeners, Conns, Queued, Workers          int
	Buffered                                   int64
	Stalled                                    time.Duration
	Accepted, Requests, Busy, Panics, Timeouts uint64
	BytesRead, BytesWritten                    uint64
	Pauses, Wakeups, DroppedPackets            uint64
	Closes                                     [len(closeKinds) + 1]uint64
	QueueWait, HandlerTime, LoopLag            Histogram
}

// A Histogram is converted to hsha's.
type Histogram struct {
	Counts [14]uint64
	Sum    time.Duration
}

// FirstBucketBits makes the first bucket end at about 1 µs. Each of the others spans four times the last.
const FirstBucketBits = 10

// Observe adds count times of the same length.
func (h *Histogram) Observe(each time.Duration, count int) {
	each = max(each, 0)
	bucket := (bits.Len64(uint64(each)>>FirstBucketBits) + 1) / 2
	h.Counts[min(bucket, len(h.Counts)-1)] += uint64(count)
	h.Sum += each * time.Duration(count)
}

// ConnInfo is converted to hsha's.
type ConnInfo struct {
	ID                      uint64
	Remote, Local, State    string
	Reactor, Requests       int
	InputBytes, OutputBytes int
	Idle                    time.Duration
}
