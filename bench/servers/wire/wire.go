// Package wire is what the runner and the benchmark's servers agree on beyond NetCal. It keeps no state.
package wire

import (
	"encoding/binary"
	"io"
	"math/rand/v2"
)

const (
	// SlowMark starts the NetCal requests to which -sleep and -spin apply. The calculator ignores the key.
	SlowMark = `{"slow":1,`
	// Join subscribes a connection to the broadcast service, and is echoed. Any other request goes to every member.
	Join = "join"
	// PrefixWidth is the size of the big-endian length that frames every service but NetCal.
	PrefixWidth = 4

	streamSize  = 1 << 30
	streamPiece = 64 << 10
)

// Frame puts the length before a payload.
func Frame(payload []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), payload...)
}

// Noise returns random bytes that depend only on the seed.
func Noise(seed byte, size int) []byte {
	noise := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(noise) // never fails
	return noise
}

// Stream writes the stream service's reply, which has no framing: 1 GiB in numbered pieces.
func Stream(to io.Writer) error {
	piece := Noise(0, streamPiece)
	for number := range uint32(streamSize / streamPiece) {
		binary.BigEndian.PutUint32(piece, number)
		if _, err := to.Write(piece); err != nil {
			return err
		}
	}
	return nil
}
