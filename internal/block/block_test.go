package block_test

import (
	"runtime"
	"testing"

	"github.com/hsha-go/hsha/internal/block"
)

func TestEachHandleDiffersAndAloneKeepsItsValue(t *testing.T) {
	var slab block.Slab[*int]
	kept := map[*block.Handle[*int]][2]int{}
	for value := range 200 {
		*slab.New(value) = new(value)
		for index := 0; !slab.Spent(); index++ {
			if handle := slab.Take(); index%7 == value%7 {
				kept[handle] = [2]int{value, index}
			}
		}
	}
	lone := block.New[*int]()
	*lone.Value(), kept[lone] = new(-1), [2]int{-1, 0}
	if runtime.GC(); len(kept) <= 200 {
		t.Errorf("only %d handles differ", len(kept))
	}
	for handle, want := range kept {
		if got := [2]int{**handle.Value(), handle.Index()}; got != want {
			t.Errorf("a handle has the value and index %d, want %d", got, want)
		}
	}
}
