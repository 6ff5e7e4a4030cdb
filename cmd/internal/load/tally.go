package load

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// longestLatency is the top of the histogram, which counts anything longer as this.
const longestLatency = time.Hour

func newHistogram() *hdrhistogram.Histogram {
	const significantDigits = 3
	return hdrhistogram.New(1, int64(longestLatency), significantDigits)
}

// A tally counts for a share of the connections. There is one for each reactor, since a histogram for each
// connection would take gigabytes. Its methods need the lock held, which also guards its connections.
type tally struct {
	mu sync.Mutex
	Counts
	firstProblem error
	latencies    *hdrhistogram.Histogram

	// Replies that were sent and read together have one latency, and enter the histogram together.
	repeated time.Duration
	repeats  int64
}

func newTallies(n int) []tally {
	tallies := make([]tally, n)
	for i := range tallies {
		tallies[i].latencies = newHistogram()
	}
	return tallies
}

func (t *tally) count(v verdict, latency time.Duration, why error) {
	switch v {
	case right:
		t.Right++
		if latency != t.repeated {
			t.flush()
			t.repeated = latency
		}
		t.repeats++
	case busy:
		t.Busy++
	case wrong:
		t.Wrong++
		t.note(why)
	}
}

func (t *tally) note(problem error) {
	if t.firstProblem == nil {
		t.firstProblem = problem
	}
}

func (t *tally) flush() {
	if t.repeats > 0 {
		_ = t.latencies.RecordValues(int64(min(max(t.repeated, 0), longestLatency)), t.repeats) // it is in range
		t.repeats = 0
	}
}
