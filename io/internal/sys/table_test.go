package sys_test

import (
	"slices"
	"testing"

	"github.com/hsha-go/hsha/io/internal/sys"
)

func TestATablesEntriesStayWhereTheyAreAsItGrows(t *testing.T) {
	var table sys.Table[int]
	indexes, entries := []int{5000, 0, 1022, 1023, 1_000_000, 2046}, map[int]*int{}
	for _, index := range indexes {
		entries[index] = table.At(index)
		*entries[index] = index + 1
	}
	var visited []int
	for entry := range table.All {
		if index := *entry - 1; index >= 0 && entry == entries[index] && entry == table.Find(index) {
			visited = append(visited, index)
		}
	}
	if slices.Sort(indexes); !slices.Equal(visited, indexes) {
		t.Errorf("found %d, want %d", visited, indexes)
	}
	if table.Find(-1) != nil || table.Find(500_000) != nil || table.Find(2_000_000) != nil {
		t.Error("found an entry far from any that was set")
	}
}
