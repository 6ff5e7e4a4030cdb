package machine

import (
	"math"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
)

func TestTheLowestCgroupLimitCounts(t *testing.T) {
	root := t.TempDir()
	if err := os.CopyFS(root, fstest.MapFS{
		"v2":                           {Data: []byte("0::/slice/unit\n")},
		"slice/unit/memory.max":        {Data: []byte("max\n")},
		"slice/memory.max":             {Data: []byte("1000\n")},
		"v1":                           {Data: []byte("5:cpu:/x\n4:memory:/docker/unseen\n")},
		"memory/memory.limit_in_bytes": {Data: []byte("2000\n")},
	}); err != nil {
		t.Fatal(err)
	}
	for membership, want := range map[string]int{"v2": 1000, "v1": 2000, "missing": math.MaxInt} {
		if got := memoryLimit(filepath.Join(root, membership), root); got != want {
			t.Errorf("%s: got %d, want %d", membership, got, want)
		}
	}
}
