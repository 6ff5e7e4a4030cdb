package handoff

import (
	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/buffer"
)

// An inPlaceReply is one that leaves from its request's buffer, which then passes from the batch to the output.
type inPlaceReply struct {
	prefix     []byte
	start, end int // in the buffer
}

// sendInPlace reports false unless the reply lies in a buffer that has no other use, and is neither much larger nor too
// large to be recycled.
func (j *Job) sendInPlace(framing codec.Codec, reply []byte, tag codec.Tag) bool {
	prefixer, ok := framing.(codec.Prefixer)
	b := j.Batch
	at := len(b.Data) - cap(reply) // a payload has no capacity past its end
	if !ok || j.Kind != Requests || len(b.Requests) > 1 || b.Body != nil || b.Buffer == nil ||
		b.Buffer.Cap() > min(2*len(reply), buffer.Largest) || at < 0 || &b.Data[at] != &reply[0] {
		return false
	}
	start := b.Buffer.Cap() - cap(b.Data) + at
	prefix, ok := prefixer.EncodePrefix(nil, reply, tag)
	if !ok || len(prefix) > start {
		return false
	}
	j.inPlace = &inPlaceReply{prefix: prefix, start: start, end: start + len(reply)}
	return true
}

// TakeInPlace is for the session, once the job has ended: until then the request had to stay whole. It returns such a
// reply, which goes before the rest of the output and begins at start, or nil.
func (j *Job) TakeInPlace() (framed *buffer.Buffer, start int) {
	reply := j.inPlace
	if reply == nil {
		return nil, 0
	}
	framed, start = j.Batch.Buffer, reply.start-len(reply.prefix)
	j.Batch.Buffer, framed.B = nil, framed.B[:reply.end]
	copy(framed.B[start:], reply.prefix)
	return framed, start
}
