package memory

import (
	"cmp"
	"iter"
	"slices"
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
	// YieldGrant gives back a grant that the peer is not using.
	YieldGrant()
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
	// Siblings is how many other Keepers share the budget.
	Siblings int
	lines    [WantFrame + 1][]C // by want, oldest first; may hold those that want something else by now
	listed   map[C]Want
	// newestNext says who gets the next overdraft. The two ends of the line take turns, so that a newcomer does not
	// wait for each of a stalled crowd to be found out.
	newestNext bool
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
	k.lines[want] = append(k.lines[want], c)
}

// Waiting reports whether any connection is in line. Other reactors and the workers free memory too, so the caller
// must then call Serve now and again.
func (k *Keeper[C]) Waiting() bool { return len(k.listed) > 0 }

// Starving reports whether a connection can do nothing until memory is freed, as of the last Serve.
func (k *Keeper[C]) Starving() bool { return len(k.lines[WantShare])+len(k.lines[WantFrame]) > 0 }

// Serve resumes the connections that the budget now has room for.
func (k *Keeper[C]) Serve() {
	k.Account.Publish()
	if !k.Waiting() {
		k.lines, k.listed = [WantFrame + 1][]C{}, nil
		return
	}
	budget := k.Account.Budget
	k.serveLine(WantFrame, false, func(next, _ int) (Grant, bool) { return Grant{Size: next}, budget.HasRoom(next) })
	k.serveLine(WantFrame, true, func(_, most int) (Grant, bool) {
		return Grant{Size: most, Overdraft: true}, budget.overdraw(most)
	})
	k.serveLine(WantShare, false, func(_, _ int) (Grant, bool) { return Grant{}, !budget.Full() })
	// The margin keeps a budget that hovers at half from waking everybody in each turn.
	k.serveLine(WantEase, false, func(_, _ int) (Grant, bool) { return Grant{}, budget.Used() < budget.limit/16*7 })
}

func (k *Keeper[C]) serveLine(want Want, bothEnds bool, offer func(next, most int) (Grant, bool)) {
	for line := k.lines[want]; len(line) > 0; k.lines[want] = line {
		c := line[0]
		if last := len(line) - 1; bothEnds && k.newestNext {
			c, line = line[last], line[:last]
		} else {
			line = line[1:]
		}
		if k.listed[c] != want {
			continue
		}
		var grant Grant
		if wants, next, most := c.Wants(); wants == want {
			var ok bool
			if grant, ok = offer(next, most); !ok {
				return
			}
			k.newestNext = k.newestNext != bothEnds
		}
		delete(k.listed, c)
		c.Resume(grant)
		k.Account.Publish()
	}
}

// Forget takes a closed connection out of line.
func (k *Keeper[C]) Forget(c C) { delete(k.listed, c) }

// Reclaim closes stalled connections, largest first, until there is room for large frames and replies again.
// It leaves those that together hold little: that is no more than bad luck on their links, and closing them would
// help nobody. Call it only while something is starving.
func (k *Keeper[C]) Reclaim(conns iter.Seq[C]) {
	const spared = 32 // one part in so many of the budget
	type stalled struct {
		conn  C
		bytes int
	}
	var found []stalled
	budget := k.Account.Budget
	held := -budget.limit / spared / int64(k.Siblings+1)
	for c := range conns {
		c.YieldGrant()
		if bytes := c.Stalled(); bytes > 0 {
			found, held = append(found, stalled{c, bytes}), held+int64(bytes)
		}
	}
	slices.SortStableFunc(found, func(a, b stalled) int { return cmp.Compare(b.bytes, a.bytes) })
	k.Account.Publish()
	// The largest replies wait for as long as the budget is tight.
	excess := min(budget.Used()-budget.limit/2+1+int64(k.HeldJobs)*HandlerCost, held)
	for ; excess > 0; found = found[1:] {
		excess -= int64(found[0].bytes)
		found[0].conn.Evict()
	}
}
