package session

import (
	"testing"
	"time"
)

// A turn that is held up takes its sample with the time of its start, and the peer has drained the kernel by then.
func TestAPeerThatDrainedTheKernelDuringOurStallIsNotLate(t *testing.T) {
	const timeout, stall = time.Second, 5 * time.Second
	for _, before := range []int{-1, 5000} {
		var c writeClock
		c.watch(timeout, 0)
		c.queued = before
		turn := c.sampleDue
		c.sample(0, turn)
		c.sampleDue = turn + samplePeriod(timeout)
		if c.sample(0, turn+stall); turn+stall-c.last >= timeout {
			t.Errorf("after a sample of %d, the peer is blamed for %v", before, turn+stall-c.last)
		}
	}
}
