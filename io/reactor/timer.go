package reactor

import (
	"container/heap"
	"math"
	"time"

	"github.com/hsha-go/hsha/io/poller"
)

// A Timer calls a function on its loop. Starting and stopping one takes time logarithmic in the number running.
type Timer struct {
	loop     *Loop
	call     func()
	deadline time.Duration
	period   time.Duration
	index    int // in the heap, or stopped
}

const stopped = -1

// NewTimer returns a timer that is not running. Start it with [Timer.Reset] or [Timer.ResetAt].
func (l *Loop) NewTimer(f func()) *Timer { return &Timer{loop: l, call: f, index: stopped} }

// After calls f once, after the delay.
func (l *Loop) After(delay time.Duration, f func()) *Timer {
	t := l.NewTimer(f)
	t.Reset(delay)
	return t
}

// Every calls f once per period. Each tick is due one period after the last was due, so the timer does not drift;
// ticks missed while the loop was busy are skipped. It panics unless the period is positive.
func (l *Loop) Every(period time.Duration, f func()) *Timer {
	if period <= 0 {
		panic("reactor: period must be positive")
	}
	t := l.After(period, f)
	t.period = period
	return t
}

// Reset makes the timer due after the delay, whether it was running or not.
func (t *Timer) Reset(delay time.Duration) {
	now := t.loop.clock()
	t.ResetAt(now + min(delay, math.MaxInt64-now))
}

// ResetAt makes the timer due when [Loop.Now] reaches the deadline.
func (t *Timer) ResetAt(deadline time.Duration) {
	t.deadline = deadline
	if t.Running() {
		heap.Fix(&t.loop.timers, t.index)
	} else {
		heap.Push(&t.loop.timers, t)
	}
}

// DueBy is ResetAt, unless the timer is due by then already.
func (t *Timer) DueBy(deadline time.Duration) {
	if !t.Running() || deadline < t.deadline {
		t.ResetAt(deadline)
	}
}

// Running reports whether the timer will fire.
func (t *Timer) Running() bool { return t.index != stopped }

// Stop cancels the timer, if it is running.
func (t *Timer) Stop() {
	if t.Running() {
		heap.Remove(&t.loop.timers, t.index)
	}
}

func (l *Loop) runTimers() {
	// The count keeps a timer that restarts itself in the past from holding up the turn.
	for range len(l.timers) {
		if len(l.timers) == 0 || l.timers[0].deadline > l.now {
			return
		}
		t := l.timers[0]
		if t.period > 0 {
			t.ResetAt(l.now + t.period - (l.now-t.deadline)%t.period)
		} else {
			t.Stop()
		}
		t.call()
	}
}

func (l *Loop) untilNextTimer() time.Duration {
	if len(l.timers) == 0 {
		return poller.Forever
	}
	return max(l.timers[0].deadline-l.clock(), 0)
}

type timerHeap []*Timer

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return h[i].deadline < h[j].deadline }

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *timerHeap) Push(x any) {
	t := x.(*Timer)
	t.index = len(*h)
	*h = append(*h, t)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	t.index = stopped
	return t
}
