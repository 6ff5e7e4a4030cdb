package session

import "github.com/hsha-go/hsha/internal/buffer"

// A reply is one place in a session's order of output: a job's, a deferred request's, or a run of pushes'.
type reply struct {
	prev, next *reply
	// At most one of these says whose place it is. With none, it holds output collected from a job.
	job      *Job
	deferred *Deferred
	backlog  *Backlog

	chunks   []*buffer.Buffer
	one      [1]*buffer.Buffer // spares most replies an allocation for chunks
	sent     int               // of the first chunk
	finished bool              // no more chunks will come
	listed   bool
}

func (r *reply) unsent() int {
	total := -r.sent
	for _, chunk := range r.chunks {
		total += len(chunk.B)
	}
	return total
}

func (r *reply) addChunk(chunk *buffer.Buffer) {
	if len(r.chunks) == 0 && cap(r.chunks) == 0 {
		r.chunks = r.one[:0]
	}
	r.chunks = append(r.chunks, chunk)
}

func (r *reply) takeChunk() *buffer.Buffer {
	chunk := r.chunks[0]
	r.chunks[0] = nil
	r.chunks, r.sent = r.chunks[1:], 0
	return chunk
}

// replyList is linked through the replies themselves, since container/list would allocate for each.
type replyList struct{ head, tail *reply }

// insert puts r before next, or last if next is nil.
func (l *replyList) insert(r, next *reply) {
	r.next, r.listed = next, true
	if next == nil {
		r.prev, l.tail = l.tail, r
	} else {
		r.prev, next.prev = next.prev, r
	}
	if r.prev == nil {
		l.head = r
	} else {
		r.prev.next = r
	}
}

func (l *replyList) remove(r *reply) {
	if r.prev == nil {
		l.head = r.next
	} else {
		r.prev.next = r.next
	}
	if r.next == nil {
		l.tail = r.prev
	} else {
		r.next.prev = r.prev
	}
	r.prev, r.next, r.listed = nil, nil, false
}
