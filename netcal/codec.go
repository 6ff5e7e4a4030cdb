package netcal

import (
	"bytes"
	"errors"
	"strconv"

	"github.com/hsha-go/hsha/codec"
)

// Codec returns NetCal's framing: length-prefixed frames and bare lines, each with CRLF or LF.
//
// The request that it finds is a bare line without its ending, or a frame's opening separator and payload. That is
// how [Handle] tells the dialects apart.
func Codec() codec.Codec { return &framing{} }

var errUnclosed = errors.New("no closing separator")

const crlf = "\r\n"

// The zero Tag is a CRLF frame, which suits the replies to input too broken to show what it wanted.
const (
	tagLF codec.Tag = 1 << iota
	tagBare
)

// maxLengthDigits bounds the part of an incomplete frame that is read again on each call.
const maxLengthDigits = 20

type framing struct{}

// separatorAt is the length of the CRLF or LF at data[i], or 0 if there is none.
func separatorAt(data []byte, i int) int {
	switch c := at(data, i); {
	case c == '\r' && at(data, i+1) == '\n':
		return len(crlf)
	case c == '\n':
		return 1
	}
	return 0
}

func tagOf(separator int) codec.Tag {
	if separator == len(crlf) {
		return 0
	}
	return tagLF
}

func (*framing) Decode(in *codec.Input) (codec.Frame, error) {
	data := in.Data
	length, digits := scanDigits(data[:min(len(data), maxLengthDigits)], 0)
	separator := separatorAt(data, digits)
	if digits == 0 || separator == 0 {
		return decodeLine(in)
	}
	tag := tagOf(separator)
	if length > int64(in.Max) || length >= wide {
		return codec.Frame{Tag: tag}, codec.ErrFrameTooLarge
	}
	end := digits + separator + int(length)
	switch {
	case separatorAt(data, end) == separator:
		return codec.Frame{Start: digits, End: end, Size: end + separator, Tag: tag}, nil
	case end < len(data) && !bytes.HasPrefix(data[digits:digits+separator], data[end:]):
		return codec.Frame{Tag: tag}, errUnclosed
	case in.EOF:
		return codec.Frame{Tag: tag}, codec.ErrTruncated
	}
	return codec.Frame{}, nil
}

const byteOrderMark = "\ufeff"

// decodeLine handles input that does not start with a frame's whole header.
func decodeLine(in *codec.Input) (codec.Frame, error) {
	if bytes.HasPrefix(in.Data, []byte(byteOrderMark)) { // as in a file that Windows saved and nc sends
		return codec.Frame{Size: len(byteOrderMark), Flags: codec.Skip}, nil
	}
	line, size, ended := in.Data, len(in.Data), false
	if n := bytes.IndexByte(line[in.Seen:], '\n'); n >= 0 {
		line, size, ended = line[:in.Seen+n], in.Seen+n+1, true
	}
	if at(line, len(line)-1) == '\r' {
		line = line[:len(line)-1]
	}
	switch {
	case len(line) > max(in.Max, maxLengthDigits): // a shorter one may yet become a header
		return codec.Frame{}, codec.ErrFrameTooLarge
	case !ended && (!in.EOF || in.Cut):
		return codec.Frame{}, nil
	case skipSpace(line, 0) == len(line):
		return codec.Frame{Size: size, Flags: codec.Skip}, nil
	}
	tag := tagOf(size - len(line))
	switch _, digits := scanDigits(line, 0); {
	case digits < len(line) && len(line) <= in.Max:
		return codec.Frame{End: len(line), Size: size, Tag: tag | tagBare}, nil
	case digits < len(line):
		return codec.Frame{}, codec.ErrFrameTooLarge
	case !ended:
		return codec.Frame{}, codec.ErrTruncated
	}
	// A length of so many digits is too large, unless it is padded.
	if padding := line[:len(line)-maxLengthDigits]; len(bytes.TrimLeft(padding, "0")) == 0 {
		return codec.Frame{Size: len(padding), Flags: codec.Skip}, nil
	}
	return codec.Frame{Tag: tag}, codec.ErrFrameTooLarge
}

func (*framing) Encode(dst, reply []byte, tag codec.Tag) ([]byte, error) {
	return appendFrame(dst, reply, tag), nil
}

func appendFrame(dst, payload []byte, tag codec.Tag) []byte {
	if tag&tagBare == 0 {
		dst = appendSeparator(appendLength(dst, len(payload)), tag)
	}
	return appendSeparator(append(dst, payload...), tag)
}

// appendLength has a short cut for two digits, which every JSON message needs.
func appendLength(dst []byte, length int) []byte {
	if 10 <= length && length < 100 {
		return append(dst, byte('0'+length/10), byte('0'+length%10))
	}
	return strconv.AppendInt(dst, int64(length), 10)
}

func appendSeparator(dst []byte, tag codec.Tag) []byte {
	if tag&tagLF != 0 {
		return append(dst, '\n')
	}
	return append(dst, crlf...)
}
