package httpd

import (
	"bytes"

	"github.com/hsha-go/hsha/codec"
)

// framer cuts a connection's bytes into requests. A small body that has arrived with its head travels in the same
// frame. Any other follows in frames of its own, exactly as it arrived: the worker decodes the chunks.
type framer struct{}

const (
	// tagFollowed marks a request that has another behind it. A stop answers those too, so it must not announce the
	// close before the last.
	tagFollowed codec.Tag = 1 << iota
	// tagUpgrade marks a request that has an Upgrade field.
	tagUpgrade
	// tagPreface marks the opening of HTTP/2, whose frame is empty.
	tagPreface
)

// A position is where in a request the undecoded input starts. It fits Input.Mark, so a connection needs no decoder.
type position struct {
	phase phase
	count int64
}

type phase uint8

const (
	atHead phase = iota
	inBody       // count bytes of a body of known length are to come
	atChunkSize
	inChunk // count bytes of the chunk's data are to come
	atChunkEnd
	atTrailers

	phaseBits = 3
	// maxLength is the longest body or chunk that a position can count: 512 PiB.
	maxLength = 1 << 59
)

func positionOf(mark int64) position {
	return position{phase(mark & (1<<phaseBits - 1)), mark >> phaseBits}
}

func (p position) mark() int64 { return p.count<<phaseBits | int64(p.phase) }

func (*framer) Decode(in *codec.Input) (codec.Frame, error) {
	if at := positionOf(in.Mark); at.phase != atHead {
		return decodeBody(in, at)
	}
	if size := emptyLines(in.Data); size > 0 {
		return codec.Frame{Size: size, Flags: codec.Skip}, nil
	}
	if in.Data[0] == preface[0] {
		if frame, ok := decodePreface(in); ok {
			return frame, nil
		}
	}
	// A head that trickles in is scanned twice, not once for each piece.
	if in.Seen > 0 && !in.EOF && len(in.Data) < in.Max && !gainedEmptyLine(in.Data, in.Seen) {
		return codec.Frame{}, nil
	}
	return frameRequest(in)
}

func (*framer) Encode(dst, reply []byte, _ codec.Tag) ([]byte, error) {
	return append(dst, reply...), nil
}

func frameRequest(in *codec.Input) (codec.Frame, error) {
	var head head
	switch err := head.scan(in.Data[:min(len(in.Data), in.Max)]); {
	case err != nil:
		return codec.Frame{}, err
	case head.size == 0 && len(in.Data) >= in.Max:
		return codec.Frame{}, errHeadTooLarge
	case head.size == 0:
		return codec.Frame{}, nil
	}
	frame := codec.Frame{Size: head.size}
	if !head.safe {
		frame.Flags |= codec.Exclusive
	}
	if head.upgrades {
		frame.Tag = tagUpgrade
	}
	// Without Pivot, a hijacker would find the input behind a last request discarded.
	if head.upgrades || head.connect || head.closes() {
		frame.Flags |= codec.Pivot
	}
	if head.closes() {
		frame.Flags |= codec.Last
	}
	switch {
	case head.chunked:
		frame.Flags |= codec.More
		in.Mark = position{phase: atChunkSize}.mark()
	case head.streams(min(len(in.Data), in.Max)):
		frame.Flags |= codec.More
		in.Mark = position{inBody, head.length}.mark()
	default:
		frame.Size += int(head.length)
	}
	if rest := in.Data[frame.Size:]; frame.Flags&codec.More == 0 && emptyLines(rest) < len(rest) {
		frame.Tag |= tagFollowed
	}
	frame.End = frame.Size
	return frame, nil
}

// decodePreface reports whether the input is HTTP/2's opening, or may yet become that.
func decodePreface(in *codec.Input) (codec.Frame, bool) {
	switch size := min(len(in.Data), len(preface)); {
	case string(in.Data[:size]) != preface[:size]:
		if in.Seen < len(preface) {
			in.Seen = 0 // Those bytes have not been scanned as a head.
		}
		return codec.Frame{}, false
	case size < len(preface):
		return codec.Frame{}, !in.EOF && size < in.Max
	}
	return codec.Frame{Size: len(preface), Tag: tagPreface, Flags: codec.Pivot}, true
}

// decodeBody makes one frame of as much of a streamed body as has arrived, so that tiny chunks do not each cost one.
func decodeBody(in *codec.Input, at position) (codec.Frame, error) {
	size, seen := 0, in.Seen
	for at.phase != atHead && size < min(len(in.Data), in.Max) {
		data := in.Data[size:min(len(in.Data), in.Max)]
		next, taken, err := at.advance(data, seen)
		if taken == 0 && size > 0 {
			break // The good bytes go first, and the next call meets the same obstacle.
		}
		if taken == 0 {
			if err == nil && len(data) == in.Max {
				err = errChunk
			}
			return codec.Frame{}, err
		}
		at, size, seen = next, size+taken, 0
	}
	in.Mark = at.mark()
	frame := codec.Frame{End: size, Size: size}
	if at.phase != atHead {
		frame.Flags = codec.More
	}
	return frame, nil
}

// emptyLines returns the size of the empty lines at the start of data.
func emptyLines(data []byte) int {
	size := 0
	for {
		switch rest := data[size:]; {
		case len(rest) > 0 && rest[0] == '\n':
			size++
		case len(rest) > 1 && rest[0] == '\r' && rest[1] == '\n':
			size += len(crlf)
		default:
			return size
		}
	}
}

// gainedEmptyLine reports whether a line that ends after data[:seen] is empty.
func gainedEmptyLine(data []byte, seen int) bool {
	fresh := data[max(seen-len(crlf), 0):]
	return bytes.Contains(fresh, []byte("\n\r\n")) || bytes.Contains(fresh, []byte("\n\n"))
}
