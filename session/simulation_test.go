package session

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/guard"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

var (
	schedules = flag.Int("schedules", 10000, "how many random schedules TestSimulation runs")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first schedule")
)

// TestSimulation plays reactors, workers, kernel and peers for a few sessions that share a budget, one random step at
// a time. Then the accidents end, and everything must run to its end.
func TestSimulation(t *testing.T) {
	seen := runSeeds(t, *schedules, 100, (*world).playAccidents)
	for _, situation := range []string{
		"recall", "pause", "read after a pause", "undecoded", "withheld", "body", "push", "parallel", "delay",
		"push inside a batch",
		"stream waits", "late failure", "forgotten", "grant", "overdraft", "held job",
		"read timeout", "write timeout", "idle timeout", "heartbeat", "reset", "deaf",
		"switch", "start TLS", "hijacked input", "overtaken", "half-close", "stop", "orderly",
	} {
		if *schedules >= 10000 && seen[situation] == 0 {
			t.Errorf("no schedule reached %q", situation)
		}
	}
}

// runSeeds counts the situations that were reached. The sizes of pooled buffers steer a schedule, so it empties the
// pools before each group of seeds, and keeps the collector and other threads away from them in between.
func runSeeds(t *testing.T, count, group int, play func(*world)) map[string]int {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	seen, readBuffer := map[string]int{}, make([]byte, handoff.MaxRead)
	synctest.Test(t, func(t *testing.T) {
		for i := range count {
			if i%group == 0 {
				runtime.GC()
				runtime.GC()
			}
			seed := *firstSeed + uint64(i)
			w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), seen: seen, now: time.Second, readBuffer: readBuffer}
			if problem := w.run(play); problem != nil {
				t.Fatalf("seed %d (replay from -seed %d): %v", seed, seed-uint64(i%group), problem)
			}
		}
	})
	t.Log(seen)
	return seen
}

const longestStop = 5 * time.Second

type world struct {
	*rand.Rand
	seen       map[string]int
	now        mono.Time
	calm       bool // no more accidents
	calmSince  mono.Time
	wasFull    bool // the budget was, inside a turn
	readBuffer []byte

	config, second handoff.Config // the protocol that connections begin with, and the other
	largestRead    int
	largestReply   int
	budget         *memory.Budget
	ballast        int // of the budget, which stands for other connections
	guard          guard.Guard
	reactors       []*simReactor
	pool           simPool
	conns          []*simConn

	idleTurns int // of the reactors, since anything happened
}

type violation string

func must(ok bool, format string, args ...any) {
	if !ok {
		panic(violation(fmt.Sprintf(format, args...)))
	}
}

