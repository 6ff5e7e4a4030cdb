package session

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var (
	schedules = flag.Int("schedules", 5000, "how many random schedules the simulation runs")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first schedule")
)

// TestSimulation plays reactor, workers and peers for a few sessions that share a budget, one random step at a time.
// Replay a failure with -seed N -schedules 1; one that depends on a pooled buffer's size needs the earlier seeds too.
func TestSimulation(t *testing.T) {
	seen := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+uint64(*schedules); seed++ {
		if problem := simulate(seed, seen); problem != nil {
			t.Fatalf("seed %d: %v", seed, problem)
		}
	}
	t.Log(seen)
	for _, situation := range []string{
		"recall", "pause", "reserve", "undecoded", "body", "push", "timeout", "reset", "orderly", "parallel", "deaf",
	} {
		if *schedules >= 1000 && seen[situation] == 0 {
			t.Errorf("no schedule reached %q", situation)
		}
	}
}

type world struct {
	*rand.Rand
	seen    map[string]int
	now     Time
	account Account
	env     Env
	conns   []*simConn
	events  []simEvent // on their way to the reactor
	calm    bool       // no more accidents: everything must now run to its end
}

type simEvent struct {
	conn *simConn
	Event
}

func simulate(seed uint64, seen map[string]int) (problem any) {
	defer func() { problem = recover() }()
	w := newWorld(seed, seen)
	for range w.IntN(300) {
		w.step()
	}
	w.calm = true
	for rounds := 0; slices.ContainsFunc(w.conns, (*simConn).unfinished) || len(w.events) > 0; rounds++ {
		must(rounds < 100000, "never ends")
		if !w.everyoneSteps() {
			w.waitOutLinger()
		}
	}
	for _, c := range w.conns {
		c.checkEnd()
	}
	w.account.Publish()
	budget := w.account.Budget
	must(budget.Used() == 0 && budget.output.Load() == 0, "%d bytes were never returned", budget.Used())
	must(budget.ReserveFree(), "the reserve was never returned")
	return nil
}

func must(ok bool, format string, args ...any) {
	if !ok {
		panic(fmt.Sprintf(format, args...))
	}
}

func pick[T any](w *world, choices ...T) T { return choices[w.IntN(len(choices))] }

func newWorld(seed uint64, seen map[string]int) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), seen: seen, now: time.Second}
	w.account.Budget = NewBudget(pick(w, 4*simMaxFrame, 1<<30))
	timeout := func() time.Duration { return pick(w, 0, 0, 100*time.Millisecond) }
	w.env = Env{
		Config: Config{
			Codec: simCodec{}, MaxFrame: simMaxFrame, MaxPending: pick(w, 1, 600, 8<<10, 1<<20), Parallel: pick(w, 1, 1, 3),
			ExactArrival: w.IntN(4) == 0, Inline: w.IntN(8) == 0,
			Hooks:       pick(w, 0, OpenHook|DrainHook|CloseHook),
			IdleTimeout: timeout(), ReadTimeout: timeout(), WriteTimeout: timeout(),
		},
		Account: &w.account, OnPanic: func(*PanicError) {}, OnPause: func() { seen["pause"]++ },
	}
	for range 1 + w.IntN(3) {
		c := newSimConn(w)
		w.conns = append(w.conns, c)
		c.settle()
	}
	return w
}

func (w *world) step() {
	c := pick(w, w.conns...)
	switch roll := w.IntN(200); {
	case roll < 40:
		c.read()
	case roll < 100:
		c.work()
	case roll < 135:
		w.deliver()
	case roll < 160:
		c.write()
	case roll < 175:
		c.advanceDeferred()
	case roll < 183:
		c.push()
	case roll < 197:
		w.passTime(pick(w, 100*time.Microsecond, time.Millisecond, 30*time.Millisecond))
	default:
		c.accident()
	}
}

func (w *world) everyoneSteps() (moved bool) {
	for _, c := range w.conns {
		moved = slices.Contains([]bool{c.read(), c.work(), c.write(), c.advanceDeferred(), w.deliver()}, true) || moved
	}
	return moved
}

// waitOutLinger is the only use of time once all is calm: anything else that needs a timeout is stuck.
func (w *world) waitOutLinger() {
	if !slices.ContainsFunc(w.conns, func(c *simConn) bool { return c.State() == Lingering }) {
		for _, c := range w.conns {
			must(!c.unfinished(), "stuck in state %d with %+v", c.State(), c.Load())
		}
	}
	w.passTime(lingerLimit)
}

func (w *world) passTime(d time.Duration) {
	w.now += d
	for _, c := range w.conns {
		if c.reviewing {
			if c.reviewing = c.Review(w.now); !c.NeedsReview() {
				w.seen["recall"]++
				c.settle()
			}
		}
		if w.now >= c.status.Deadline {
			c.tick()
		}
	}
}

func (w *world) deliver() bool {
	if len(w.events) == 0 {
		return false
	}
	next := w.events[0]
	w.events = w.events[1:]
	if next.Kind == CloseAsked {
		next.conn.noteCutoff()
	}
	if next.Kind == ReplyDone && w.account.Budget.Exhausted() {
		next.conn.lossy = true
	}
	next.conn.Apply(&next.Event, w.now)
	next.conn.settle()
	return true
}

// wakeStarved does what a reactor does when memory comes free. Nothing else looks at a session without news for it.
func (w *world) wakeStarved() {
	w.account.Publish()
	budget := w.account.Budget
	for _, c := range w.conns {
		if c.status.Starved && (!budget.Tight() || budget.ReserveFree() && c.WantsReserve()) {
			before := c.Load()
			c.settleAlone()
			w.account.Publish()
			again := c.status.Starved && (!budget.Tight() || budget.ReserveFree() && c.WantsReserve())
			must(!again || c.Load() != before, "waking it changes nothing, so the reactor would spin")
		}
	}
}
