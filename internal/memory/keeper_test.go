package memory

import (
	"slices"
	"testing"
)

// The policy as a whole is proved by TestCrowd in package session. These are the choices that it leaves open.

type holder struct {
	account *Account
	holds   int
	stalled bool
	want    Want

	grant            Grant
	resumed, evicted bool
}

const frameSize = 100 << 10

func (h *holder) Wants() (want Want, next, most int) { return h.want, frameSize, frameSize }

func (h *holder) Resume(grant Grant) {
	if h.grant, h.resumed = grant, true; !grant.Overdraft {
		h.account.AddInput(grant.Size)
	}
}

func (*holder) YieldGrant() {}

func (h *holder) Stalled() int {
	if h.stalled {
		return h.holds
	}
	return 0
}

func (h *holder) Evict() {
	h.evicted = true
	h.account.AddInput(-h.holds)
}

func newKeeper(used int) *Keeper[*holder] {
	k := &Keeper[*holder]{Account: &Account{Budget: NewBudget(1000 << 10)}}
	k.Account.AddInput(used)
	return k
}

func TestReclaimClosesTheLargestOfTheStalledAndNoMoreThanItMust(t *testing.T) {
	k := newKeeper(950 << 10)
	conns := []*holder{
		{holds: 50 << 10, stalled: true}, {holds: 300 << 10},
		{holds: 250 << 10, stalled: true}, {holds: 100 << 10, stalled: true}, {holds: 250 << 10, stalled: true},
	}
	for _, c := range conns {
		c.account = k.Account
	}
	k.Reclaim(slices.Values(conns))
	var evicted []int
	for i, c := range conns {
		if c.evicted {
			evicted = append(evicted, i)
		}
	}
	if want := []int{2, 4}; !slices.Equal(evicted, want) {
		t.Errorf("evicted %v, want %v", evicted, want)
	}
}

func TestReclaimSparesStalledPeersThatTogetherHoldLittle(t *testing.T) {
	k := newKeeper(950 << 10)
	var conns []*holder
	for range 3 {
		conns = append(conns, &holder{account: k.Account, holds: 10 << 10, stalled: true})
	}
	large := &holder{account: k.Account, holds: 100 << 10, stalled: true}
	k.Reclaim(slices.Values(append(conns, large)))
	k.Reclaim(slices.Values(conns))
	if small := slices.IndexFunc(conns, func(c *holder) bool { return c.evicted }); small >= 0 || !large.evicted {
		t.Errorf("the first small one to go is %d, and the large one went: %v", small, large.evicted)
	}
}

func TestFramesGetRoomOldestFirstAndThenOverdraftsFromEitherEnd(t *testing.T) {
	k := newKeeper(540 << 10)
	var conns []*holder
	for range 5 {
		c := &holder{account: k.Account, want: WantFrame}
		conns = append(conns, c)
		k.Wait(c, WantFrame)
	}
	expect := func(want ...Grant) {
		t.Helper()
		k.Serve()
		for i, c := range conns {
			if c.grant != want[i] || c.resumed != (want[i] != Grant{}) {
				t.Errorf("frame %d: resumed %v with %+v, want %+v", i, c.resumed, c.grant, want[i])
			}
		}
	}
	room, overdraft := Grant{Size: frameSize}, Grant{Size: frameSize, Overdraft: true}
	expect(room, room, overdraft, Grant{}, Grant{})
	k.Account.Budget.Repay()
	expect(room, room, overdraft, Grant{}, overdraft)
	k.Forget(conns[3])
	k.Account.Budget.Repay()
	expect(room, room, overdraft, Grant{}, overdraft)
	if k.Waiting() || k.Starving() {
		t.Error("the line is not empty")
	}
}
