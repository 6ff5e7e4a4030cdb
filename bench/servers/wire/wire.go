// Package wire is what the runner and the benchmark's servers agree on beyond NetCal. It keeps no state.
package wire

import (
	"encoding/binary"
	"fmt"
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

// Items is how many keys a back end holds.
const Items = 1021

// Item returns a key and its value. They are also a path and the body with which the HTTP servers answer it.
func Item(i int) (key, value string) {
	key = fmt.Sprintf("/items/%04d", i)
	return key, "Hello from " + key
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

// PostgresURL names the database of a PostgreSQL back end.
func PostgresURL(address string) string {
	return "postgres://bench@" + address + "/postgres?sslmode=disable"
}
