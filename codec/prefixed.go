package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
)

// Varint is the width that makes [LengthPrefixed] use an unsigned varint, as Protocol Buffers do.
const Varint = -1

var errVarintOverflow = errors.New("length prefix overflows 64 bits")

// LengthPrefixed frames each payload by its length, which does not count the prefix itself. The width is 1, 2, 4 or
// 8 bytes in the given order, or [Varint], which ignores the order. Any other width panics.
func LengthPrefixed(width int, order binary.ByteOrder) Codec {
	if !slices.Contains([]int{Varint, 1, 2, 4, 8}, width) {
		panic(fmt.Sprintf("codec: length prefix of %d bytes: want 1, 2, 4, 8 or Varint", width))
	}
	if width > 1 && order == nil {
		panic("codec: length prefix needs a byte order")
	}
	return &prefixed{width: width, order: order}
}

type prefixed struct {
	width int
	order binary.ByteOrder
}

func (p *prefixed) Decode(in *Input) (Frame, error) {
	length, start := p.readPrefix(in.Data)
	switch {
	case start == 0:
		return Frame{}, nil
	case start < 0:
		return Frame{}, errVarintOverflow
	case length > uint64(math.MaxInt-start):
		return Frame{}, ErrFrameTooLarge
	}
	end := start + int(length)
	switch {
	case int(length) > in.Max:
		return Frame{Size: end}, ErrFrameTooLarge
	case end > len(in.Data):
		return Frame{}, nil
	}
	return Frame{Start: start, End: end, Size: end}, nil
}

// readPrefix has the results of binary.Uvarint.
func (p *prefixed) readPrefix(data []byte) (length uint64, size int) {
	if len(data) < p.width {
		return 0, 0
	}
	switch p.width {
	case 1:
		return uint64(data[0]), 1
	case 2:
		return uint64(p.order.Uint16(data)), 2
	case 4:
		return uint64(p.order.Uint32(data)), 4
	case 8:
		return p.order.Uint64(data), 8
	}
	return binary.Uvarint(data)
}

func (p *prefixed) Encode(dst, reply []byte, _ Tag) ([]byte, error) {
	out, err := p.appendPrefix(dst, len(reply))
	if err != nil {
		return dst, err
	}
	return append(out, reply...), nil
}

func (p *prefixed) EncodePrefix(dst, reply []byte, _ Tag) ([]byte, bool) {
	out, err := p.appendPrefix(dst, len(reply))
	return out, err == nil
}

func (p *prefixed) appendPrefix(dst []byte, size int) ([]byte, error) {
	if p.width == Varint {
		return binary.AppendUvarint(dst, uint64(size)), nil
	}
	out := append(dst, make([]byte, p.width)...)
	return out, p.putPrefix(out[len(dst):], size)
}

func (p *prefixed) putPrefix(prefix []byte, size int) error {
	length := uint64(size)
	if length>>(8*p.width) != 0 {
		return fmt.Errorf("reply of %d bytes behind a %d-byte length: %w", length, p.width, ErrFrameTooLarge)
	}
	switch p.width {
	case 1:
		prefix[0] = byte(length)
	case 2:
		p.order.PutUint16(prefix, uint16(length))
	case 4:
		p.order.PutUint32(prefix, uint32(length))
	case 8:
		p.order.PutUint64(prefix, length)
	}
	return nil
}
