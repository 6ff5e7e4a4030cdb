package framing

import (
	"bytes"
	"iter"

	"github.com/hsha-go/hsha/codec"
)

// Stream frames syslog over TCP. Each message is either octet-counted, as in "9 <13>hello", or ended by LF, CRLF, NUL
// or the end of input. It never fails. A [Splitter] takes its requests apart.
func Stream() codec.Codec { return stream{} }

type stream struct{ verbatimReplies }

// The values of Input.Mark. A positive one is the number of bytes left of an oversize counted message.
const (
	afterLine    = 0
	afterCounted = -1
	inLongLine   = -2
)

func (stream) Decode(in *codec.Input) (codec.Frame, error) {
	if in.Mark > 0 || in.Mark == inLongLine {
		return skipTail(in), nil
	}
	size := 0
	for seen := in.Seen; size < len(in.Data); seen = 0 {
		next := locate(in.Data[size:], seen, in.Max, in.Mark == afterCounted)
		whole := next.complete && next.length <= in.Max
		if size > 0 && (!whole || size+next.size > min(MaxRun, in.Max)) {
			break
		}
		if !whole {
			return unfinished(in, next), nil
		}
		size += next.size
		if next.counted() {
			in.Mark = afterCounted
		} else if next.length > 0 {
			in.Mark = afterLine
		}
	}
	return run(size), nil
}

// unfinished decides about a first message that is incomplete or too long.
func unfinished(in *codec.Input, next extent) codec.Frame {
	switch present := len(in.Data) - next.start; {
	case next.counted() && next.length > in.Max && present >= in.Max:
		in.Mark = int64(next.length - in.Max)
		return run(next.start + in.Max)
	case !next.counted() && next.length > in.Max:
		// The byte past the limit tells the Splitter that the line was cut. A CR there could pass for its ending.
		in.Mark, in.Data[in.Max] = inLongLine, '.'
		return run(in.Max + 1)
	case in.EOF:
		return run(len(in.Data))
	}
	return codec.Frame{}
}

func skipTail(in *codec.Input) codec.Frame {
	size := len(in.Data)
	if in.Mark > 0 {
		size, in.Mark = int(in.Mark), afterCounted
	} else if end := indexTerminator(in.Data); end >= 0 {
		size, in.Mark = end+1, afterLine
	}
	return codec.Frame{Size: size, Flags: codec.Skip}
}

// A Splitter takes apart the requests of one [Stream] connection, which it must be given in order.
type Splitter struct {
	afterCounted bool
}

// Messages yields the messages of a request. The limit is the server's MaxFrame. Blank lines make no message.
func (s *Splitter) Messages(run []byte, limit int) iter.Seq[Message] {
	return func(yield func(Message) bool) {
		for len(run) > 0 {
			next := locate(run, 0, limit, s.afterCounted)
			message := Message{Text: run[:min(next.length, limit, len(run))], Truncated: next.length > limit}
			if next.counted() {
				message = counted(run[next.start:], next.length)
			}
			s.afterCounted = next.counted() || s.afterCounted && next.length == 0
			run = run[min(next.size, len(run)):]
			if len(message.Text) > 0 && !yield(message) {
				return
			}
		}
	}
}

// An extent is the place of a message in the input. For an incomplete line, it is that of the part so far.
type extent struct {
	start, length int // of the text
	size          int // with the framing
	complete      bool
}

func (e extent) counted() bool { return e.start > 0 }

// locate finds the first message of data, whose first seen bytes are known to end no line.
//
// A line may start with a number too, such as a year. So a number is a count only if a priority follows it, or if the
// last message was counted and no line ends within the count.
func locate(data []byte, seen, limit int, afterCounted bool) extent {
	length, digits := leadingNumber(data)
	if digits == 0 || data[0] == '0' || digits == len(data) || data[digits] != ' ' {
		return locateLine(data, seen)
	}
	start := digits + 1
	byCount := extent{start: start, length: length, size: start + length, complete: start+length <= len(data)}
	if startsWithPriority(data[start:min(byCount.size, len(data))]) {
		return byCount
	}
	if afterCounted && byCount.complete && byCount.size <= limit &&
		indexTerminator(data[min(seen, byCount.size):byCount.size]) < 0 {
		return byCount
	}
	return locateLine(data, seen)
}

func startsWithPriority(text []byte) bool {
	if len(text) == 0 || text[0] != '<' {
		return false
	}
	_, digits := leadingNumber(text[1:])
	return digits >= 1 && digits <= 3 && 1+digits < len(text) && text[1+digits] == '>'
}

func locateLine(data []byte, seen int) extent {
	line := extent{length: len(data), size: len(data)}
	if at := indexTerminator(data[seen:]); at >= 0 {
		line = extent{length: seen + at, size: seen + at + 1, complete: true}
	}
	if line.length > 0 && data[line.length-1] == '\r' {
		line.length--
	}
	return line
}

// indexTerminator finds the first LF or NUL. It looks through a window at a time, since searching all of data for
// the kind that a sender never uses would take quadratic time.
func indexTerminator(data []byte) int {
	const window = 256
	for from := 0; from < len(data); from += window {
		part := data[from:min(from+window, len(data))]
		end := bytes.IndexByte(part, '\n')
		if end >= 0 {
			part = part[:end]
		}
		if nul := bytes.IndexByte(part, 0); nul >= 0 {
			end = nul
		}
		if end >= 0 {
			return from + end
		}
	}
	return -1
}
