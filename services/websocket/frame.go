package websocket

import (
	"crypto/subtle"
	"encoding/binary"
	"math"
)

// The first byte of a frame (RFC 6455, 5.2).
const (
	finalBit      = 0x80
	compressedBit = 0x40
	reservedBits  = 0x70
	opcodeBits    = 0x0f
	controlBit    = 0x08

	opContinuation = 0x0
	opText         = 0x1
	opBinary       = 0x2
	opClose        = 0x8
	opPing         = 0x9
	opPong         = 0xa
)

// The second byte is a flag and either a length or the promise of a longer one.
const (
	maskedBit = 0x80
	maxShort  = 125
	length16  = 126
	length64  = 127
	maskSize  = 4
)

// readLength reads the header of a client's frame, whose mask it includes in size. That is 0 until it is whole.
func readLength(data []byte) (length uint64, size int, err error) {
	if len(data) < 2 {
		return 0, 0, nil
	}
	if data[1]&maskedBit == 0 {
		return 0, 0, errUnmasked
	}
	length, size = uint64(data[1]&^maskedBit), 2+maskSize
	switch {
	case length <= maxShort && len(data) >= size:
		return length, size, nil
	case length == length16 && len(data) >= size+2:
		if length = uint64(binary.BigEndian.Uint16(data[2:])); length <= maxShort {
			return 0, 0, errLength
		}
		return length, size + 2, nil
	case length == length64 && len(data) >= size+8:
		if length = binary.BigEndian.Uint64(data[2:]); length <= math.MaxUint16 || length > math.MaxInt64 {
			return 0, 0, errLength
		}
		return length, size + 8, nil
	}
	return 0, 0, nil
}

// appendFrame appends a server's frame, which is final and has no mask.
func appendFrame(dst []byte, kind byte, payload []byte) []byte {
	return append(appendHeader(dst, kind, len(payload)), payload...)
}

func appendHeader(dst []byte, kind byte, size int) []byte {
	switch {
	case size <= maxShort:
		dst = append(dst, finalBit|kind, byte(size))
	case size <= math.MaxUint16:
		dst = binary.BigEndian.AppendUint16(append(dst, finalBit|kind, length16), uint16(size))
	default:
		dst = binary.BigEndian.AppendUint64(append(dst, finalBit|kind, length64), uint64(size))
	}
	return dst
}

// unmask applies a key whose lowest byte goes with the first of data.
func unmask(data []byte, key uint32) {
	const worthVectors = 2048
	wide := uint64(key)<<32 | uint64(key)
	if len(data) >= worthVectors {
		var keys [worthVectors / 2]byte
		unmask(keys[:], key)
		for ; len(data) >= len(keys); data = data[len(keys):] {
			subtle.XORBytes(data, data[:len(keys)], keys[:])
		}
	}
	order := binary.LittleEndian
	for ; len(data) >= 32; data = data[32:] {
		order.PutUint64(data, order.Uint64(data)^wide)
		order.PutUint64(data[8:], order.Uint64(data[8:])^wide)
		order.PutUint64(data[16:], order.Uint64(data[16:])^wide)
		order.PutUint64(data[24:], order.Uint64(data[24:])^wide)
	}
	for ; len(data) >= 8; data = data[8:] {
		order.PutUint64(data, order.Uint64(data)^wide)
	}
	for i := range data {
		data[i] ^= byte(wide)
		wide >>= 8
	}
}
