//go:build !race

package hsha_test

import (
	"bytes"
	"io"
	"runtime"
	"testing"
)

// The race detector makes sync.Pool drop what it is given, so this cannot hold under it.
func TestRequestsAllocateNothing(t *testing.T) {
	onEachModelAlone(t, func(t *testing.T, f *fixture) {
		if f.model.tls {
			f.model.tls, f.TLS, f.clientTLS = false, nil, nil // the client's crypto/tls would be counted too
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
			// A few remain: a context every second, and buffers that another P's cache holds.
			if count := after.Mallocs - before.Mallocs; count > rounds/4 {
				t.Errorf("%d allocations in %d rounds of %d requests", count, rounds, depth)
			}
		}
	})
}
