package workers

import (
	"runtime"
	"slices"
	"strings"

	"github.com/hsha-go/hsha/internal/fifo"
	"github.com/hsha-go/hsha/internal/guard"
	"github.com/hsha-go/hsha/internal/memory"
)

// An Inline stands in for the pool on one reactor, which runs its tasks itself.
type Inline struct {
	line   line
	urgent fifo.Queue[Task] // free memory instead of taking it
	next   inlineRun
}

type inlineRun struct {
	runner runner
	task   Task
}

//go:noinline
func (i *inlineRun) Run() {
	task := i.task
	i.task = Task{}
	i.runner.run(task)
}

// NewInline returns an Inline for one reactor.
func NewInline(budget *memory.Budget) *Inline { return &Inline{line: line{budget: budget}} }

// Submit queues a task.
func (i *Inline) Submit(task Task) {
	if task.Conn.endpoint.Load().Duplex {
		i.urgent.Push(task)
	} else {
		i.line.ready.Push(task)
	}
}

// Run runs the queued tasks that the budget has room for. With reconsider it does as [Pool.Reconsider] first.
// It reports whether a handler has said that it woke a goroutine.
func (i *Inline) Run(g *guard.Guard, reconsider bool) (woke bool) {
	for i.urgent.Len() > 0 {
		i.next.task = i.urgent.Pop()
		g.Run(&i.next)
	}
	if reconsider {
		i.line.reconsider()
	}
	for front := i.line.front(); front != nil; front = i.line.front() {
		i.next.task = i.line.take(front)
		g.Run(&i.next)
		i.line.replySize.Add(i.next.runner.last.replySize)
	}
	woke, i.next.runner.woke = i.next.runner.woke, false
	return woke
}

// Holding reports whether tasks wait for memory.
func (i *Inline) Holding() bool { return i.line.held.Len() > 0 }

// calledInline reports whether the caller is a handler on a reactor, as opposed to a goroutine that it has started.
func calledInline() bool {
	stack := make([]uintptr, 512)
	return slices.ContainsFunc(stack[:runtime.Callers(2, stack)], func(pc uintptr) bool {
		return strings.HasSuffix(runtime.FuncForPC(pc-1).Name(), "workers.(*inlineRun).Run")
	})
}
