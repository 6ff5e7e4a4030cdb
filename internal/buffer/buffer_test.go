package buffer

import "testing"

func TestBuffersFitTheirSizeClosely(t *testing.T) {
	for size := 5 << 20; size >= 0; size -= 1 + size/100 {
		b := Get(size)
		if len(b.B) != 0 || b.Cap() < size || b.Cap() > max(88, size*3/2) {
			t.Fatalf("asked for %d, got length %d and capacity %d", size, len(b.B), b.Cap())
		}
		b.B = append(b.B, 1)
		b.Release()
	}
}

func TestAPowerOfTwoWithItsFramingWastesAnEighth(t *testing.T) {
	for size := 1 << 10; size <= 1<<20; size *= 2 {
		if got := exactly(size + 32).Cap(); got > size+size/8 {
			t.Errorf("%d bytes and their framing take %d", size, got)
		}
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
