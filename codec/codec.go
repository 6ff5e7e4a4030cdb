// Package codec cuts a byte stream into requests and frames the replies. It holds the standard framings, [Wrap] for
// adjusting one, and the [Codec] interface for writing others.
//
// Decode runs on the reactor, so it must not block and should only find boundaries: parsing belongs in the handler.
// Encode runs on any goroutine, on several at once.
package codec

import "errors"

var (
	// ErrFrameTooLarge reports a payload past [Input.Max], or a reply that its framing cannot express.
	ErrFrameTooLarge = errors.New("frame too large")
	// ErrTruncated reports that the input ended inside a frame.
	ErrTruncated = errors.New("input ended inside a frame")
)

// A Codec frames both directions of a protocol. One value serves every connection.
type Codec interface {
	Decoder
	// Encode appends the framed reply to dst. The tag is that of the request's frame, or 0 for a push.
	Encode(dst, reply []byte, tag Tag) ([]byte, error)
}

// A Decoder finds frames.
type Decoder interface {
	// Decode describes the frame at the start of in.Data, or returns the zero Frame to wait for more bytes.
	// It keeps neither in nor in.Data, and may rewrite the bytes: those that it leaves come back as it left them.
	//
	// An error is answered in the request's place, by the server's OnError. With a Size, the error costs only those
	// bytes, and the connection may go on. Without one, the framing is broken and no more input is decoded.
	Decode(in *Input) (Frame, error)
}

// Stateful is a Codec whose decoding needs more memory per connection than [Input.Mark].
// To adjust one, use [Wrap]: a server refuses a type that embeds one and would lose its state or its own Decode.
type Stateful interface {
	Codec
	// NewDecoder returns the decoder of one new connection, which is used in place of the Codec's own.
	NewDecoder() Decoder
}

// A Checker is a Codec that cannot frame every payload. A client sends no request whose frame it refuses: one that
// the back end took for two would give each later caller another's answer.
type Checker interface {
	// CheckFrame fails unless what Encode has made is exactly one frame.
	CheckFrame(frame []byte) error
}

// A Prefixer is a Codec whose frame may be a prefix and then the reply as it is. A large reply that its handler has
// left in the request's place is then sent from there, with no copy.
type Prefixer interface {
	// EncodePrefix appends what Encode would put before the reply, or reports false to leave the reply to Encode.
	EncodePrefix(dst, reply []byte, tag Tag) (out []byte, ok bool)
}

// Strict is a Codec that can say that its peer reads only frames. Reply.Write, which adds no framing, then fails.
type Strict interface {
	Strict() bool
}

// Input is a connection's undecoded bytes.
type Input struct {
	// Data starts at a frame boundary and is never empty.
	Data []byte
	// Seen is how much of Data the previous call found incomplete. Searching on from there keeps the time linear
	// when a frame arrives in small pieces.
	Seen int
	// Max is the largest payload allowed. Return ErrFrameTooLarge as soon as one is known to be larger.
	// The server itself refuses a frame that is still incomplete at Max plus [MaxOverhead] bytes.
	Max int
	// EOF says that nothing follows Data. Waiting for more then fails with ErrTruncated.
	EOF bool
	// Cut, with EOF, says that the peer may have had more to send: its input was ended by a reset, a stop or a timeout,
	// or on TLS without close_notify.
	Cut bool
	// Mark is the decoder's to change. It starts at 0 and is kept for the connection's next call.
	Mark int64
}

// MaxOverhead is the most framing that may surround a payload of the largest size.
const MaxOverhead = 4096

// A Tag carries what the reply's framing must know about its request, such as a line ending or a sequence number.
type Tag uint32

// A Frame locates one unit of input.
type Frame struct {
	// Start and End bound the payload: the handler receives Data[Start:End].
	Start, End int
	// Size is the number of bytes consumed. With an error or Skip it may reach past Data, and the rest is discarded
	// as it arrives.
	Size int
	// Tag is passed to Encode with the reply.
	Tag Tag
	// Flags is 0 for an ordinary request.
	Flags Flags
}

// Flags says what a frame is, where it is not an ordinary request.
type Flags uint8

const (
	// Skip marks bytes that make no request, such as padding. With More, or as an error with More, they are only
	// part of a frame whose end is not in sight, and so renew no timeout.
	Skip Flags = 1 << iota
	// Exclusive marks a request whose handler runs alone on its connection, whatever Server.Parallel says.
	Exclusive
	// More says that the request's body goes on in the next frame that is not skipped. The first frame with More is
	// the request. The payloads after it, up to and including the first without More, are its body, which the
	// handler streams from Reply.Read. An error inside a body is returned by Read and ends the input.
	More
	// Last marks the connection's final request: input after it, or after its body, is not decoded.
	Last
	// Pivot marks a request whose handler may change the connection's protocol: it runs alone, and nothing behind it
	// is decoded until it has returned. With More, that is behind its body. With Last, input ends unless it changes.
	Pivot
	// Aside marks a request that lies inside an unfinished frame, such as a ping between a message's fragments.
	// It has no Size and consumes nothing, so the decoder must note in [Input.Mark] that it has passed it.
	Aside
	// Shrink waits for more bytes as the zero Frame does, and keeps only Data[:End]. It is for a decoder that has
	// joined fragments in place, whose framing would else count against [MaxOverhead].
	Shrink
)
