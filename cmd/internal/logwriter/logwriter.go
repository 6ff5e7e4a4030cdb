// Package logwriter is the programs' log output: a writer that never blocks its caller and never fails.
// The goroutine of a [logqueue.Queue] does the real writing.
package logwriter

import (
	"bytes"
	"io"
	"time"

	"github.com/hsha-go/hsha/internal/logqueue"
)

// flushPatience is how long an exiting process waits for a destination that may never take another byte.
const flushPatience = 500 * time.Millisecond

// A Writer passes lines to its destination in order, and drops them while too many wait. Any goroutine may use it.
type Writer struct {
	destination io.Writer
	queue       logqueue.Queue
}

// New returns a writer to destination. Once that moves again after a stall, onDropped learns how many lines were lost.
func New(destination io.Writer, onDropped func(lines int)) *Writer {
	return &Writer{destination: destination, queue: logqueue.Queue{OnDropped: onDropped}}
}

// Write queues a copy of line.
func (w *Writer) Write(line []byte) (int, error) {
	kept := bytes.Clone(line)
	w.queue.Add(func() {
		_, _ = w.destination.Write(kept) // there is nowhere left to report a broken log
	})
	return len(line), nil
}

// Flush waits for the queued lines to be written, but only briefly if the destination has stalled.
func (w *Writer) Flush() { w.queue.Flush(flushPatience) }
