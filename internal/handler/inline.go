package handler

import (
	"runtime"
	"slices"
	"strings"

	"github.com/hsha-go/hsha/internal/guard"
)

// An InlineRunner runs jobs on a reactor.
type InlineRunner struct {
	next inlineRun
}

type inlineRun struct {
	runner Runner
	task   Task
}

//go:noinline
func (i *inlineRun) Run() {
	task := i.task
	i.task = Task{}
	i.runner.Run(task)
}

// Run does a job under the reactor's guard.
func (i *InlineRunner) Run(task Task, g *guard.Guard) Summary {
	i.next.task = task
	g.Run(&i.next)
	return i.next.runner.last
}

// TakeWoke reports whether a handler has said, since the last call, that it woke a goroutine.
func (i *InlineRunner) TakeWoke() (woke bool) {
	woke, i.next.runner.woke = i.next.runner.woke, false
	return woke
}

// calledInline reports whether the caller is a handler on a reactor, as opposed to a goroutine that it has started.
func calledInline() bool {
	stack := make([]uintptr, 512)
	return slices.ContainsFunc(stack[:runtime.Callers(2, stack)], func(pc uintptr) bool {
		return strings.HasSuffix(runtime.FuncForPC(pc-1).Name(), "handler.(*inlineRun).Run")
	})
}
