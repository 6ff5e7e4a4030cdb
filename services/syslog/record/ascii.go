package record

import (
	"encoding/binary"
	"math/bits"
)

// Nearly all of a log is printable ASCII, so these look at eight bytes at a time.

const (
	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte
)

// outside sets the high bit of the first of eight bytes that is below lowest or above '~', and perhaps of later ones.
func outside(eight []byte, lowest uint64) uint64 {
	word := binary.LittleEndian.Uint64(eight)
	return (word | (word - lowest*eachByte) | (word + eachByte)) & highBits
}

// printableLength counts the leading bytes that are printable ASCII and not a space.
func printableLength(text []byte) (length int) {
	for ; length+8 <= len(text); length += 8 {
		if marks := outside(text[length:], '!'); marks != 0 {
			return length + bits.TrailingZeros64(marks)/8
		}
	}
	for length < len(text) && '!' <= text[length] && text[length] <= '~' {
		length++
	}
	return length
}

// surelyPlain reports that text is all printable ASCII and spaces. It does not bother with less than eight bytes.
func surelyPlain(text []byte) bool {
	if len(text) < 8 {
		return false
	}
	marks := outside(text[len(text)-8:], ' ')
	for ; len(text) > 8; text = text[8:] {
		marks |= outside(text, ' ')
	}
	return marks == 0
}
