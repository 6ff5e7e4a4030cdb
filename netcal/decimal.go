package netcal

import (
	"encoding/binary"
	"math/bits"
	"strconv"
)

// appendInt is strconv's, without a branch on the sign or the length: with results that vary, those would take a
// tenth of a pipelined request. It may change up to 8 bytes of dst's spare capacity beyond what it returns.
func appendInt(dst []byte, n int32) []byte {
	minus := int(uint32(n) >> 31)
	magnitude := uint64(int64(n) * int64(1-2*minus))
	if magnitude >= 1e8 {
		return strconv.AppendInt(dst, int64(n), 10)
	}
	dst = append(dst, '-')[:len(dst)+minus]
	digits := eightDigits(magnitude)
	zeros := bits.TrailingZeros64(digits|1<<56) / 8
	return binary.LittleEndian.AppendUint64(dst, (digits|0x3030303030303030)>>(8*zeros))[:len(dst)+8-zeros]
}

// eightDigits gives each digit of a number below 1e8 a byte, the first one lowest. It halves all its groups at once,
// dividing by a multiplication and a shift that are exact for numbers so small.
func eightDigits(n uint64) uint64 {
	fours := n/1e4 | n%1e4<<32
	hundreds := fours * 10486 >> 20 & 0x0000007f0000007f
	twos := hundreds | (fours-100*hundreds)<<16
	tens := twos * 103 >> 10 & 0x000f000f000f000f
	return tens | (twos-10*tens)<<8
}
