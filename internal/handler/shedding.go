package handler

import (
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/mono"
)

const (
	// cheapRequest is a handler's time up to which refusing its request would save next to nothing.
	cheapRequest = time.Microsecond
	// Credit is the time by which handlers have been cheaper than that. A lost time slice does not use it up.
	enoughCredit, mostCredit = 10 * time.Millisecond, 50 * time.Millisecond
	// cheapFor is how long that holds while no job ends, as when every worker is stuck.
	cheapFor = 5 * time.Millisecond
)

// A thrift knows when refusing overdue requests would cost as much as running them. An overload then stays one, and
// would have nearly all refused. Any goroutine may use it, and an update that is lost in a race does no harm.
type thrift struct{ credit, cheapUntil atomic.Int64 }

func (t *thrift) learn(job *handoff.Job) {
	credit := time.Duration(t.credit.Load())
	if job.Err == nil {
		credit = min(max(credit+time.Duration(job.Finished)*cheapRequest-(job.Ended-job.Started), 0), mostCredit)
		t.credit.Store(int64(credit))
	}
	if credit >= enoughCredit {
		t.cheapUntil.Store(int64(job.Ended + cheapFor))
	} else {
		t.cheapUntil.Store(0)
	}
}

// Overdue reports whether the task has waited past MaxQueueWait, and should be refused.
func (t Task) Overdue(now mono.Time) bool {
	e := t.Conn.endpoint.Load()
	return t.Job.Kind == handoff.Requests && now-t.Job.Arrived > e.MaxQueueWait &&
		now >= mono.Time(e.Host.thrift.cheapUntil.Load())
}
