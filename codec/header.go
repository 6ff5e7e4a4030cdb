package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

var errShortLength = errors.New("length is less than the header that it counts")

// A Header frames messages that start with a header of a fixed size, which has their length somewhere inside.
// The handler gets the header with the payload, and starts its reply with a header too, whose length is filled in.
type Header struct {
	// Size is that of the header, and Offset where the length lies in it.
	Size, Offset int
	// Width and Order are as for [LengthPrefixed], except that Width cannot be Varint.
	Width int
	Order binary.ByteOrder
	// Counted is how many of the header's last bytes the length counts beside the payload: 0 for none, Size for all.
	Counted int
}

// Codec returns the framing. It panics if the fields contradict each other.
func (h Header) Codec() Codec {
	if h.Width == Varint || h.Offset < 0 || h.Offset+h.Width > h.Size || h.Counted < 0 || h.Counted > h.Size ||
		h.Size > MaxOverhead {
		panic(fmt.Sprintf("codec: impossible header %+v", h))
	}
	return &headed{Header: h, length: LengthPrefixed(h.Width, h.Order).(*prefixed)}
}

type headed struct {
	Header
	length *prefixed
}

func (h *headed) Decode(in *Input) (Frame, error) {
	if len(in.Data) < h.Size {
		return Frame{}, nil
	}
	length, _ := h.length.readPrefix(in.Data[h.Offset:])
	switch {
	case length < uint64(h.Counted):
		return Frame{}, errShortLength
	case length > uint64(math.MaxInt-h.Size):
		return Frame{}, ErrFrameTooLarge
	}
	switch size := h.Size - h.Counted + int(length); {
	case size-h.Size > in.Max:
		return Frame{Size: size}, ErrFrameTooLarge
	case size <= len(in.Data):
		return Frame{End: size, Size: size}, nil
	}
	return Frame{}, nil
}

func (h *headed) Encode(dst, reply []byte, _ Tag) ([]byte, error) {
	if len(reply) < h.Size {
		return dst, fmt.Errorf("reply of %d bytes has no room for its %d-byte header", len(reply), h.Size)
	}
	out := append(dst, reply...)
	if err := h.length.putPrefix(out[len(dst)+h.Offset:], len(reply)-h.Size+h.Counted); err != nil {
		return dst, err
	}
	return out, nil
}
