package sink

import (
	"bytes"
	"io"

	"github.com/hsha-go/hsha/services/syslog/record"
)

// lines is a batch of formatted records. It knows how much has been written, so that a retry repeats nothing.
type lines struct {
	formatter record.Formatter
	text      []byte
	written   int
}

func newLines(format record.Format) lines { return lines{formatter: record.Formatter{Format: format}} }

func (l *lines) Add(r *record.Record) { l.text = l.formatter.Append(l.text, r) }

func (l *lines) writeRest(w io.Writer) error {
	if l.written == len(l.text) {
		return nil
	}
	n, err := w.Write(l.text[l.written:])
	l.written += n
	return err
}

// rewindLine takes back a line that was written in part.
func (l *lines) rewindLine() { l.written = bytes.LastIndexByte(l.text[:l.written], '\n') + 1 }

func (l *lines) reset() {
	const largestKept = 4 << 20
	if cap(l.text) > largestKept {
		l.text = nil
	}
	l.text, l.written = l.text[:0], 0
}
