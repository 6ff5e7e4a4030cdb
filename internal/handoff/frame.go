package handoff

import (
	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/buffer"
)

// framingRoom is enough for the standard codecs' framing. A codec that adds more costs a copy.
const framingRoom = 32

// Frame encodes a message into a buffer of its own, which is nil if that gives no bytes.
func Frame(framing codec.Codec, message []byte, tag codec.Tag) (*buffer.Buffer, error) {
	framed := buffer.Get(len(message) + framingRoom)
	out, err := framing.Encode(framed.B, message, tag)
	switch {
	case err != nil || len(out) == 0:
		framed.Release()
		return nil, err
	case cap(out) != cap(framed.B):
		defer framed.Release()
		return buffer.Copy(out), nil
	}
	framed.B = out
	return framed, nil
}
