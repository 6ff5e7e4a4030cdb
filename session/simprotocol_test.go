package session

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/hsha-go/hsha/codec"
)

// In both directions a simulated record is a kind, a number, a length, and that many bytes that repeat the number.
const (
	headerSize  = 5
	simMaxFrame = 40 << 10
)

// What a request makes the codec and the handler do.
const (
	plain byte = iota
	silent
	large
	exclusive
	deferring
	upload // a body follows, and the reply is deferred
	part
	lastPart
	padding
	refused // the codec skips it with an error
	quit
	last
	broken
	panicking
)

// The kinds of record that come back.
const (
	answer byte = iota
	pushed
)

var errSim = errors.New("refused by the simulated codec")

func record(kind byte, number, size int) []byte {
	header := []byte{kind, byte(number), byte(number >> 8), byte(size), byte(size >> 8)}
	return append(header, bytes.Repeat(header[1:2], size)...)
}

func parseHeader(data []byte) (kind byte, number, size int) {
	return data[0], int(binary.LittleEndian.Uint16(data[1:])), int(binary.LittleEndian.Uint16(data[3:]))
}

func intact(data []byte) bool {
	_, _, size := parseHeader(data)
	return len(data) == headerSize+size && bytes.Count(data[headerSize:], data[1:2]) == size
}

type simCodec struct{}

var simFlags = [panicking + 1]codec.Flags{
	exclusive: codec.Exclusive, upload: codec.More, part: codec.More, padding: codec.Skip, last: codec.Last,
}

func (simCodec) Decode(in *codec.Input) (codec.Frame, error) {
	if len(in.Data) < headerSize {
		return codec.Frame{}, nil
	}
	kind, number, size := parseHeader(in.Data)
	frame := codec.Frame{End: headerSize + size, Size: headerSize + size, Tag: codec.Tag(number), Flags: simFlags[kind]}
	switch {
	case kind == panicking:
		panic("simulated")
	case kind == broken:
		return codec.Frame{Tag: frame.Tag}, errSim
	case kind == refused:
		return frame, errSim
	case kind != padding && len(in.Data) < frame.Size:
		return codec.Frame{}, nil
	}
	return frame, nil
}

// Encode makes the whole reply from the tag's number and size, so that it often outgrows the room it is given.
func (simCodec) Encode(dst, _ []byte, tag codec.Tag) ([]byte, error) {
	return append(dst, record(answer, int(tag>>16), int(uint16(tag)))...), nil
}

// A scripted request is one that the peer sends, numbered from 1.
type scripted struct {
	kind     byte
	decided  int // how much of the input makes it a request
	bodySize int
	ran      bool
}

func (r scripted) endsInput() bool { return r.kind >= quit }

func (w *world) script() (input []byte, requests []scripted) {
	add := func(kind byte, number int) int {
		size := pick(w, 0, 3, 3, 3, 3, 20, 20, 300)
		if w.IntN(25) == 0 {
			size = w.IntN(simMaxFrame - headerSize)
		}
		input = append(input, record(kind, number, size)...)
		return headerSize + size
	}
	requests = []scripted{{}}
	for number := range w.IntN(pick(w, 8, 60)) {
		number++
		kind := pick(w, plain, plain, plain, plain, plain, plain, plain, silent, large, exclusive, deferring, upload, refused)
		if w.IntN(60) == 0 {
			kind = pick(w, quit, last, broken, panicking)
		}
		if w.IntN(10) == 0 {
			add(padding, 0)
		}
		r := scripted{kind: kind, decided: len(input) + headerSize}
		if add(kind, number); kind != refused && kind < broken {
			r.decided = len(input)
		}
		if kind == upload {
			for range w.IntN(3) {
				r.bodySize += add(part, number)
			}
			r.bodySize += add(lastPart, number)
		}
		requests = append(requests, r)
	}
	return input, requests
}