func pick[T any](w *world, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

// tryEach goes round from a random start until one step succeeds.
func tryEach[T any](w *world, all []T, step func(T) bool) bool {
	start := w.IntN(len(all) + 1)
	for i := range all {
		if step(all[(start+i)%len(all)]) {
			return true
		}
	}
	return false
}

func (w *world) run(play func(*world)) (problem any) {
	defer func() {
		problem = recover()
		if _, ours := problem.(violation); problem != nil && !ours {
			problem = fmt.Sprintf("%v\n%s", problem, debug.Stack())
		}
		for _, c := range w.conns {
			for _, d := range c.replies {
				d.call.abandon()
			}
		}
	}()
	play(w)
	for _, c := range w.conns {
		c.checkEnd()
	}
	for _, r := range w.reactors {
		r.account.Publish()
		must(!r.keeper.Waiting(), "a closed connection waits for memory")
	}
	if !reflect.DeepEqual(w.budget, memory.NewBudget(w.budget.Limit())) {
		return fmt.Sprintf("not everything was returned: %+v", w.budget)
	}
	return nil
}

func (w *world) build(budget, reactors, workers int) {
	w.budget = memory.NewBudget(budget)
	w.pool = simPool{w: w, line: w.newLine(), size: workers}
	for range reactors {
		w.reactors = append(w.reactors, newSimReactor(w))
	}
}

func (w *world) progress() { w.idleTurns = 0 }

func (w *world) passTime(d time.Duration) {
	w.now += d
	w.progress()
}

func (w *world) readSize() int {
	if !w.calm && w.oneIn(4) {
		return pick(w, 1, 7, 100, 1000)
	}
	return w.largestRead
}

func (w *world) noteGrant(grant memory.Grant) {
	if !grant.Overdraft {
		w.seen["grant"]++
		return
	}
	w.seen["overdraft"]++
	others := 0
	for _, c := range w.conns {
		if c.work != nil && c.work.input.grant.Overdraft {
			others++
		}
	}
	must(others == 0 || (others+1)*grant.Size <= w.budget.Limit()/8, "%d overdrafts at once", others+1)
}

// meanwhile lets the other goroutines run in the middle of a reactor's turn.
func (w *world) meanwhile() {
	if !w.calm && w.oneIn(8) && !w.pool.step() {
		pick(w, w.conns...).advanceReply()
	}
}

func (w *world) randomConfigs() {
	timeout := func() time.Duration { return pick(w, mono.Never, mono.Never, 100*time.Millisecond) }
	first := handoff.Config{
		Codec: simCodec{}, MaxFrame: simMaxFrame, MaxQueueWait: pick(w, mono.Never, mono.Never, mono.Never, time.Hour),
		OneWay: w.oneIn(6), Inline: w.oneIn(8), Unordered: w.oneIn(5), Farewell: w.oneIn(5),
		RequestTimeout: timeout(), IdleTimeout: timeout(), ReadTimeout: timeout(), WriteTimeout: timeout(),
	}
	outbound := w.oneIn(8)
	if outbound {
		first.Inline, first.Duplex, first.OneWay, first.Unordered, first.Farewell = true, true, false, false, false
	}
	w.config, w.second = first, first
	for _, c := range [...]*handoff.Config{&w.config, &w.second} {
		c.MaxPending, c.Parallel = pick(w, 1, 600, 8<<10, 1<<20), pick(w, 1, 1, 3)
		if c.Hooks = pick(w, 0, handoff.OpenHook|handoff.DrainHook|handoff.CloseHook); outbound {
			c.Parallel, c.Hooks = 1, handoff.CloseHook
		}
	}
	if w.second.Codec = (simCodec{dialectBit}); outbound && w.oneIn(2) {
		w.second.HalfOpen, w.second.Hooks = true, handoff.DrainHook|handoff.CloseHook
	}
}

func (w *world) playAccidents() {
	w.randomConfigs()
	w.largestRead, w.largestReply = simMaxFrame, largeReply
	w.build(pick(w, 4*simMaxFrame, 1<<20, 1<<30), pick(w, 1, 1, 2), pick(w, 1, 3, 8))
	for range 1 + w.IntN(3) {
		var layer *simLayer
		if w.oneIn(4) {
			layer = &simLayer{shaking: true, recordSize: pick(w, 50, 1400, 16<<10)}
		}
		socket := simSocket{inputRoom: 64 << 10, outputRoom: pick(w, 10, 300, 16<<10, 1<<20)}
		var s script
		if w.config.Duplex {
			s = w.randomAnswers()
		} else {
			s = w.randomScript(layer != nil)
		}
		c := pick(w, w.reactors...).accept(s, socket, layer)
		c.driver.completes = w.oneIn(3)
	}
	w.setBallast(pick(w, 0, 0, 55, 80))
	for range w.IntN(400) {
		w.step()
	}
	w.calm, w.calmSince = true, w.now
	w.setBallast(pick(w, 0, 0, 55, 70))
	defer w.setBallast(0)
	for rounds := 0; w.unfinished(); rounds++ {
		must(rounds < 100000, "never ends")
		if !w.everyoneSteps() {
			w.wait()
		}
	}
}

func (w *world) setBallast(percent int) {
	account, bytes := memory.Account{Budget: w.budget}, w.budget.Limit()/100*percent
	account.AddInput(bytes - w.ballast)
	account.Publish()
	w.ballast = bytes
}

func (w *world) unfinished() bool {
	return slices.ContainsFunc(w.reactors, func(r *simReactor) bool { return len(r.conns)+r.mailbox.Len() > 0 }) ||
		slices.ContainsFunc(w.conns, func(c *simConn) bool {
			return slices.ContainsFunc(c.replies, func(d *simReply) bool { return !d.over })
		})
}

func (w *world) step() {
	c := pick(w, w.conns...)
	switch roll := w.IntN(200); {
	case roll < 25:
		if !c.send(pick(w, 1, 7, 100, 1000, simMaxFrame, simMaxFrame)) && c.socket.sent == len(c.input) && w.oneIn(8) {
			c.sendFIN()
		}
	case roll < 75:
		w.pool.step()
	case roll < 125:
		c.reactor.turn()
		return
	case roll < 145:
		c.take(pick(w, 1, 10, 1000, 1<<20, 1<<20))
	case roll < 168:
		c.advanceReply()
	case roll < 175:
		c.push()
	case roll < 180:
		_ = c.endDelay() || c.endHandshake(nil) || c.join() || c.env.Duplex && w.oneIn(4) && c.closeWrite()
	case roll < 196:
		w.passTime(pick(w, 100*time.Microsecond, time.Millisecond, 30*time.Millisecond))
	case !c.forgotten:
		c.accident()
	}
	w.progress()
}

func (c *simConn) accident() {
	switch w := c.w; w.IntN(16) {
	case 0:
		c.leave(syscall.ECONNRESET)
	case 1:
		c.leave(syscall.EPIPE)
	case 2:
		c.sendFIN()
	case 3, 4:
		w.seen["stop"]++
		c.stop(w.now + pick(w, 0, 50*time.Millisecond, longestStop))
	case 5:
		c.jobLimit = pick(w, 1, 8)
	case 6, 7:
		w.passTime(pick(w, 300*time.Millisecond, 6*time.Second))
	case 8, 9:
		w.setBallast(pick(w, 0, 55, 80, 101))
	case 10:
		c.endHandshake(errSim)
	default:
		if c.opened {
			c.interfere()
		}
	}
}

// interfere is what an application may do to a connection at any time.
func (c *simConn) interfere() {
	switch w := c.w; w.IntN(6) {
	case 0:
		c.interrupt(handoff.Event{Kind: handoff.CloseAsked})
	case 1:
		c.backlog.Change(handoff.Ended)
		c.interrupt(handoff.Event{Kind: handoff.AbortAsked, Err: fault.ErrAborted})
	case 2, 3:
		c.post(handoff.Event{Kind: handoff.HeartbeatSet, Interval: pick(w, 0, 50*time.Millisecond)})
	default:
		c.delay(pick(w, time.Millisecond, 50*time.Millisecond, mono.Never))
	}
}

func (w *world) everyoneSteps() (moved bool) {
	for _, c := range w.conns {
		c.socket.outputRoom = max(c.socket.outputRoom, 4<<10) // only to get on
		moved = slices.Contains([]bool{
			c.peerSteps(), c.endHandshake(nil), c.endDelay(), c.advanceReply(), w.pool.step(), c.join(),
			c.env.HalfOpen && c.sawEOF && c.closeWrite(),
		}, true) || moved
	}
	if moved {
		w.progress()
	}
	for _, r := range w.reactors {
		moved = r.turn() || moved
	}
	return moved
}

// peerSteps is as unhelpful as a peer may be: a back end reads only when it has sent all that it has, the peer of
// a half-closed connection waits for that close, and some never end their input at a stop.
func (c *simConn) peerSteps() bool {
	k := &c.socket
	sentAll := k.sent == len(c.input)
	waits := (c.halfClosed && k.shut < ShutWrite) || c.stopped && !c.wasHijacked && len(c.input)%2 == 0
	sent := c.send(simMaxFrame) || sentAll && !waits && c.sendFIN()
	return (!c.env.Duplex || sentAll || k.finSent || c.w.budget.Tight()) && c.take(1<<20) || sent
}

// wait is the only use of time once all is calm. It needs a reason: whatever needs a timeout is stuck.
func (w *world) wait() {
	for _, c := range w.conns {
		if c.hasForgotten() && (c.Load().Paused || !c.socket.finSent) && !c.socket.gone {
			c.leave(syscall.EPIPE) // it gives up, and a keep-alive finds it gone even if its end of input is stuck
			return
		}
	}
	next, reason := mono.Never, false
	for _, r := range w.reactors {
		next = min(next, r.nextTimer())
		reason = reason || r.holding() || r.keeper.Waiting() && w.now < w.sweptBy()
		for _, c := range r.conns {
			reason = reason || c.Phase() == Lingering || w.now < c.delayedUntil || c.hasForgotten() ||
				c.work != nil && c.work.reading.lookedAt != 0 ||
				c.stopped && c.Phase() <= Open && !c.socket.finSent && w.now < c.stoppedAt+longestStop
		}
	}
	if !reason || next == mono.Never {
		for _, c := range w.conns {
			must(c.forgotten, "stuck in phase %d with %+v", c.Phase(), c.Load())
		}
	}
	w.passTime(next - w.now)
}

// sweptBy is when each reactor must have noticed the memory that others have freed.
func (w *world) sweptBy() mono.Time {
	latest := w.calmSince
	for _, c := range w.conns {
		latest = max(latest, c.active)
	}
	return latest + 2*sweepPeriod
}

func (c *simConn) hasForgotten() bool {
	return slices.ContainsFunc(c.replies, func(d *simReply) bool { return d.over && !d.Claimed() })
}
