//go:build !race

package hsha_test

import (
	"bytes"
	"io"
	"runtime"
	"testing"
)

// The race detector makes sync.Pool drop what it is given, so this cannot hold under it.
func TestRequestsAllocateOnlySlabsOfContexts(t *testing.T) {
	onEachModelAlone(t, func(t *testing.T, f *fixture) {
		if f.model.onNet() || f.model.wrapped {
			t.Skip("a net.Conn is written by a goroutine, which is started for each reply")
		}
		f.Handler = echo
		f.start()
		c := f.dial()
		for _, depth := range []int{1, 64, 1000} {
			const rounds = 1000
			requests := bytes.Repeat([]byte("a request of some length\n"), depth)
			replies := make([]byte, len(requests))
			var before, after runtime.MemStats
			for round := -100; round < rounds; round++ {
				if round == 0 {
					runtime.ReadMemStats(&before)
				}
				_, err := c.Write(requests)
				check(t, err)
				_, err = io.ReadFull(c.reader, replies)
				check(t, err)
			}
			runtime.ReadMemStats(&after)
			// One slab serves 21 runs of up to 40 requests. The rest is buffers that another P's cache holds.
			allowed := uint64(rounds*(depth/40+1)/16 + rounds/4)
			if f.model.tls { // crypto/tls allocates for each read of a record, and the client may need two
				allowed += uint64(3 * rounds * (len(requests)/16384 + 1))
			}
			if count := after.Mallocs - before.Mallocs; count > allowed {
				t.Errorf("%d allocations in %d rounds of %d requests", count, rounds, depth)
			}
		}
	})
}
