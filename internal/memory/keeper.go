package memory

import (
	"cmp"
	"slices"

	"github.com/hsha-go/hsha/internal/fifo"
)

// A Want is what a connection that has paused its reading needs from the budget.
type Want uint8

// The kinds of want.
const (
	WantNothing Want = iota
	// WantEase is that of a connection that holds its share already. It is no reason to close another.
	WantEase
	// WantShare is that of a connection that holds nothing, while the budget is full.
	WantShare
	// WantFrame is that of a connection whose unfinished frame has outgrown its share.
	WantFrame
)

// A Grant is room for one large frame.
type Grant struct {
	// Size is how large the frame may grow, or 0 for no grant.
	Size int
	// Overdraft marks a grant that is made whatever the budget says: unfinished frames may be all that it holds.
	Overdraft bool
}

// overdraw allows as many overdrafts of a size as fit in an eighth of the budget, and at least one.
func (b *Budget) overdraw(size int) bool {
	if b.overdrafts.Add(1) > max(b.limit/8/int64(size), 1) {
		b.Repay()
		return false
	}
	return true
}

// Repay ends an overdraft.
func (b *Budget) Repay() { b.overdrafts.Add(-1) }

// A Holder is a connection, as a Keeper sees it.
type Holder interface {
	comparable
	// Wants also gives, with WantFrame, the size that the frame should be allowed next, and the most it may reach.
	Wants() (want Want, next, most int)
	// Resume has the connection read on, with a grant or without. The grant is charged before it returns.
	Resume(Grant)
	// Stalled returns the memory that closing the connection would free, if its peer has stalled, and else 0.
	Stalled() int
	// Evict closes the connection.
	Evict()
}

// A Keeper hands out memory to the connections of one reactor that wait for it, and takes it from the stalled.
type Keeper[C Holder] struct {
	Account *Account
	// HeldJobs is how many jobs wait for memory, which Reclaim also makes room for.
	HeldJobs int
	lines    [WantFrame + 1]fifo.Queue[C] // by want, oldest first; may hold those that want something else by now
	listed   map[C]Want
}

// Wait puts a connection in line.
func (k *Keeper[C]) Wait(c C, want Want) {
	if k.listed[c] == want {
		return
	}
	if k.listed == nil {
		k.listed = map[C]Want{}
	}
	k.listed[c] = want
	k.lines[want].Push(c)
}

// Waiting reports whether any connection is in line. Other reactors and the workers free memory too, so the caller
// must then call Serve now and again.
func (k *Keeper[C]) Waiting() bool { return len(k.listed) > 0 }

// Starving reports whether a connection can do nothing until memory is freed, as of the last Serve.
func (k *Keeper[C]) Starving() bool { return k.lines[WantShare].Len()+k.lines[WantFrame].Len() > 0 }

// Serve resumes the connections that the budget now has room for.
func (k *Keeper[C]) Serve() {
	k.Account.Publish()
	if !k.Waiting() {
		k.lines, k.listed = [WantFrame + 1]fifo.Queue[C]{}, nil
		return
	}
	budget := k.Account.Budget
	k.serveLine(WantFrame, k.grant)
	k.serveLine(WantShare, func(C) (Grant, bool) { return Grant{}, !budget.Full() })
	// The margin keeps a budget that hovers at half from waking everybody in each turn.
	k.serveLine(WantEase, func(C) (Grant, bool) { return Grant{}, budget.Used() < budget.limit/16*7 })
}

func (k *Keeper[C]) serveLine(want Want, offer func(C) (Grant, bool)) {
	for line := &k.lines[want]; line.Len() > 0; line.Pop() {
		c := line.At(0)
		if k.listed[c] != want {
			continue
		}
		var grant Grant
		if wants, _, _ := c.Wants(); wants == want {
			var ok bool
			if grant, ok = offer(c); !ok {
				return
			}
		}
		delete(k.listed, c)
		c.Resume(grant)
		k.Account.Publish()
	}
}

func (k *Keeper[C]) grant(c C) (Grant, bool) {
	budget := k.Account.Budget
	_, next, most := c.Wants()
	if budget.HasRoom(next) {
		return Grant{Size: next}, true
	}
	return Grant{Size: most, Overdraft: true}, budget.overdraw(most)
}

// Forget takes a closed connection out of line.
func (k *Keeper[C]) Forget(c C) { delete(k.listed, c) }

// Reclaim closes stalled connections, largest first, until there is room for large frames and replies again.
// Call it only while something is starving.
func (k *Keeper[C]) Reclaim(conns []C) {
	k.Account.Publish()
	budget := k.Account.Budget
	excess := budget.Used() - budget.limit/2 + 1 // the largest replies wait for as long as it is tight
	excess += int64(k.HeldJobs) * HandlerCost
	for _, s := range stalledOf(conns) {
		if excess <= 0 {
			return
		}
		excess -= int64(s.bytes)
		s.conn.Evict()
	}
}

// EvictStalled closes up to count stalled connections, largest first, and returns how many it did.
func EvictStalled[C Holder](conns []C, count int) int {
	found := stalledOf(conns)
	found = found[:min(len(found), count)]
	for _, s := range found {
		s.conn.Evict()
	}
	return len(found)
}

type stalled[C Holder] struct {
	conn  C
	bytes int
}

// stalledOf passes over zero entries.
func stalledOf[C Holder](conns []C) (found []stalled[C]) {
	var none C
	for _, c := range conns {
		if c == none {
			continue
		}
		if bytes := c.Stalled(); bytes > 0 {
			found = append(found, stalled[C]{c, bytes})
		}
	}
	slices.SortStableFunc(found, func(a, b stalled[C]) int { return cmp.Compare(b.bytes, a.bytes) })
	return found
}
