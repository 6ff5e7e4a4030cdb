package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// settleTime is how long memory must go uncollected before it is given back. Left alone, the runtime collects a
	// quiet heap every two minutes, and its pools take two collections to empty.
	settleTime = 5 * time.Second
	// worthReturning is the least that justifies a collection of our own.
	worthReturning = 8 << 20
)

// A heap is the runtime's view of the process's memory.
type heap struct{ resident, live, collections uint64 }

func readHeap() heap {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/cycles/total:gc-cycles"},
	}
	metrics.Read(samples)
	value := func(i int) uint64 { return samples[i].Value.Uint64() }
	return heap{resident: value(0) - value(1), live: value(2), collections: value(3)}
}

// returnMemoryAfterPeaks runs for as long as the process. Only a collection wakes it, so an idle server stays asleep.
// The function tells how many bytes the server is buffering.
func returnMemoryAfterPeaks(buffered func() int64) {
	for settled := readHeap(); ; {
		awaitCollection()
		if now := readHeap(); now.resident > settled.resident+worthReturning || now.live+worthReturning < settled.live {
			followPeak(buffered)
			settled = readHeap()
		}
	}
}

func awaitCollection() {
	collected := make(chan struct{})
	runtime.AddCleanup(new(*byte), func(c chan struct{}) { close(c) }, collected)
	<-collected
}

// followPeak gives memory back each time the buffers have halved, and returns when they are nearly empty.
// While the collector runs by itself, so does the runtime's own returning.
func followPeak(buffered func() int64) {
	for most := int64(0); ; {
		before := readHeap().collections
		most = max(most, buffered())
		time.Sleep(settleTime)
		held := buffered()
		if passed := held < worthReturning/2; readHeap().collections == before && (passed || held < most/2) {
			runtime.GC()
			if debug.FreeOSMemory(); passed {
				return
			}
			most = held
		}
	}
}
