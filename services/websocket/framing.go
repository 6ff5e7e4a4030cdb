package websocket

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"unicode/utf8"

	"github.com/hsha-go/hsha/codec"
)

var errNotText = errors.New("websocket: a text message must be UTF-8: send it with the tag Binary")

// framing is the codec. It unmasks, checks and joins a message's fragments where they lie, so a connection has no
// buffer of its own, and the server's limits see every byte.
//
// A request is the first byte of its frame and then the payload: OnError, unlike a handler, cannot ask for a tag.
type framing struct {
	deflate bool
	pushes  codec.Tag
}

// A progress is how far the decoder has come in a fragmented message. Between calls it lives in Input.Mark.
//
//	| first header | joined payload | spent headers and control frames | next frame …
//	0              start            end                                next
type progress struct{ end, next int }

func (p progress) mark() int64 { return int64(p.end)<<32 | int64(p.next) }

func progressOf(mark int64) progress { return progress{end: int(mark >> 32), next: int(uint32(mark))} }

func (f *framing) Decode(in *codec.Input) (codec.Frame, error) {
	data := in.Data
	length, start, err := readLength(data)
	if first := data[0]; first != finalBit|opText && first != finalBit|opBinary ||
		in.Seen != 0 || start == 0 || length > uint64(min(len(data)-start, in.Max)) {
		if err != nil {
			return codec.Frame{}, err
		}
		return f.decodeAny(in, start)
	}
	end := start + int(length)
	unmask(data[start:end], binary.LittleEndian.Uint32(data[start-maskSize:]))
	if data[0] == finalBit|opText && !utf8.Valid(data[start:end]) {
		return codec.Frame{}, errText
	}
	data[start-1] = data[0]
	return codec.Frame{Start: start - 1, End: end, Size: end, Tag: codec.Tag(data[0] & opcodeBits)}, nil
}

// decodeAny is Decode for all but a whole, plain message. The first frame's payload begins at start.
func (f *framing) decodeAny(in *codec.Input, start int) (codec.Frame, error) {
	data, p := in.Data, progressOf(in.Mark)
	if p.next == 0 {
		p.end = start
	}
	for {
		length, header, err := readLength(data[p.next:])
		if err == nil && header != 0 {
			err = f.check(data[p.next], length, p.next != 0, f.largest(data[0], in.Max)-(p.end-start))
		}
		if err != nil {
			return codec.Frame{}, err
		} else if header == 0 {
			return wait(in, p), nil
		}
		first, from := data[p.next], p.next+header
		arrived := data[from:][:min(int(length), len(data)-from)]
		whole, key := len(arrived) == int(length), binary.LittleEndian.Uint32(data[from-maskSize:])
		if first&controlBit != 0 {
			if !whole {
				return wait(in, p), nil
			}
			unmask(arrived, key)
			return control(in, p, from, from+len(arrived))
		}
		seen, last := max(in.Seen-from, 0), whole && first&finalBit != 0
		unmask(arrived[seen:], bits.RotateLeft32(key, -8*(seen%maskSize)))
		if data[0]&^finalBit == opText && !continuesText(data[start:p.end], arrived[:seen], arrived[seen:], last) {
			return codec.Frame{}, errText
		}
		if !whole {
			return wait(in, p), nil
		}
		if from != p.end {
			copy(data[p.end:], arrived)
		}
		if p.end, p.next = p.end+len(arrived), from+len(arrived); last {
			in.Mark, data[start-1] = 0, data[0]
			return codec.Frame{Start: start - 1, End: p.end, Size: p.next, Tag: codec.Tag(data[0] & opcodeBits)}, nil
		}
	}
}

// largest leaves room for a message that grew when it was compressed. Its real size is checked as it inflates.
func (f *framing) largest(first byte, limit int) int {
	if first&compressedBit != 0 {
		return limit + codec.MaxOverhead/2
	}
	return limit
}

// check judges a frame by its header.
func (f *framing) check(first byte, length uint64, inMessage bool, room int) error {
	opcode, reserved := first&opcodeBits, first&reservedBits
	begins := opcode == opText || opcode == opBinary
	switch {
	case reserved != 0 && (reserved != compressedBit || !f.deflate || !begins):
		return errReservedBit
	case opcode == opClose || opcode == opPing || opcode == opPong:
		if first&finalBit == 0 || length > maxShort {
			return errControl
		}
	case !begins && opcode != opContinuation:
		return errOpcode
	case begins == inMessage:
		return errFragment
	case length > uint64(room):
		return codec.ErrFrameTooLarge
	}
	return nil
}

// wait closes the gap behind the joined payload, so that a message may have any number of fragments.
func wait(in *codec.Input, p progress) codec.Frame {
	if p.next == 0 {
		return codec.Frame{}
	}
	size := len(in.Data)
	if p.next > p.end {
		size = p.end + copy(in.Data[p.end:], in.Data[p.next:])
	}
	in.Mark = progress{end: p.end, next: p.end}.mark()
	return codec.Frame{End: size, Flags: codec.Shrink}
}

// control describes the control frame at p.next, whose unmasked payload is in.Data[from:to].
func control(in *codec.Input, p progress, from, to int) (codec.Frame, error) {
	first := in.Data[p.next]
	in.Data[from-1] = first
	frame := codec.Frame{Start: from - 1, End: to, Size: to, Tag: opPong}
	switch opcode := first & opcodeBits; {
	case opcode == opClose:
		frame.Flags = codec.Last
		if err := checkClose(in.Data[from:to]); err != nil {
			return codec.Frame{}, err
		}
	case p.next != 0:
		frame.Size, frame.Flags, in.Mark = 0, codec.Aside, progress{end: p.end, next: to}.mark()
	case opcode == opPong:
		frame.Flags = codec.Skip
	}
	return frame, nil
}

func (f *framing) Encode(dst, message []byte, tag codec.Tag) ([]byte, error) {
	if tag == 0 {
		tag = f.pushes
	}
	switch {
	case tag == opPing || tag == opPong:
		if len(message) > maxShort {
			return dst, fmt.Errorf("websocket: a ping or pong of %d bytes: %w", len(message), codec.ErrFrameTooLarge)
		}
	case tag != Text && tag != Binary:
		return dst, fmt.Errorf("websocket: the tag %d is neither Text nor Binary", tag)
	case tag == Text && !utf8.Valid(message):
		return dst, errNotText
	case f.deflate:
		return appendDeflated(dst, byte(tag), message), nil
	}
	return appendFrame(dst, byte(tag), message), nil
}

func (f *framing) EncodePrefix(dst, message []byte, tag codec.Tag) ([]byte, bool) {
	if f.deflate || tag != Binary && (tag != Text || !utf8.Valid(message)) {
		return dst, false
	}
	return appendHeader(dst, byte(tag), len(message)), true
}

func (*framing) Strict() bool { return true }
