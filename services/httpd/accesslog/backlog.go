package accesslog

import "sync"

// maxWaiting is how many bytes of lines may wait for a slow file.
const maxWaiting = 4 << 20

// A backlog gathers lines from any goroutine for the one that writes them.
type backlog struct {
	mu      sync.Mutex
	changed sync.Cond
	lines   []byte
	dropped int
	closed  bool
}

// Write adds one line, or drops it if too many wait.
func (b *backlog) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.lines) < maxWaiting {
		b.lines = append(b.lines, line...)
	} else {
		b.dropped++
	}
	b.changed.Signal()
	return len(line), nil
}

// take waits for lines or the close, and leaves spare for the next lines.
func (b *backlog) take(spare []byte) (lines []byte, dropped int, open bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.lines) == 0 && !b.closed {
		b.changed.Wait()
	}
	lines, dropped = b.lines, b.dropped
	b.lines, b.dropped = spare, 0
	return lines, dropped, !b.closed
}

func (b *backlog) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.changed.Signal()
}
