package block_test

import (
	"runtime"
	"testing"

	"github.com/hsha-go/hsha/internal/block"
)

func TestEachHandleDiffersAndAloneKeepsItsValue(t *testing.T) {
	kept := map[*block.Handle[*int]]int{}
	for i := range block.Handles {
		slab := make([]block.Block[*int], 3)
		slab[i%3].Value = new(i)
		kept[slab[i%3].Handle(i)] = i
	}
	runtime.GC()
	for handle, i := range kept {
		if handle.Index() != i || **handle.Value() != i {
			t.Errorf("handle %d says %d, with the value %d", i, handle.Index(), **handle.Value())
		}
	}
	if b := new(block.Block[int]); b.Handle(0) == b.Handle(1) || b.Handle(2).Value() != &b.Value {
		t.Error("a block's handles are the same, or their value is not")
	}
}
