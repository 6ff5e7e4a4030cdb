package session

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"time"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/mono"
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
	pivotal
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
	farewell
)

// dialectBit is set in the kinds of the second of two protocols, which requests switch between.
const dialectBit = 0x80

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

type simCodec struct{ dialect byte }

var simFlags = [panicking + 1]codec.Flags{
	exclusive: codec.Exclusive, upload: codec.More, part: codec.More, padding: codec.Skip, last: codec.Last,
	pivotal: codec.Pivot,
}

func (c simCodec) Decode(in *codec.Input) (codec.Frame, error) {
	mark := int64(c.dialect) + 1
	must(in.Data[0]&dialectBit == c.dialect && cmp.Or(in.Mark, mark) == mark, "decoded by the wrong protocol")
	must(in.Seen <= len(in.Data), "seen %d of %d bytes", in.Seen, len(in.Data))
	if in.Mark = mark; len(in.Data) < headerSize {
		return codec.Frame{}, nil
	}
	kind, number, size := parseHeader(in.Data)
	kind &^= dialectBit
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

// A change is what a handler makes of its connection.
type change uint8

const (
	switches change = iota + 1
	startsTLS
	hijacks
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

	change     change
	awaited    bool // the peer sends no more until it has the answer
	halfCloses bool // a hijacker writes first, and then ends its output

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

func (r *scripted) endsInput() bool {
	return r.kind >= last || r.quits || r.closed || r.change == hijacks
}

// A script is a peer's input.
type script struct {
	input    []byte
	requests []scripted
	dialect  byte // of the next record
	// switchesAtOpen says that the open hook changes the protocol.
	switchesAtOpen bool
}

func (s *script) pad(size int) { s.input = append(s.input, record(padding|s.dialect, 0, size)...) }

// add appends a request, with the parts of its body if it is an upload.
func (s *script) add(r scripted, size int, parts ...int) {
	if s.requests == nil {
		s.requests = []scripted{{}} // for the errors that have no tag
	}
	number := len(s.requests)
	r.decided = len(s.input) + headerSize
	if s.input = append(s.input, record(r.kind|s.dialect, number, size)...); r.kind != refused && r.kind < broken {
		r.decided = len(s.input)
	}
	start := len(s.input)
	for i, size := range parts {
		kind := part
		if i == len(parts)-1 {
			kind = lastPart
		}
		s.input = append(s.input, record(kind|s.dialect, number, size)...)
	}
	r.body = s.input[start:]
	if s.requests = append(s.requests, r); r.change == switches {
		s.dialect ^= dialectBit
	}
}

// randomAnswers is what a back end or a joined peer sends.
func (w *world) randomAnswers() (s script) {
	if s.requests = []scripted{{}}; w.second.HalfOpen {
		s.dialect = dialectBit
	}
	for range w.IntN(30) {
		s.add(scripted{kind: pick(w, plain, plain, plain, refused), silent: true}, pick(w, 3, 3, 300, 300, simMaxFrame/2))
	}
	s.requests[0].silent = true
	return s
}

func (w *world) randomScript(layered bool) (s script) {
	size := func() int {
		if w.oneIn(25) {
			return w.IntN(simMaxFrame - headerSize)
		}
		return pick(w, 0, 3, 3, 3, 3, 20, 20, 300)
	}
	s.requests = []scripted{{}}
	deferOneIn, changeOneIn := pick(w, 2, 10, 10, 1000), pick(w, 6, 30, 1000)
	if s.switchesAtOpen = w.config.Hooks != 0 && w.oneIn(changeOneIn); s.switchesAtOpen {
		s.dialect = dialectBit
	}
	for range w.IntN(pick(w, 8, 60)) {
		r := scripted{kind: plain, replySize: w.IntN(20), silent: w.config.OneWay && !w.oneIn(50) || w.oneIn(13)}
		switch {
		case w.oneIn(80):
			r.kind = pick(w, last, broken, panicking)
		case w.oneIn(changeOneIn):
			r.kind, r.change = pivotal, pick(w, 0, switches, switches, startsTLS, hijacks)
			if r.change == startsTLS && layered {
				r.change = 0
			}
			layered = layered || r.change == startsTLS
			r.awaited = r.change == startsTLS
			r.silent = r.silent && !r.awaited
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
		if r.change == hijacks {
			w.addHijack(&s, r, size(), size()+size())
			break
		}
		var parts []int
		for r.kind == upload && (parts == nil || w.oneIn(2)) {
			parts = append(parts, size())
		}
		s.add(r, size(), parts...)
	}
	return s
}

func (w *world) addHijack(s *script, r scripted, size, rawSize int) {
	w.randomDeferral(&r)
	r.fate, r.quits, r.halfCloses = doneAndClose, false, w.oneIn(3)
	r.silent, r.unframed = r.silent || r.halfCloses, r.unframed && !r.halfCloses
	s.add(r, size)
	for i := range rawSize {
		s.input = append(s.input, byte(i+i>>8))
	}
	s.requests[len(s.requests)-1].body = s.input[len(s.input)-rawSize:]
}

func (w *world) randomDeferral(r *scripted) {
	r.defers, r.readsBody, r.quits = true, !w.oneIn(4), w.oneIn(40)
	r.inHandler = !w.config.Inline && w.oneIn(3)
	if !r.silent && w.oneIn(3) {
		r.chunks, r.chunkSize, r.unframed = w.IntN(4), pick(w, 0, 30, largeReply), w.oneIn(2)
	}
	if w.oneIn(6) {
		r.fate = pick(w, failed, failed, failed, failed, failedAndClose, doneAndClose, forgotten)
	}
	if r.fate == forgotten && w.config.RequestTimeout == mono.Never {
		r.fate = done
	}
}
