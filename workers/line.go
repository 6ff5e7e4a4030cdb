package workers

import (
	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/fifo"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

// A line is the tasks that wait for a worker, in the order submitted. One whose reply the budget has no room for
// steps aside, so that those with smaller replies go on.
type line struct {
	budget *memory.Budget
	ready  fifo.Queue[Task]
	held   fifo.Queue[Task]
	forced bool // the first ready task starts whatever the budget says
	// forcedAt is the budget's use when that last happened, and passed how often it has not since.
	forcedAt int64
	passed   int
	reserve  memory.Reserve
	// replySize stands in for that of a connection that has had no reply yet.
	replySize memory.Estimate
}

// expected is the memory that a task's reply is likely to take.
func (l *line) expected(t Task) int {
	if t.Job.Kind != handoff.Requests {
		return 0
	}
	if t.Job.Expected.Measured() {
		return t.Job.Expected.Size()
	}
	guess := min(l.replySize.Size(), l.budget.Limit()/64)
	if l.budget.Tight() && l.budget.PeersCanHelp() { // it may be one more stream, which no job's reply size shows
		return max(guess, memory.HandlerCost+memory.KernelCost)
	}
	return guess
}

func (l *line) mayRun(t Task) bool {
	return t.Job.Kind != handoff.Requests || t.Job.Err != nil || l.budget.MayRun(l.expected(t), t.Job.Expected.Measured())
}

// front returns the queue whose first task may start now, or nil.
func (l *line) front() *fifo.Queue[Task] {
	if l.held.Len() > 0 && l.mayRun(l.held.At(0)) {
		return &l.held
	}
	for l.ready.Len() > 0 {
		t := l.ready.At(0)
		if l.forced || l.mayRun(t) || !t.Job.Expected.Measured() && l.reserve.Admits(l.budget, t.Job.Arrived) {
			return &l.ready
		}
		if l.held.Push(l.ready.Pop()); l.held.Len() == 1 {
			l.held.At(0).Conn.Post(handoff.Event{Kind: handoff.Nudge}) // some reactor must see to it
		}
	}
	return nil
}

func (l *line) take(front *fifo.Queue[Task]) Task {
	l.forced = false
	return front.Pop()
}

// reconsider looks at every held task again. If no peer's reading could free the memory, one runs all the same:
// each time if the last one left nothing behind, and else seldom.
func (l *line) reconsider() {
	const seldom = 20
	if l.held.Len() > 0 && l.ready.Len() == 0 && !l.budget.PeersCanHelp() {
		if l.passed++; l.budget.Used() <= l.forcedAt || l.passed >= seldom || l.forcedAt == 0 {
			l.ready.Push(l.held.Pop())
			l.forced, l.forcedAt, l.passed = true, l.budget.Used(), 0
		}
	}
	// Among the ready, those of unknown size pass for newcomers, so only one goes there. The rest leave in their turn.
	unknown := false
	l.held.Keep(func(t Task) bool {
		if !l.mayRun(t) || unknown && !t.Job.Expected.Measured() {
			return true
		}
		unknown = unknown || !t.Job.Expected.Measured()
		l.ready.Push(t)
		return false
	})
}

// takeOverdue removes the tasks that have waited too long.
func (l *line) takeOverdue(now mono.Time) (overdue []Task) {
	inTime := func(t Task) bool {
		if t.overdue(now) {
			overdue, t.Job.Err = append(overdue, t), fault.ErrBusy
			return false
		}
		return true
	}
	l.held.Keep(inTime)
	l.ready.Keep(inTime)
	return overdue
}
