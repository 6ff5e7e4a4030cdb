package sink

import (
	"bytes"
	"io"

	"github.com/hsha-go/hsha/services/syslog/record"
)

// lines is a batch of formatted records for one destination.
type lines struct {
	formatter record.Formatter
	output
}

func newLines(format record.Format) lines { return lines{formatter: record.Formatter{Format: format}} }

func (l *lines) Add(r *record.Record) { l.text = l.formatter.Append(l.text, r) }

func (l *lines) Discard() bool {
	untouched := l.written == 0
	if untouched {
		l.reset()
	}
	return untouched
}

// output is text that knows how much of it has been written, so that a retry repeats nothing.
type output struct {
	text    []byte
	written int
}

func (o *output) writeRest(w io.Writer) error {
	if o.written == len(o.text) {
		return nil
	}
	n, err := w.Write(o.text[o.written:])
	o.written += n
	return err
}

// rewindLine takes back a line that was written in part.
func (o *output) rewindLine() { o.written = bytes.LastIndexByte(o.text[:o.written], '\n') + 1 }

func (o *output) reset() {
	const largestKept = 4 << 20
	if cap(o.text) > largestKept {
		o.text = nil
	}
	o.text, o.written = o.text[:0], 0
}
