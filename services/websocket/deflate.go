package websocket

import (
	"bytes"
	"compress/flate"
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"sync"
)

const (
	// leastDeflated is the size below which compressing saves less than a packet's own headers take.
	leastDeflated = 128
	// flushTail ends a flushed stream, and is left off the wire (RFC 7692, 7.2.1).
	flushTail = "\x00\x00\xff\xff"
	// finalBlock, an empty one, makes the inflater see a proper end.
	finalBlock = "\x01" + flushTail
	windowSize = 32 << 10
	// maxStreams bounds a message's final blocks, each of which costs the copy of a window.
	maxStreams = 64
	// smallMessage is the most that is inflated or deflated without a place among the large ones.
	smallMessage = 64 << 10
)

type deflater struct {
	writer *flate.Writer
	out    bytes.Buffer
}

var deflaters = sync.Pool{New: func() any {
	writer, _ := flate.NewWriter(nil, flate.BestSpeed) // only a bad level fails
	return &deflater{writer: writer}
}}

// largeDeflations has a place for each core. A deflater takes about a MiB, and every worker could else be
// preempted while it holds one.
var largeDeflations = make(chan struct{}, runtime.NumCPU())

// appendDeflated appends a message's frame, compressed if that makes it smaller.
func appendDeflated(dst []byte, opcode byte, message []byte) []byte {
	if len(message) < leastDeflated {
		return appendFrame(dst, opcode, message)
	}
	if len(message) > smallMessage {
		largeDeflations <- struct{}{}
		defer func() { <-largeDeflations }()
	}
	d := deflaters.Get().(*deflater)
	defer deflaters.Put(d)
	d.out.Reset()
	d.writer.Reset(&d.out)
	_, _ = d.writer.Write(message) // a bytes.Buffer takes everything
	_ = d.writer.Flush()
	if size := d.out.Len() - len(flushTail); size < len(message) {
		return appendFrame(dst, compressedBit|opcode, d.out.Bytes()[:size])
	}
	return appendFrame(dst, opcode, message)
}

// An inflation bounds what a server's handlers hold of inflated messages: each one's size, and the number of large
// ones, since a few KiB from each of many peers could else take MaxFrame for every worker.
type inflation struct {
	largest int
	places  chan struct{}
}

// An inflater holds one message until it is released.
type inflater struct {
	message []byte
	source  source
	reader  io.ReadCloser
	place   chan struct{} // where it holds one
}

var inflaters = sync.Pool{New: func() any {
	i := new(inflater)
	i.reader = flate.NewReader(&i.source)
	return i
}}

func (i *inflater) release() {
	if i.place != nil {
		<-i.place
	}
	i.source, i.place = source{}, nil
	inflaters.Put(i)
}

// inflate returns an inflater that must be released, even with an error. That is a [*CloseError] if the peer is at
// fault, and else the context's.
func (n *inflation) inflate(ctx context.Context, compressed []byte) (*inflater, error) {
	i := inflaters.Get().(*inflater)
	i.message, i.source = i.message[:0], source{data: compressed, tail: flushTail + finalBlock}
	// A sender may end its stream with a final block and go on with another (RFC 7692, 7.2.1).
	for range maxStreams {
		_ = i.reader.(flate.Resetter).Reset(&i.source, i.message[max(len(i.message)-windowSize, 0):]) // never fails
		if err := n.readStream(ctx, i); err != nil || len(i.source.data) == 0 {
			return i, err
		}
	}
	return i, errCompression
}

func (n *inflation) readStream(ctx context.Context, i *inflater) error {
	const step = 4 << 10
	for {
		i.message = slices.Grow(i.message, step)
		size, err := i.reader.Read(i.message[len(i.message):cap(i.message)])
		if i.message = i.message[:len(i.message)+size]; len(i.message) > n.largest {
			return errTooBig
		}
		if len(i.message) > smallMessage && i.place == nil {
			if err := n.admit(ctx, i); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return errCompression
		}
	}
}

func (n *inflation) admit(ctx context.Context, i *inflater) error {
	select {
	case n.places <- struct{}{}:
	default:
		select {
		case n.places <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	i.place = n.places
	return nil
}

// A source is a message and the tail that its sender left off. As an io.ByteReader, it keeps the inflater from
// reading ahead.
type source struct {
	data []byte
	tail string
}

func (s *source) ReadByte() (b byte, err error) {
	switch {
	case len(s.data) > 0:
		b, s.data = s.data[0], s.data[1:]
	case len(s.tail) > 0:
		b, s.tail = s.tail[0], s.tail[1:]
	default:
		err = io.EOF
	}
	return b, err
}

func (s *source) Read(p []byte) (int, error) {
	n := copy(p, s.data)
	more := copy(p[n:], s.tail)
	if s.data, s.tail = s.data[n:], s.tail[more:]; n+more == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	return n + more, nil
}
