//go:build linux

package supervisor

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// A model is several children on one board, with a clock of its own. Those that are able ask for waiting connections
// every millisecond, as reactors do, in a random order but with the first always quickest.
type model struct {
	now      time.Duration
	children []*sharer
	unable   []bool
	took     []int
	random   *rand.Rand
}

func newModel(children int) *model {
	m := &model{now: time.Hour, unable: make([]bool, children), took: make([]int, children)}
	m.random = rand.New(rand.NewPCG(1, 2))
	shared := make(board, children*slotSize)
	for slot := range children {
		m.children = append(m.children, &sharer{board: shared, slot: slot, now: func() time.Duration { return m.now }})
	}
	return m
}

// arrive returns how long it took to accept that many connections, which all arrive at once.
func (m *model) arrive(waiting int) time.Duration {
	start := m.now
	for ; ; m.now += time.Millisecond {
		for _, slot := range append([]int{0}, m.random.Perm(len(m.children))...) {
			for child := m.children[slot]; !m.unable[slot] && child.MayAccept() && waiting > 0; waiting-- {
				child.Accepted()
				m.took[slot]++
			}
		}
		if waiting == 0 {
			return m.now - start
		}
	}
}

// trickle lets connections arrive one by one, and returns the sum of their waits.
func (m *model) trickle(count int, gap time.Duration) (waited time.Duration) {
	clear(m.took)
	for range count {
		waited += m.arrive(1)
		m.now += gap
	}
	return waited
}

func TestConnectionsFarApartAreDealtInTurnWithNoWait(t *testing.T) {
	m := newModel(4)
	if waited := m.trickle(400, time.Second); waited != 0 || !slices.Equal(m.took, []int{100, 100, 100, 100}) {
		t.Errorf("took %v and waited %v", m.took, waited)
	}
}

func TestBurstIsSpreadAndNotPacedByTheTimer(t *testing.T) {
	m := newModel(4)
	const acceptCost = 10 * time.Microsecond // about what the kernel takes, which the model leaves out
	if took := m.arrive(10000); took > 10000*acceptCost || slices.Max(m.took)-slices.Min(m.took) > maxLead+1 {
		t.Errorf("took %v in %v", m.took, took)
	}
}

func TestSiblingThatCannotAcceptIsWaitedForOnce(t *testing.T) {
	m := newModel(3)
	m.unable[1] = true
	if waited := m.trickle(200, time.Second); waited > patience || !slices.Equal(m.took, []int{100, 0, 100}) {
		t.Errorf("took %v and waited %v", m.took, waited)
	}
}

func TestVacatedSlotIsNotWaitedFor(t *testing.T) {
	m := newModel(2)
	m.unable[1] = true
	m.children[0].board.vacate(1)
	if waited := m.trickle(100, time.Second); waited != 0 {
		t.Errorf("waited %v", waited)
	}
}

func TestSiblingThatComesBackCatchesUpWithoutTakingEverything(t *testing.T) {
	m := newModel(2)
	m.unable[1] = true
	m.arrive(1000)
	m.unable[1] = false
	if m.trickle(100, time.Second); m.took[0] < 33 {
		t.Errorf("of the first 100, took %v", m.took)
	}
	first := slices.Clone(m.took)
	m.trickle(10000, time.Second)
	if lead := 1000 + first[0] + m.took[0] - first[1] - m.took[1]; lead < -1 || lead > 1 {
		t.Errorf("in the end the counts differ by %d", lead)
	}
}

func TestSiblingThatKeepsFillingUpCostsLittleTime(t *testing.T) {
	m := newModel(2)
	start := m.now
	var waited time.Duration
	for range 1000 {
		m.unable[1] = false
		m.children[1].MayAccept() // it has room for a moment
		m.unable[1] = true
		waited += m.trickle(20, 200*time.Microsecond)
	}
	if share := float64(waited) / float64(m.now-start); share > 0.06 {
		t.Errorf("%.0f%% of the time was spent waiting", 100*share)
	}
}
