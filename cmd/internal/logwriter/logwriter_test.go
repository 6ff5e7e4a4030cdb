package logwriter

import (
	"bufio"
	"fmt"
	"io"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestStalledDestinationBlocksNobodyAndEveryLineIsWrittenInOrderOrCounted(t *testing.T) {
	const lines = 20000
	reader, stalled := io.Pipe()
	dropped := make(chan int, lines)
	w := New(stalled, func(count int) { dropped <- count })
	var buffer []byte // reused, as zerolog reuses its own
	for i := range lines {
		buffer = fmt.Appendln(buffer[:0], i)
		if n, err := w.Write(buffer); n != len(buffer) || err != nil {
			t.Fatalf("Write = %d, %v", n, err)
		}
	}
	w.Flush() // gives up

	written := make(chan int)
	go func() {
		defer close(written)
		for scanner := bufio.NewScanner(reader); scanner.Scan(); {
			var n int
			_, _ = fmt.Sscan(scanner.Text(), &n)
			written <- n
		}
	}()
	lost := 0
	for last, seen := -1, 0; seen+lost < lines; {
		select {
		case n := <-written:
			if n <= last {
				t.Fatalf("line %d came after line %d", n, last)
			}
			last, seen = n, seen+1
		case count := <-dropped:
			lost += count
		}
	}
	if lost == 0 {
		t.Error("nothing was dropped, so the queue has no bound")
	}
	_ = stalled.Close()
}
