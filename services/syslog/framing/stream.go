package framing

import (
	"bytes"
	"iter"

	"github.com/hsha-go/hsha/codec"
)

// Stream frames syslog over TCP. Each message is either octet-counted, as in "9 <13>hello", or ended by LF, CRLF, NUL
// or the end of input. One that NUL ends may have several lines. It never fails. A [Splitter] takes its requests apart.
func Stream() codec.Codec { return stream{} }

type stream struct{ verbatimReplies }

// Input.Mark holds the negated [habit], or inLongLine, or the number of bytes left of an oversize counted message.
const inLongLine = -int64(habits)

// tagWhole marks a request that is one whole message, though it has no ending.
const tagWhole codec.Tag = 1

func (h habit) mark() int64 { return -int64(h) }

func (stream) Decode(in *codec.Input) (codec.Frame, error) {
	if in.Mark > 0 || in.Mark == inLongLine {
		return skipTail(in), nil
	}
	size, scan := 0, scanner{habit: habit(-in.Mark), limit: in.Max, more: !in.EOF}
	for seen := in.Seen; size < len(in.Data); seen = 0 {
		next := scan.locate(in.Data[size:], seen)
		whole := next.complete && next.length <= in.Max
		if size > 0 && (!whole || size+next.size > min(MaxRun, in.Max)) {
			break
		}
		if !whole {
			return unfinished(in, next), nil
		}
		size += next.size
		scan.learn(next)
	}
	in.Mark = scan.habit.mark()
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
		// The kernel closes a dead sender's socket as cleanly as a live one does. So a missing ending is trusted
		// only from a sender that seems to open a connection for each message.
		frame := run(len(in.Data))
		if !in.Cut && in.Mark == unknown.mark() && startsWithPriority(in.Data) {
			frame.Tag = tagWhole
		}
		return frame
	}
	return codec.Frame{}
}

func skipTail(in *codec.Input) codec.Frame {
	size := len(in.Data)
	if in.Mark > 0 {
		size, in.Mark = int(in.Mark), counts.mark()
	} else if end := indexTerminator(in.Data); end >= 0 {
		size, in.Mark = end+1, endsLines.mark()
	}
	return codec.Frame{Size: size, Flags: codec.Skip}
}

// A Splitter takes apart the requests of one [Stream] connection, which it must be given in order.
type Splitter struct {
	habit habit
}

// Messages yields the messages of a request with the given tag. The limit is the server's MaxFrame.
// Blank lines make no message.
func (s *Splitter) Messages(run []byte, tag codec.Tag, limit int) iter.Seq[Message] {
	return func(yield func(Message) bool) {
		if tag == tagWhole {
			yield(Message{Text: bytes.TrimSuffix(run, []byte{'\r'})})
			return
		}
		scan := scanner{habit: s.habit, limit: limit}
		for len(run) > 0 {
			next := scan.locate(run, 0)
			cut := next.length > limit || !next.complete
			message := Message{Text: run[:min(next.length, limit, len(run))], Truncated: cut}
			if next.counted() {
				message = counted(run[next.start:], next.length)
			}
			scan.learn(next)
			s.habit, run = scan.habit, run[min(next.size, len(run)):]
			if len(message.Text) > 0 && !yield(message) {
				return
			}
		}
	}
}
