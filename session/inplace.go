package session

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
	b := j.batch
	at := len(b.data) - cap(reply) // a payload has no capacity past its end
	if !ok || j.Kind != Requests || len(b.requests) > 1 || b.body != nil || b.buffer == nil ||
		b.buffer.Cap() > min(2*len(reply), buffer.Largest) || at < 0 || &b.data[at] != &reply[0] {
		return false
	}
	start := b.buffer.Cap() - cap(b.data) + at
	prefix, ok := prefixer.EncodePrefix(nil, reply, tag)
	if !ok || len(prefix) > start {
		return false
	}
	j.inPlace = &inPlaceReply{prefix: prefix, start: start, end: start + len(reply)}
	return true
}

// addInPlace makes the reply the first output of a job that has ended. Until then the request had to stay whole.
func (o *output) addInPlace(job *Job) {
	reply, framed := job.inPlace, job.batch.buffer
	job.batch.buffer, framed.B = nil, framed.B[:reply.end]
	job.place.sent = reply.start - len(reply.prefix)
	copy(framed.B[job.place.sent:], reply.prefix)
	o.add(&job.place, framed)
}
