package transport

import (
	"math/bits"
	"sync"
	"time"

	"github.com/hsha-go/hsha/internal/handoff"
	eventloop "github.com/hsha-go/hsha/io/reactor"
)

// Counters is one part of what hsha.Stats sums and documents.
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

// counters are a reactor's own, and a copy that any goroutine may load.
type counters struct {
	Counters
	mu        sync.Mutex
	published Counters
}

func (c *counters) publish() {
	c.mu.Lock()
	c.published = c.Counters
	c.mu.Unlock()
}

func (c *counters) load(loop *eventloop.Loop) Counters {
	c.mu.Lock()
	defer c.mu.Unlock()
	loaded := c.published
	loaded.Wakeups, loaded.Stalled = loop.Signal().Rings(), loop.Stalled()
	return loaded
}

func (c *counters) countJob(job *handoff.Job) {
	if job.Finished == 0 || job.Repeat {
		return
	}
	c.Requests += uint64(job.Finished)
	c.QueueWait.observe(job.Started-job.Arrived, job.Finished)
	if job.Err == nil {
		c.HandlerTime.observe((job.Ended-job.Started)/time.Duration(job.Finished), job.Finished)
	}
}

// A Histogram is converted to hsha's.
type Histogram struct {
	Counts [14]uint64
	Sum    time.Duration
}

// FirstBucketBits makes the first bucket end at about 1 µs. Each of the others spans four times the last.
const FirstBucketBits = 10

func (h *Histogram) observe(each time.Duration, count int) {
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
