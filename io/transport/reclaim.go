package transport

import (
	"cmp"
	"slices"
	"time"

	"github.com/hsha-go/hsha/internal/fifo"
	"github.com/hsha-go/hsha/io/reactor"
	"github.com/hsha-go/hsha/session"
)

const (
	reclaimPeriod = 25 * time.Millisecond
	// hoardPatience is how long a peer may sit on memory that another needs to finish a large frame.
	hoardPatience = time.Second
	// urgentPatience replaces it when even small requests have to wait.
	urgentPatience = 200 * time.Millisecond
)

// reclaimer is a hub's part in keeping the server within its memory budget.
type reclaimer struct {
	starved      fifo.Queue[*Conn] // paused while memory was tight, oldest first
	reclaimTimer *reactor.Timer
	chokedSince  session.Time // while the pool holds jobs back, or 0
}

func (h *hub) noteStarved(c *Conn) {
	if !c.is(inStarved) {
		c.set(inStarved)
		h.starved.Push(c)
	}
}

// easeMemory ends each turn by waking whatever the memory freed in it lets go on.
func (h *hub) easeMemory() {
	budget := h.engine.budget
	if h.pool.Holding() && !budget.Choked() {
		h.chokedSince = 0
		h.pool.Resume(false)
		h.wokeOthers = true
	}
	if h.starved.Len() > 0 && budget.Relieved() {
		h.wakeStarved()
	} else if h.starved.Len() > 0 && budget.ReserveFree() {
		if next := h.oldestWanting(); next != nil {
			next.touch()
		}
	}
	// Other reactors and the workers charge and free memory too, and only the timer notices that.
	if h.starved.Len() > 0 || h.pool.Holding() || budget.Exhausted() {
		h.reclaimTimer.DueBy(h.now() + reclaimPeriod)
	}
}

func (h *hub) wakeStarved() {
	for h.starved.Len() > 0 {
		c := h.starved.Pop()
		c.clear(inStarved)
		c.touch()
	}
}

func (h *hub) oldestWanting() *Conn {
	for i := range h.starved.Len() {
		if c := h.starved.At(i); c.session.Paused() && c.session.WantsReserve() {
			return c
		}
	}
	return nil
}

// reclaim closes the largest holders among the peers that do nothing to free memory that is needed.
func (h *hub) reclaim() {
	budget := h.engine.budget
	h.releaseJobsIfNoPeerCanHelp()
	if !budget.Tight() {
		h.wakeStarved()
		return
	}
	h.starved.Keep(func(c *Conn) bool {
		if !c.session.Paused() {
			c.clear(inStarved)
		}
		return c.session.Paused()
	})
	urgent := budget.Exhausted() || budget.Choked() && h.pool.Holding()
	if !urgent && h.oldestWanting() == nil {
		return
	}
	patience := hoardPatience
	if urgent {
		patience = urgentPatience
	}
	for _, other := range h.engine.hubs {
		other.loop.Post(func() { other.evictHoarders(patience) })
	}
}

// releaseJobsIfNoPeerCanHelp is for output that is all behind slow handlers. It waits until every reactor has had
// time to report a hoarder, since they share the budget.
func (h *hub) releaseJobsIfNoPeerCanHelp() {
	switch {
	case !h.engine.budget.Choked() || !h.pool.Holding():
		h.chokedSince = 0
	case h.chokedSince == 0:
		h.chokedSince = h.now()
	case h.now()-max(h.chokedSince, session.Time(h.engine.lastHoard.Load())) >= urgentPatience:
		h.pool.Resume(true)
		h.wokeOthers = true
	}
}

func (h *hub) evictHoarders(patience time.Duration) {
	const leastWorthClosing = 1 << 10
	type hoarder struct {
		conn  *Conn
		bytes int
	}
	var hoarders []hoarder
	for _, c := range h.conns {
		bytes, since := c.session.Hoard()
		if bytes < leastWorthClosing && !h.engine.budget.Exhausted() || bytes == 0 {
			continue
		}
		if h.now()-since >= patience/4 { // a slow reader's progress shows only in the kernel's queue
			c.session.NoteQueued(h.now(), c.site.driver.unacknowledged(c))
			_, since = c.session.Hoard()
		}
		h.engine.lastHoard.Store(int64(h.now()))
		if h.now()-since >= patience {
			hoarders = append(hoarders, hoarder{c, bytes})
		}
	}
	slices.SortFunc(hoarders, func(a, b hoarder) int { return cmp.Compare(b.bytes, a.bytes) })
	for _, largest := range hoarders {
		if h.account.Publish(); h.engine.budget.Relieved() {
			break
		}
		largest.conn.abort(session.ErrMemoryLimit)
	}
}
