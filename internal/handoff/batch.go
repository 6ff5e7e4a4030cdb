package handoff

import (
	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/buffer"
)

// LargeFrame is the size from which a frame is read into its own buffer, which then goes to the worker uncopied.
const LargeFrame = 32 << 10

// A Request locates one payload in its batch.
type Request struct {
	Start, End uint32
	// Tag goes to the codec with the reply.
	Tag       codec.Tag
	Exclusive bool
}

// A Batch is consecutive requests that share one buffer. Jobs borrow runs of them, and only read it.
type Batch struct {
	Requests []Request
	Data     []byte
	// Buffer holds Data, unless that is small.
	Buffer *buffer.Buffer
	// Body is that of the one request, if it arrives while the handler runs.
	Body *Body
}
