package session

import (
	"flag"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

var crowds = flag.Int("crowds", 60, "how many random crowds TestCrowd runs")

const (
	crowdTick = 20 * time.Millisecond
	// Slow peers speed up at slowUntil, so that a crowd ends in good time.
	slowUntil = 4 * memory.Patience
	pingSize  = 100
	pingTurns = 3
)

// TestCrowd has up to hundreds of peers ask for several times the budget. Timeouts are off, so only the memory policy
// can get rid of those that trickle or stall, and they stay until all others are done. It checks that:
//
//   - The memory in use never passes twice the budget, beside the KernelCost of each peer that is behind. The workers
//     are no more than could fill the budget with one reply each, since nothing tells the size of a first reply.
//   - Every fast or slow peer gets all its replies, and there is no 2 × Patience in which none of them moves.
//     That includes those whose TCP backs off after a lost segment.
//   - A small request is answered in pingTurns turns, while a worker and a 32nd of the budget are free. On a new
//     connection that takes one more condition: that it does not come along with other first requests.
func TestCrowd(t *testing.T) {
	seen := runSeeds(t, *crowds, 1, (*world).playCrowd)
	for _, situation := range []string{"grant", "overdraft", "held job", "eviction", "ping while tight", "lost segment"} {
		if *crowds >= 60 && seen[situation] == 0 {
			t.Errorf("no crowd reached %q", situation)
		}
	}
}

// A pace is how a peer sends and reads.
type pace uint8

const (
	fast      pace = iota
	slow           // but at least twice as fast as what counts as progress
	trickling      // a byte now and then, after a fast start
	stalled        // after a fast start
)

type crowdPeer struct {
	*simConn
	errand string
	pace   pace
	start  int // bytes that it moves before it trickles or stalls
	step   int // bytes that it moves at a time, if slow
	period time.Duration
	due    mono.Time
	loses  bool // a segment, after its start, which it sends again at slowUntil
}

// move sends and reads for one tick.
func (p *crowdPeer) move() (moved bool) {
	k, now, most := &p.socket, p.w.now, 1<<20
	if k.lost = p.loses && k.sent > p.start && k.sent < len(p.input) && now < slowUntil; k.lost {
		p.w.seen["lost segment"]++
		p.take(most)
		return true
	}
	switch left := p.start - k.sent - k.acked; {
	case p.pace == fast || p.pace == slow && now >= slowUntil:
	case p.pace != slow && left > 0:
		most = left
	case p.pace == stalled || now < p.due:
		return false
	default:
		p.due, most = now+p.period, p.step
	}
	sent := p.send(most) || k.sent == len(p.input) && p.pace <= slow && p.sendFIN()
	return p.take(most) || sent
}

type crowd struct {
	*world
	peers    []*crowdPeer
	pings    []*ping
	lastMove mono.Time // of a peer that is fast or slow
}

// errand returns a script of a random kind, which moves about size bytes.
func (w *world) errand(size int) (name string, s script) {
	r := scripted{kind: plain, replySize: 10, takes: pick(w, 0, 0, 200*time.Millisecond)}
	switch name = pick(w, "download", "frame", "echo", "body", "stream", "deferred", "pipeline"); name {
	case "download":
		r.replySize = size
		s.add(r, 10)
		s.add(r, 10)
	case "frame":
		s.add(r, size)
	case "echo":
		r.replySize = size
		s.add(r, size)
	case "body":
		r.kind, r.defers, r.inHandler, r.readsBody = upload, true, true, true
		s.add(r, 10, slices.Repeat([]int{size / 16}, 16)...)
	case "stream":
		r.defers, r.inHandler, r.chunks, r.chunkSize = true, true, 8, size/8
		s.add(r, 10)
	default:
		r.defers, r.replySize, r.takes = name == "deferred", size/16, 0
		for range 16 {
			s.add(r, 100)
		}
	}
	return name, s
}

func (w *world) playCrowd() {
	const maxFrame = 256 << 10
	budget := pick(w, 4<<20, 8<<20)
	w.config = handoff.Config{
		Codec: simCodec{}, MaxFrame: maxFrame, MaxPending: pick(w, 64<<10, 256<<10), Parallel: 1,
		MaxQueueWait: mono.Never, RequestTimeout: mono.Never,
		IdleTimeout: mono.Never, ReadTimeout: mono.Never, WriteTimeout: mono.Never,
	}
	w.second = w.config
	w.calm, w.largestRead, w.largestReply = true, handoff.MaxRead, pick(w, 60<<10, 120<<10, 250<<10)
	w.build(budget, pick(w, 1, 2), pick(w, 8, min(32, budget/w.largestReply)))
	cr := &crowd{world: w, lastMove: w.now}
	arrivals := cr.plan(budget * pick(w, 2, 4) / w.largestReply)
	regular := cr.connectPing(200)
	regular.ask()
	cr.tick()
	for tick := 0; len(arrivals) > 0 || slices.ContainsFunc(cr.peers, (*crowdPeer).awaited); tick++ {
		for len(arrivals) > 0 && arrivals[0].due <= w.now {
			cr.connect(arrivals[0])
			arrivals = arrivals[1:]
		}
		if tick%25 == 0 {
			regular.ask()
			cr.connectPing(1).ask()
		}
		cr.tick()
	}
	for _, c := range w.conns {
		c.leave(syscall.ECONNRESET)
	}
	for cr.lastMove = w.now; w.unfinished(); {
		cr.tick()
	}
}

type arrival struct {
	crowdPeer
	script script
}

// plan makes a crowd of a few kinds of peer, who come all at once or over some seconds.
func (cr *crowd) plan(count int) (arrivals []*arrival) {
	w, kinds := cr.world, 1+cr.IntN(3)
	for range kinds {
		errand, s := w.errand(w.largestReply)
		paces := pick(w, []pace{fast}, []pace{slow}, []pace{slow, stalled}, []pace{fast, slow, trickling, stalled})
		spread, lossy := pick(w, 1, 3*time.Second), w.oneIn(3)
		for range count / kinds {
			p := crowdPeer{errand: errand, pace: pick(w, paces...), start: w.IntN(w.largestReply / 2), step: 1}
			p.due = w.now + time.Duration(w.Int64N(int64(spread)))
			if p.period = pick(w, 100*time.Millisecond, 500*time.Millisecond); p.pace == slow {
				p.loses = lossy && w.oneIn(2)
				p.step = pick(w, 2<<10, 8<<10, 50<<10) * int(p.period) / int(time.Second)
			}
			arrivals = append(arrivals, &arrival{p, script{input: s.input, requests: slices.Clone(s.requests)}})
		}
	}
	slices.SortStableFunc(arrivals, func(a, b *arrival) int { return int(a.due - b.due) })
	return arrivals
}

func (cr *crowd) accept(s script) *simConn {
	return pick(cr.world, cr.reactors...).accept(s, simSocket{inputRoom: 64 << 10, outputRoom: 32 << 10}, nil)
}

func (cr *crowd) connect(a *arrival) {
	a.simConn = cr.accept(a.script)
	cr.peers = append(cr.peers, &a.crowdPeer)
}

func (p *crowdPeer) awaited() bool { return p.pace <= slow && !p.forgotten }

// A ping is a small request, on a new connection or on one that has had small replies.
type ping struct {
	*simConn
	asked   int
	turns   int
	excused bool // from its bound
}

func (cr *crowd) connectPing(requests int) *ping {
	var s script
	for range requests {
		s.add(scripted{kind: plain, replySize: pingSize - headerSize}, pingSize-headerSize)
	}
	p := &ping{simConn: cr.accept(s)}
	cr.pings = append(cr.pings, p)
	return p
}

func (p *ping) waiting() bool { return len(p.transcript.records) < p.asked && !p.socket.gone }

func (p *ping) ask() {
	if !p.waiting() && p.send(pingSize) {
		p.asked, p.turns, p.excused = p.asked+1, 0, false
	}
}

func (cr *crowd) countTurn(p *ping) {
	const together = 50 * time.Millisecond
	if !p.waiting() || p.excused {
		return
	}
	p.excused = p.asked == 1 && slices.ContainsFunc(cr.conns, func(other *simConn) bool {
		return other != p.simConn && other.firstJob != 0 && cr.now-other.firstJob <= together
	})
	if p.turns++; !p.excused && p.turns == 1 && cr.budget.Tight() {
		cr.seen["ping while tight"]++
	}
	must(p.turns <= pingTurns || p.excused, "small request %d has waited %d turns", p.asked, p.turns)
}

// tick lets the peers move, and then the server do all that it can. Nothing but handlers and peers takes time.
func (cr *crowd) tick() {
	for _, p := range cr.peers {
		if p.move() && p.pace <= slow {
			cr.lastMove = cr.now
		}
	}
	for cr.round() {
	}
	for _, p := range cr.peers {
		if p.pace <= slow && p.aborted && !p.socket.gone {
			must(!p.evicted && !p.ending.Dropped, "a %s that makes progress was closed: %v", p.errand, p.ending.Cause)
		}
	}
	cr.pings = slices.DeleteFunc(cr.pings, func(p *ping) bool {
		must(!p.released || p.socket.gone, "a small request was closed: %v", p.ending.Cause)
		p.take(pingSize)
		return !p.waiting() && p.socket.sent == len(p.input) && p.sendFIN()
	})
	must(cr.now-cr.lastMove < 2*memory.Patience, "nothing has moved for %v", cr.now-cr.lastMove)
	cr.passTime(crowdTick)
}

// round is a turn of each reactor, and then all the work that this has given to other goroutines.
func (cr *crowd) round() (moved bool) {
	step := func(did bool) bool {
		if did {
			moved = true
			cr.checkMemory()
		}
		return did
	}
	for _, r := range cr.reactors {
		step(r.turn())
	}
	for step(cr.pool.step()) {
	}
	for _, p := range cr.peers {
		for len(p.replies) > 0 && step(p.advanceReply()) {
		}
	}
	for _, p := range cr.pings {
		cr.countTurn(p)
	}
	return moved
}

func (cr *crowd) checkMemory() {
	used, limit := int(cr.budget.Used()), cr.budget.Limit()
	if limit-used < limit/32 || cr.wasFull || cr.pool.busy == cr.pool.size {
		cr.wasFull = false
		for _, p := range cr.pings {
			p.excused = true
		}
	}
	for i := 0; i < len(cr.peers) && used > 2*limit; i++ {
		if w := cr.peers[i].work; w != nil && w.output.undelivered > 0 {
			used -= memory.KernelCost
		}
	}
	must(used <= 2*limit, "%d bytes in use, with a budget of %d", used, limit)
}
