package hsha_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
)

var soakFor = flag.Duration("soak", 2*time.Second, "how long TestSoak runs")

// TestSoak serves churn, resets and slow readers, and after each tenth of its time looks for what they left behind.
func TestSoak(t *testing.T) {
	f := newFixture(t, model{})
	f.Workers, f.Parallel, f.Codec = 16, 4, codec.LengthPrefixed(4, binary.BigEndian)
	f.Handler = func(ctx context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
		reply = append(reply, request...)
		switch len(request) % 16 {
		case 0:
			time.Sleep(time.Millisecond)
		case 1:
			go hsha.Defer(ctx).Done(bytes.Clone(reply), nil)
		}
		return reply, nil
	}
	f.start()
	var conns atomic.Uint64
	var firstHeap int64
	descriptors, goroutines := openDescriptors(t), runtime.NumGoroutine()
	for tenth := range 10 {
		var clients sync.WaitGroup
		end := time.Now().Add(*soakFor / 10)
		for range 32 {
			clients.Go(func() {
				for ; time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
					if seed := conns.Add(1); !t.Failed() {
						soakOnce(t, f.address, seed)
					}
				}
			})
		}
		clients.Wait()
		eventually(t, "nothing is left behind", func() bool {
			stats := f.Stats()
			return stats.Conns == 0 && stats.Buffered == 0 &&
				openDescriptors(t) <= descriptors+2 && runtime.NumGoroutine() <= goroutines+f.Workers+2
		})
		heap := liveHeap()
		if tenth == 0 {
			firstHeap = heap
		}
		t.Logf("%d connections, %d requests: heap %d KiB, %d goroutines, %d descriptors",
			conns.Load(), f.Stats().Requests, heap>>10, runtime.NumGoroutine(), openDescriptors(t))
		if heap > firstHeap+1<<20 {
			t.Errorf("the live heap grew from %d to %d", firstHeap, heap)
		}
	}
}

func soakOnce(t *testing.T, address string, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Error(err)
		return
	}
	var sender sync.WaitGroup
	defer sender.Wait()
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(patience))
	var sent []byte
	for i := range 1 + random.IntN(40) {
		payload := bytes.Repeat(fmt.Append(nil, seed, i), random.IntN(1<<random.IntN(14)))
		sent = append(binary.BigEndian.AppendUint32(sent, uint32(len(payload))), payload...)
	}
	sender.Go(func() {
		_, _ = conn.Write(sent) // a failure shows in what is read
		_ = conn.(*net.TCPConn).CloseWrite()
	})
	var reader io.Reader = conn
	want := sent
	switch random.IntN(4) {
	case 0:
		want = sent[:random.IntN(len(sent))]
		reader = io.LimitReader(conn, int64(len(want)))
		_ = conn.(*net.TCPConn).SetLinger(0)
	case 1:
		time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
	}
	if got, err := io.ReadAll(reader); err != nil || !bytes.Equal(got, want) {
		t.Errorf("connection %d got %d of %d bytes, and error %v", seed, len(got), len(want), err)
	}
}
