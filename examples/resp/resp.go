// Package resp is version 2 of the Redis protocol, as far as the examples need it. Any goroutine may use it.
package resp

import (
	"bytes"
	"cmp"
	"errors"
	"strings"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
)

// Commands is a server's codec. A request is an array of strings, such as "*2\r\n$3\r\nGET\r\n$1\r\nk\r\n", or an
// inline command, such as "GET k\r\n".
type Commands struct{ verbatim }

// Answers is a client's codec. An answer is one value of any kind.
type Answers struct{ verbatim }

type verbatim struct{}

// Encode adds nothing, since values delimit themselves.
func (verbatim) Encode(dst, value []byte, _ codec.Tag) ([]byte, error) {
	return append(dst, value...), nil
}

const crlf = "\r\n"

var (
	errCommand = errors.New("protocol error: want an array of bulk strings")
	errAnswer  = errors.New("protocol error: not a Redis answer")

	lines = codec.Lines()
)

// Decode finds the end of a command.
func (Commands) Decode(in *codec.Input) (codec.Frame, error) {
	if in.Data[0] != '*' {
		return lines.Decode(in)
	}
	return decode(in, true)
}

// Decode finds the end of an answer.
func (Answers) Decode(in *codec.Input) (codec.Frame, error) { return decode(in, false) }

// decode walks over a value and all within it. While it is incomplete, in.Mark remembers how many values are missing
// and where the next one starts, so the time stays linear however the bytes trickle in.
func decode(in *codec.Input, command bool) (codec.Frame, error) {
	malformed := errAnswer
	if command {
		malformed = errCommand
	}
	missing, at := cmp.Or(int(in.Mark>>32), 1), int(uint32(in.Mark))
	in.Mark = 0
	for ; missing > 0 && at < len(in.Data); missing-- {
		rest := in.Data[at:]
		size, elements, ok := measure(rest, in.Seen-at)
		end := at + size
		switch {
		case !ok, command && at > 0 && rest[0] != '$', command && elements < 0:
			return codec.Frame{}, malformed
		case end > in.Max && missing == 1 && elements == 0 && !command:
			return codec.Frame{Size: end}, codec.ErrFrameTooLarge // its end is known, so later answers are safe
		case end > in.Max, missing+elements > in.Max:
			return codec.Frame{}, codec.ErrFrameTooLarge
		case size == 0, end > len(in.Data):
			in.Mark = int64(missing)<<32 | int64(at)
			return codec.Frame{}, nil
		case string(in.Data[end-len(crlf):end]) != crlf:
			return codec.Frame{}, malformed
		}
		missing, at = missing+max(elements, 0), end
	}
	if missing > 0 {
		in.Mark = int64(missing)<<32 | int64(at)
		return codec.Frame{}, nil
	}
	return codec.Frame{End: at, Size: at}, nil
}

// measure gives the size of the value at the start of data, or 0 if that is not yet known. An array's size leaves out
// its elements. A nil has -1 of them. No line ends in the first searched bytes.
func measure(data []byte, searched int) (size, elements int, ok bool) {
	switch data[0] {
	case '$', '*':
		number, size, ok := header(data)
		if data[0] == '$' && size > 0 && number >= 0 {
			return size + number + len(crlf), 0, true
		}
		return size, number, ok
	case '+', '-', ':':
		from := max(searched, 1)
		if at := bytes.IndexByte(data[from:], '\n'); at >= 0 {
			return from + at + 1, 0, true
		}
		return 0, 0, true
	}
	return 0, 0, false
}

// header reads a line such as "$12\r\n", and returns its number and its size, which is 0 if it is incomplete.
// It takes no spelling that Redis would hang up on, such as "$012", so a proxy can pass on what it accepts.
func header(data []byte) (number, size int, ok bool) {
	const mostDigits = 10
	at := 1
	for ; at < len(data) && at <= mostDigits && data[at]-'0' <= 9 && (at == 1 || number > 0); at++ {
		number = 10*number + int(data[at]-'0')
	}
	ending := crlf
	if at == 1 {
		number, ending = -1, "-1"+crlf
	}
	if rest := data[at:]; len(rest) < len(ending) {
		return 0, 0, strings.HasPrefix(ending, string(rest))
	}
	if string(data[at:at+len(ending)]) != ending {
		return 0, 0, false
	}
	return number, at + len(ending), true
}

// ErrorReply is a server's OnError. It asks to stay open; after broken framing the server closes all the same.
func ErrorReply(_ *hsha.Conn, err error, _, reply []byte) ([]byte, bool) {
	text := oneLine.Replace(err.Error()) // a line break would forge a reply
	return append(append(append(reply, "-ERR "...), text...), crlf...), true
}

var oneLine = strings.NewReplacer("\r", " ", "\n", " ")
