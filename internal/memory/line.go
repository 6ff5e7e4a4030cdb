package memory

import (
	"time"

	"github.com/hsha-go/hsha/internal/fifo"
)

// A Demand is what a [Line] knows of a job.
type Demand struct {
	// Arrived is when its first request did.
	Arrived time.Duration
	// Reply is the size of its connection's recent replies.
	Reply Estimate
	// Exempt says that it runs no handler of a request, and so need not wait.
	Exempt bool
}

type queued[T any] struct {
	job T
	Demand
}

// A Line is the jobs that wait to start, in the order pushed. One whose reply the budget has no room for is held, so
// that those with smaller replies go on. It is for one goroutine at a time.
type Line[T any] struct {
	Budget *Budget
	// OnHold is told of a job that is held while no other is. [Line.Reconsider] is due now and again from then on.
	OnHold func(T)

	ready, held fifo.Queue[queued[T]]
	heldFirst   bool // the job that Advance has found is a held one
	forced      bool // the first ready job starts whatever the budget says
	// forcedAt is the budget's use when that last happened, and passed how often it has not since.
	forcedAt int64
	passed   int
	reserve  Reserve
	// replySize stands in for that of a connection that has had no reply yet.
	replySize Estimate
}

// Push adds a job.
func (l *Line[T]) Push(job T, d Demand) { l.ready.Push(queued[T]{job, d}) }

// Ready counts the jobs that wait only for a worker.
func (l *Line[T]) Ready() int { return l.ready.Len() }

// Held counts those that wait for memory.
func (l *Line[T]) Held() int { return l.held.Len() }

// Learn takes in the size of a finished job's replies.
func (l *Line[T]) Learn(replySize int) { l.replySize.Add(replySize) }

func (l *Line[T]) expected(d Demand) int {
	switch {
	case d.Exempt:
		return 0
	case d.Reply.Measured():
		return d.Reply.Size()
	}
	guess := min(l.replySize.Size(), l.Budget.Limit()/64)
	if l.Budget.Tight() && l.Budget.PeersCanHelp() { // it may be one more stream, which no job's reply size shows
		return max(guess, HandlerCost+KernelCost)
	}
	return guess
}

func (l *Line[T]) mayRun(d Demand) bool {
	return d.Exempt || !l.Budget.Tight() || l.Budget.MayRun(l.expected(d), d.Reply.Measured())
}

// Advance holds jobs back until one that may start is first, and reports whether there is such a job for Take.
func (l *Line[T]) Advance() bool {
	if l.heldFirst = l.held.Len() > 0 && l.mayRun(l.held.At(0).Demand); l.heldFirst {
		return true
	}
	for l.ready.Len() > 0 {
		d := l.ready.At(0).Demand
		if l.forced || l.mayRun(d) || !d.Reply.Measured() && l.reserve.Admits(l.Budget, d.Arrived) {
			return true
		}
		if l.held.Push(l.ready.Pop()); l.held.Len() == 1 {
			l.OnHold(l.held.At(0).job)
		}
	}
	return false
}

// Take removes the job that Advance has just found. It also returns the memory that its reply is likely to take.
func (l *Line[T]) Take() (job T, replySize int) {
	from := &l.ready
	if l.forced = false; l.heldFirst {
		from = &l.held
	}
	first := from.Pop()
	return first.job, l.expected(first.Demand)
}

// Reconsider looks at every held job again. If no peer's reading could free the memory, one runs all the same:
// each time if the last one left nothing behind, and else seldom.
func (l *Line[T]) Reconsider() {
	const seldom = 20
	if l.held.Len() > 0 && l.ready.Len() == 0 && !l.Budget.PeersCanHelp() {
		if l.passed++; l.Budget.Used() <= l.forcedAt || l.passed >= seldom || l.forcedAt == 0 {
			l.ready.Push(l.held.Pop())
			l.forced, l.forcedAt, l.passed = true, l.Budget.Used(), 0
		}
	}
	// Among the ready, those of unknown size pass for newcomers, so only one goes there. The rest leave in their turn.
	unknown := false
	l.held.Keep(func(q queued[T]) bool {
		if !l.mayRun(q.Demand) || unknown && !q.Reply.Measured() {
			return true
		}
		unknown = unknown || !q.Reply.Measured()
		l.ready.Push(q)
		return false
	})
}

// Remove takes out the jobs that match, and returns them.
func (l *Line[T]) Remove(match func(T) bool) (removed []T) {
	keep := func(q queued[T]) bool {
		goes := match(q.job)
		if goes {
			removed = append(removed, q.job)
		}
		return !goes
	}
	l.held.Keep(keep)
	l.ready.Keep(keep)
	return removed
}
