package workers

import (
	"github.com/hsha-go/hsha/internal/fifo"
	"github.com/hsha-go/hsha/internal/guard"
	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/internal/memory"
)

// An Inline stands in for the pool on one reactor, which runs its tasks itself.
type Inline struct {
	line   memory.Line[handler.Task]
	urgent fifo.Queue[handler.Task] // free memory instead of taking it
	runner handler.InlineRunner
}

// NewInline returns an Inline for one reactor.
func NewInline(budget *memory.Budget) *Inline { return &Inline{line: newLine(budget)} }

// Submit queues a task.
func (i *Inline) Submit(task handler.Task) {
	if task.Conn.Endpoint().Duplex {
		i.urgent.Push(task)
	} else {
		i.line.Push(task, task.Job.Demand())
	}
}

// Run runs the queued tasks that the budget has room for. With reconsider it does as [Pool.Reconsider] first.
// It reports whether a handler has said that it woke a goroutine.
func (i *Inline) Run(g *guard.Guard, reconsider bool) (woke bool) {
	for i.urgent.Len() > 0 {
		i.runner.Run(i.urgent.Pop(), g)
	}
	if reconsider {
		i.line.Reconsider()
	}
	for i.line.Advance() {
		task, _ := i.line.Take()
		i.line.Learn(i.runner.Run(task, g).ReplySize)
	}
	return i.runner.TakeWoke()
}

// Holding reports whether tasks wait for memory.
func (i *Inline) Holding() bool { return i.line.Held() > 0 }
