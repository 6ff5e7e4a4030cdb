package main

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
)

// resp frames version 2 of the Redis protocol. A request is an array of strings, such as
// "*2\r\n$3\r\nGET\r\n$1\r\nk\r\n", or an inline command, such as "GET k\r\n".
type resp struct{}

var (
	errProtocol = errors.New("protocol error: want an array of bulk strings")
	errQuotes   = errors.New("inline commands cannot be quoted: send an array")

	lines = codec.Lines()
	crlf  = []byte("\r\n")
)

// Decode finds the end of a command. While an array is incomplete, in.Mark remembers how many of its strings are
// missing and where the next one starts, so the time stays linear however the bytes trickle in.
func (resp) Decode(in *codec.Input) (codec.Frame, error) {
	if in.Data[0] != '*' {
		frame, err := lines.Decode(in)
		if err != nil || frame.Size > 0 && in.Data[frame.Size-1] != '\n' {
			return codec.Frame{}, cmp.Or(err, codec.ErrTruncated) // half a command must not run
		}
		return frame, nil
	}
	missing, at := int(in.Mark>>32), int(uint32(in.Mark))
	if at == 0 {
		var err error
		if missing, at, err = header(in.Data, '*', in.Max); at == 0 {
			return codec.Frame{}, err
		}
	}
	for ; missing > 0; missing-- {
		length, size, err := header(in.Data[at:], '$', in.Max-at)
		end := at + size + length
		if size == 0 || end+len(crlf) > len(in.Data) {
			in.Mark = int64(missing)<<32 | int64(at)
			return codec.Frame{}, err
		}
		if !bytes.HasPrefix(in.Data[end:], crlf) {
			return codec.Frame{}, errProtocol
		}
		at = end + len(crlf)
	}
	in.Mark = 0
	return codec.Frame{End: at, Size: at}, nil
}

// header reads a line such as "$12\r\n", and returns its number and its size, which is 0 if it is incomplete.
func header(data []byte, kind byte, limit int) (number, size int, err error) {
	const longest = len("$2147483647\r\n")
	line, _, whole := bytes.Cut(data[:min(len(data), longest)], crlf)
	if !whole && len(data) < longest {
		return 0, 0, nil
	}
	digits, ok := bytes.CutPrefix(line, []byte{kind})
	number, err = strconv.Atoi(string(digits))
	switch {
	case !whole || !ok || err != nil || number < 0:
		return 0, 0, errProtocol
	case number > limit:
		return 0, 0, codec.ErrFrameTooLarge
	}
	return number, len(line) + len(crlf), nil
}

// Encode adds nothing, since replies delimit themselves.
func (resp) Encode(dst, reply []byte, _ codec.Tag) ([]byte, error) { return append(dst, reply...), nil }

// appendWords splits a request that Decode has accepted. The words point into it.
func appendWords(words [][]byte, request []byte) ([][]byte, error) {
	if !bytes.HasPrefix(request, []byte("*")) {
		if bytes.ContainsAny(request, `"'`) {
			return nil, errQuotes
		}
		isBlank := func(r rune) bool { return r == ' ' || r == '\t' }
		return slices.AppendSeq(words, bytes.FieldsFuncSeq(request, isBlank)), nil
	}
	for _, rest, _ := bytes.Cut(request, crlf); len(rest) > 0; {
		length, size, _ := header(rest, '$', len(rest))
		words, rest = append(words, rest[size:][:length]), rest[size+length+len(crlf):]
	}
	return words, nil
}

// appendNumber appends an integer (':'), or the header of an array ('*') or a string ('$').
func appendNumber(dst []byte, kind byte, n int64) []byte {
	return append(strconv.AppendInt(append(dst, kind), n, 10), crlf...)
}

func appendString[Text string | []byte](dst []byte, text Text) []byte {
	return append(append(appendNumber(dst, '$', int64(len(text))), text...), crlf...)
}

const (
	okReply  = "+OK\r\n"
	nilReply = "$-1\r\n"
)

// errorReply asks to stay open. After broken framing the server closes all the same.
func errorReply(_ *hsha.Conn, err error, _, reply []byte) ([]byte, bool) {
	return append(append(append(reply, "-ERR "...), err.Error()...), crlf...), true
}
