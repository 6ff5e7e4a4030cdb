// Package framing finds syslog messages in a byte stream: [Stream] for RFC 6587 and [RELP] for rsyslog's
// acknowledged protocol.
//
// Both codecs hand the handler a run of whole messages with their framing, so that the engine's cost per request is
// shared among hundreds of records. The codec finds a run's end on the reactor; the handler, on a worker, takes it
// apart with the same code. A message past the limit comes as a run of its own, and its tail is skipped.
package framing

import (
	"bytes"

	"github.com/hsha-go/hsha/codec"
)

// MaxRun is the longest run of several messages. Many fit in a connection's limit, so that reading overlaps storing.
const MaxRun = 64 << 10

// A Message is one syslog message without its framing.
type Message struct {
	Text []byte
	// Truncated says that the sender meant Text to be longer.
	Truncated bool
}

// Whole is the message in a datagram or a counted frame, to which many senders add a line ending or a NUL anyway.
func Whole(text []byte) Message {
	text = bytes.TrimSuffix(text, []byte{0})
	if line, ended := bytes.CutSuffix(text, []byte{'\n'}); ended {
		text = bytes.TrimSuffix(line, []byte{'\r'})
	}
	return Message{Text: text}
}

// counted is the message in a frame that declared a length, of which data may hold less.
func counted(data []byte, length int) Message {
	if len(data) < length {
		return Message{Text: data, Truncated: true}
	}
	return Whole(data[:length])
}

const maxDigits = 9

// leadingNumber reads up to maxDigits decimal digits.
func leadingNumber(data []byte) (value, digits int) {
	for ; digits < min(len(data), maxDigits) && data[digits]-'0' <= 9; digits++ {
		value = value*10 + int(data[digits]-'0')
	}
	return value, digits
}

// run is the frame that hands over the first size bytes.
func run(size int) codec.Frame { return codec.Frame{End: size, Size: size} }

// verbatimReplies suits handlers that frame their own replies.
type verbatimReplies struct{}

func (verbatimReplies) Encode(dst, reply []byte, _ codec.Tag) ([]byte, error) {
	return append(dst, reply...), nil
}
