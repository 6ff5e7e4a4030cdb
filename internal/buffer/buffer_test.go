package buffer

import "testing"

func TestBuffersFitTheirSizeClosely(t *testing.T) {
	for size := 5 << 20; size >= 0; size -= 1 + size/100 {
		b := Get(size)
		if len(b.B) != 0 || b.Cap() < size || b.Cap() > max(192, size*9/2) {
			t.Fatalf("asked for %d, got length %d and capacity %d", size, len(b.B), b.Cap())
		}
		b.B = append(b.B, 1)
		b.Release()
	}
}

func TestOversizeAndPinnedBuffersAreNotKept(t *testing.T) {
	oversize, pinned := Get(3<<20), Get(100)
	pinned.Pin()
	oversize.Release()
	pinned.Release()
	if Get(3<<20) == oversize || Get(100) == pinned {
		t.Error("a buffer came back")
	}
}
