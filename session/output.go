package session

import (
	"net"

	"github.com/hsha-go/hsha/internal/buffer"
)

// replyOverhead is charged for each chunk beside its buffer: the job or other record that holds it.
const replyOverhead = 256

// Output appends the bytes that may be sent now to pieces, up to its capacity.
//
// They are lent, unmoved, until [Session.Wrote] accounts for them. A caller whose write is still under way when the
// session closes must call [Session.Lend] first.
func (s *Session) Output(pieces [][]byte) [][]byte {
	if s.work == nil || s.work.deaf {
		return pieces
	}
	for r := s.work.replies.head; r != nil; r = r.next {
		skip := r.sent
		for _, chunk := range r.chunks {
			if len(pieces) == cap(pieces) {
				return pieces
			}
			pieces, skip = append(pieces, chunk.B[skip:]), 0
		}
		if !r.finished {
			break
		}
	}
	return pieces
}

// Lend says whether a write of the output is under way, as with io_uring. While one is, output that gets dropped is
// left to the collector instead of being reused, so the caller's slices stay intact; and draining does not end.
func (s *Session) Lend(lent bool) {
	if lent || s.work != nil {
		s.busy().lent = lent
	}
}

// Wrote takes in that the socket accepted n bytes of the output. If stuck, it refused the rest.
func (s *Session) Wrote(n int, stuck bool, now Time) {
	w := s.work
	if w == nil || w.deaf || s.state >= Lingering {
		return
	}
	s.timeOutput(n > 0, stuck, now)
	for n > 0 {
		r := w.replies.head
		left := len(r.chunks[0].B) - r.sent
		if n < left {
			r.sent += n
			return
		}
		n -= left
		s.releaseChunk(r)
		s.removeIfSpent(r)
	}
}

func (s *Session) addOutput(r *reply, chunk *buffer.Buffer) {
	r.addChunk(chunk)
	s.holdOutput(chunk.Cap() + replyOverhead)
}

func (s *Session) releaseChunk(r *reply) {
	chunk := r.takeChunk()
	if r.backlog != nil {
		s.releasePush(chunk, r.backlog)
		return
	}
	s.holdOutput(-chunk.Cap() - replyOverhead)
	if r.deferred != nil {
		r.deferred.credit(chunk)
	}
	chunk.Release()
}

// finish says that r will get no more chunks. The caller must not use r afterwards.
func (s *Session) finish(r *reply) {
	r.finished = true
	s.removeIfSpent(r)
}

func (s *Session) removeIfSpent(r *reply) {
	if !r.finished || len(r.chunks) > 0 {
		return
	}
	if r.listed {
		s.work.replies.remove(r)
	}
	if r.job != nil {
		s.recycleJob(r.job)
	}
}

// discard takes r out of the order, and stops whoever would add to it.
func (s *Session) discard(r *reply) {
	w := s.work
	s.dropChunks(r)
	w.replies.remove(r)
	switch {
	case r.finished:
	case r.deferred != nil:
		r.deferred.Fail(net.ErrClosed)
	case r.job != nil && r.job.batch != nil:
		r.job.progress.Or(recalled | cancelled)
		if r.job == w.recallable {
			w.recallable = nil
		}
	}
	s.removeIfSpent(r)
}

func (s *Session) dropChunks(r *reply) {
	for len(r.chunks) > 0 {
		if s.work.lent {
			r.chunks[0].Pin()
		}
		s.releaseChunk(r)
	}
}

// discardOutput drops what a peer that has gone would have been sent, while its requests go on.
func (s *Session) discardOutput() {
	for r := s.work.replies.head; r != nil; {
		next := r.next
		s.dropChunks(r)
		if r.deferred != nil {
			r.deferred.Fail(net.ErrClosed)
		}
		s.removeIfSpent(r)
		r = next
	}
}
