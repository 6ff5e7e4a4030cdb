package session

import (
	"bytes"
	"encoding/binary"
	"errors"
	"time"

	"github.com/hsha-go/hsha/codec"
)

// In both directions a simulated record is a kind, a number, a length, and that many bytes that repeat the number.
const (
	headerSize  = 7
	simMaxFrame = 40 << 10
	largeReply  = 9000
)

// What the codec makes of a record.
const (
	plain byte = iota
	exclusive
	upload // a body follows
	part
	lastPart
	padding
	refused // skipped with an error
	last
	broken
	panicking
)

// The kinds of record that come back.
const (
	answer byte = iota
	chunk       // of a stream, ahead of its answer
	pushed
)

var errSim = errors.New("simulated failure")

func header(kind byte, number, size int) []byte {
	return binary.LittleEndian.AppendUint32([]byte{kind, byte(number), byte(number >> 8)}, uint32(size))
}

func record(kind byte, number, size int) []byte {
	data := bytes.Repeat([]byte{byte(number)}, headerSize+size)
	copy(data, header(kind, number, size))
	return data
}

func parseHeader(data []byte) (kind byte, number, size int) {
	return data[0], int(binary.LittleEndian.Uint16(data[1:])), int(binary.LittleEndian.Uint32(data[3:]))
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

// Encode makes a whole record of a bare header, so that it often outgrows the room it is given.
func (simCodec) Encode(dst, reply []byte, _ codec.Tag) ([]byte, error) {
	if len(reply) == headerSize {
		reply = record(parseHeader(reply))
	}
	return append(dst, reply...), nil
}

// A fate is how a deferred reply ends.
type fate uint8

const (
	done fate = iota
	doneAndClose
	failed
	failedAndClose // by OnError's verdict
	forgotten
)

// A scripted request is one that the peer sends, numbered from 1, and what its handler does.
type scripted struct {
	kind    byte
	decided int // how much of the input makes it a request
	body    []byte

	takes     time.Duration
	replySize int
	silent    bool
	quits     bool // the handler returns ErrClose

	defers    bool
	inHandler bool // the handler itself produces the deferred reply
	readsBody bool
	chunks    int // records streamed ahead of the answer
	chunkSize int
	unframed  bool // the answer is streamed in arbitrary parts
	fate      fate

	// What came of it.
	ran      bool
	closed   bool // its outcome closed the connection
	streamed int  // chunks that Write took
}

func (r *scripted) endsInput() bool { return r.kind >= last || r.quits || r.closed }

// A script is a peer's input.
type script struct {
	input    []byte
	requests []scripted
}

func (s *script) pad(size int) { s.input = append(s.input, record(padding, 0, size)...) }

// add appends a request, with the parts of its body if it is an upload.
func (s *script) add(r scripted, size int, parts ...int) {
	if s.requests == nil {
		s.requests = []scripted{{}} // for the errors that have no tag
	}
	number := len(s.requests)
	r.decided = len(s.input) + headerSize
	if s.input = append(s.input, record(r.kind, number, size)...); r.kind != refused && r.kind < broken {
		r.decided = len(s.input)
	}
	start := len(s.input)
	for i, size := range parts {
		kind := part
		if i == len(parts)-1 {
			kind = lastPart
		}
		s.input = append(s.input, record(kind, number, size)...)
	}
	r.body = s.input[start:]
	s.requests = append(s.requests, r)
}

func (w *world) randomScript() (s script) {
	size := func() int {
		if w.oneIn(25) {
			return w.IntN(simMaxFrame - headerSize)
		}
		return pick(w, 0, 3, 3, 3, 3, 20, 20, 300)
	}
	s.requests = []scripted{{}}
	deferOneIn := pick(w, 2, 10, 10, 1000)
	for range w.IntN(pick(w, 8, 60)) {
		r := scripted{kind: plain, replySize: w.IntN(20), silent: w.config.OneWay && !w.oneIn(50) || w.oneIn(13)}
		switch {
		case w.oneIn(80):
			r.kind = pick(w, last, broken, panicking)
		case w.oneIn(4):
			r.kind = pick(w, exclusive, upload, refused)
		}
		r.silent = r.silent && r.kind != panicking
		if r.quits = w.oneIn(200); w.oneIn(13) {
			r.replySize = largeReply
		}
		if r.kind == upload && !w.oneIn(8) || r.kind != refused && r.kind < broken && w.oneIn(deferOneIn) {
			w.randomDeferral(&r)
		}
		if w.oneIn(10) {
			s.pad(size())
		}
		var parts []int
		for r.kind == upload && (parts == nil || w.oneIn(2)) {
			parts = append(parts, size())
		}
		s.add(r, size(), parts...)
	}
	return s
}

func (w *world) randomDeferral(r *scripted) {
	r.defers, r.readsBody, r.quits = true, !w.oneIn(4), w.oneIn(40)
	r.inHandler = !w.config.Inline && w.oneIn(3)
	if !r.silent && w.oneIn(3) {
		r.chunks, r.chunkSize, r.unframed = w.IntN(4), pick(w, 0, 30, largeReply), w.oneIn(2)
	}
	if w.oneIn(6) {
		r.fate = pick(w, failed, failed, failed, failed, failedAndClose, doneAndClose)
	}
	r.unframed = r.unframed && r.fate == done
	if r.fate == forgotten && w.config.RequestTimeout == Never {
		r.fate = done
	}
}
