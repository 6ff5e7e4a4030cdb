package codec

import (
	"bytes"
	"errors"
	"fmt"
)

// Lines frames text by lines. A request ends with LF or CRLF, which the handler does not see, and its reply gets the
// same ending; a push gets LF. A last line without an ending may have been cut short, and fails with [ErrTruncated].
func Lines() Codec { return &lines{delimited{delimiter: []byte{'\n'}, slack: 1}} }

// LenientLines is [Lines] for protocols in which half a request does no harm. A last line without an ending counts
// too, unless the input is known to be [Input.Cut].
func LenientLines() Codec { return &lines{delimited{delimiter: []byte{'\n'}, slack: 1, lenient: true}} }

// Delimited frames by a delimiter, which the handler does not see. Bytes after the last delimiter fail with
// [ErrTruncated]. It panics if the delimiter is empty.
func Delimited(delimiter []byte) Codec {
	if len(delimiter) == 0 {
		panic("codec: empty delimiter")
	}
	return &delimited{delimiter: bytes.Clone(delimiter)}
}

// ErrBareLineEnding is how [CRLFLines] refuses a line.
var ErrBareLineEnding = errors.New("CR or LF that is not part of a CRLF")

// CRLFLines frames by lines that end with CRLF and nothing else, as in SMTP. A line that holds a lone CR or LF, which
// another program might take for two, fails with [ErrBareLineEnding], and so does such a reply.
func CRLFLines() Codec { return &crlfLines{delimited{delimiter: []byte("\r\n")}} }

type crlfLines struct{ delimited }

func (l *crlfLines) Decode(in *Input) (Frame, error) {
	frame, err := l.delimited.Decode(in)
	if bytes.ContainsAny(in.Data[:frame.End], "\r\n") {
		return Frame{Size: frame.Size}, ErrBareLineEnding
	}
	return frame, err
}

func (l *crlfLines) Encode(dst, reply []byte, tag Tag) ([]byte, error) {
	for line := range bytes.SplitSeq(reply, l.delimiter) {
		if bytes.ContainsAny(line, "\r\n") {
			return dst, ErrBareLineEnding
		}
	}
	return l.delimited.Encode(dst, reply, tag)
}

// skippingOversize is the Input.Mark between the refusal of a frame and its delimiter.
const skippingOversize = 1

type delimited struct {
	delimiter []byte
	slack     int // bytes before the delimiter that may turn out not to be payload
	lenient   bool
}

func (d *delimited) Decode(in *Input) (Frame, error) {
	overlap := len(d.delimiter) - 1
	from := max(in.Seen-overlap, 0)
	end, size := len(in.Data), len(in.Data)
	if at := bytes.Index(in.Data[from:], d.delimiter); at >= 0 {
		end = from + at
		size = end + len(d.delimiter)
	} else if !in.EOF || (!d.lenient || in.Cut) && in.Mark != skippingOversize {
		return d.incomplete(in, max(end-overlap, 0))
	}
	if in.Mark == skippingOversize {
		in.Mark = 0
		return Frame{Size: size, Flags: Skip}, nil
	}
	if end-d.slack > in.Max {
		return Frame{Size: size}, ErrFrameTooLarge
	}
	return Frame{End: end, Size: size}, nil
}

// incomplete handles input whose first known bytes hold no delimiter, nor the start of one.
func (d *delimited) incomplete(in *Input, known int) (Frame, error) {
	switch {
	case in.Mark == skippingOversize:
		return Frame{Size: known, Flags: Skip | More}, nil
	case known-d.slack > in.Max:
		in.Mark = skippingOversize
		return Frame{Size: known, Flags: More}, ErrFrameTooLarge
	}
	return Frame{}, nil
}

func (d *delimited) Encode(dst, reply []byte, _ Tag) ([]byte, error) {
	return append(append(dst, reply...), d.delimiter...), nil
}

func (d *delimited) CheckFrame(frame []byte) error {
	if bytes.Index(frame, d.delimiter) < len(frame)-len(d.delimiter) {
		return fmt.Errorf("the payload holds the delimiter %q", d.delimiter)
	}
	return nil
}

const tagCRLF Tag = 1

type lines struct{ delimited }

func (l *lines) Decode(in *Input) (Frame, error) {
	frame, err := l.delimited.Decode(in)
	if frame.End > 0 && in.Data[frame.End-1] == '\r' {
		frame.End--
		frame.Tag = tagCRLF
	}
	if frame.End > in.Max {
		return Frame{Size: frame.Size, Tag: frame.Tag}, ErrFrameTooLarge
	}
	return frame, err
}

func (*lines) Encode(dst, reply []byte, tag Tag) ([]byte, error) {
	dst = append(dst, reply...)
	if tag == tagCRLF {
		dst = append(dst, '\r')
	}
	return append(dst, '\n'), nil
}
