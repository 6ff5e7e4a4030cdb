package wake_test

import (
	"sync"
	"testing"

	"github.com/hsha-go/hsha/wake"
)

func TestOnlyASleepingReactorIsRung(t *testing.T) {
	signal := wake.NewSignal(func() {})
	signal.Raise()
	if signal.Sleep() || signal.Rings() != 0 {
		t.Error("a raised signal let the reactor sleep, or rang while it was awake")
	}
	signal.Lower()
	if !signal.Sleep() {
		t.Error("a lowered signal kept the reactor awake")
	}
	signal.Raise()
	signal.Raise()
	if signal.Rings() != 1 {
		t.Errorf("rang %d times, want once", signal.Rings())
	}
}

func TestNoPostIsLostOrReordered(t *testing.T) {
	const posters, each = 4, 50000
	rung := make(chan struct{}, 1)
	signal := wake.NewSignal(func() { rung <- struct{}{} })
	queue := wake.NewQueue[[2]int](signal)
	var posting sync.WaitGroup
	for poster := range posters {
		posting.Go(func() {
			for i := range each {
				queue.Post([2]int{poster, i})
			}
		})
	}
	var next [posters]int
	for taken := 0; taken < posters*each; {
		if signal.Sleep() {
			<-rung
			signal.Woke()
		}
		signal.Lower()
		queue.Drain(func(v *[2]int) {
			if v[1] != next[v[0]] {
				t.Fatalf("got %v, want number %d", *v, next[v[0]])
			}
			next[v[0]]++
			taken++
		})
	}
	posting.Wait()
	if queue.Close(); queue.Post([2]int{}) {
		t.Error("a closed queue took a post")
	}
}
