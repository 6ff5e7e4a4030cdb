package session

import (
	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

// slowChunk is the size of the parts that a large reply is cut into when its peer is slow and memory is tight.
const slowChunk = 64 << 10

// A place is one position in a session's order of output: a job's, a deferred request's, or a run of pushes'.
type place struct {
	prev, next *place
	// At most one of these says whose place it is. With none, it holds pushes or output collected from a job.
	job      *job
	deferred *handoff.Deferred
	record   *deferral // that it is a part of, unless it holds a stream's frames that have gone ahead

	chunks   []*buffer.Buffer
	one      [1]*buffer.Buffer // spares most places an allocation for chunks
	sent     int               // of the first chunk
	pushes   bool              // the chunks are shared messages
	streams  bool              // a writer counts the chunks
	bulk     bool              // and has paid for the kernel's queue
	leads    bool              // and has been told that it is first in line
	finished bool              // no more chunks will come
	listed   bool
	raw      bool // it is a hijacked request's
	early    bool // it has gone ahead of the unfinished places
}

func (p *place) append(chunk *buffer.Buffer) {
	if cap(p.chunks) == 0 {
		p.chunks = p.one[:0]
	}
	p.chunks = append(p.chunks, chunk)
}

// output is a session's replies in the order that they must leave. Bytes leave from the head of the list, and stop at
// the first place that is unfinished. It is linked through the places, since container/list would allocate for each.
type output struct {
	env        *Env
	head, tail *place
	lastEarly  *place
	backlog    *handoff.Backlog // counts the pushes
	bytes      int
	// undelivered is what the budget has been told waits for the peer, and kernel what it is charged beside that.
	undelivered, kernel int

	lent       bool // a write of the output is under way
	final      bool // not even a push may follow: the output ends with a farewell, or inside a frame
	discarding bool // the peer has gone
	ended      bool // it is to be shut down once it is written, while the input goes on
	sealed     bool // the last reply has its place
}

func (o *output) empty() bool { return o.head == nil && !o.lent }

// drained reports whether nothing is left to write. A hijacked request keeps its place for as long as it reads.
func (o *output) drained() bool {
	for p := o.head; p != nil; p = p.next {
		hijackersJob := o.final && p.job != nil && p.job.Kind == handoff.Requests
		if len(p.chunks) > 0 || !p.raw && !hijackersJob {
			return false
		}
	}
	return !o.lent
}

func (o *output) charge(bytes int) {
	o.bytes += bytes
	o.env.Account.AddReplies(bytes)
}

// insert puts p before next, or last if next is nil.
func (o *output) insert(p, next *place) {
	p.next, p.listed = next, true
	if next == nil {
		p.prev, o.tail = o.tail, p
	} else {
		p.prev, next.prev = next.prev, p
	}
	if p.prev == nil {
		o.head = p
	} else {
		p.prev.next = p
	}
}

func (o *output) unlink(p *place) {
	if p == o.lastEarly {
		o.lastEarly = p.prev
	}
	if p.prev == nil {
		o.head = p.next
	} else {
		p.prev.next = p.next
	}
	if p.next == nil {
		o.tail = p.prev
	} else {
		p.next.prev = p.prev
	}
	p.prev, p.next, p.listed, p.early = nil, nil, false, false
}

func (o *output) insertPart(chunks *buffer.Buffer, next *place) {
	part := o.env.places.get()
	o.insert(part, next)
	o.add(part, chunks)
	o.finish(part)
}

// add gives a place a chain of chunks, which are dropped if it has left the order.
func (o *output) add(p *place, chunks *buffer.Buffer) {
	for chunks != nil {
		chunk := chunks
		if chunks, chunk.Next = chunk.Next, nil; p.listed {
			p.append(chunk)
			o.charge(chunk.Cap() + handoff.ChunkOverhead)
		} else {
			chunk.Release()
		}
	}
}

// push places a message after the replies of every job handed out so far.
func (o *output) push(message *buffer.Buffer, backlog *handoff.Backlog) {
	last := o.tail
	if last == nil || !last.pushes {
		last = o.env.places.get()
		last.pushes, last.finished = true, true
		o.insert(last, nil)
	}
	last.append(message)
	o.backlog, o.bytes = backlog, o.bytes+len(message.B) // the budget has it once for all receivers
	o.charge(handoff.PushOverhead)
}

// letPushesPass moves the pushes that wait right behind p ahead of it.
func (o *output) letPushesPass(p *place) {
	for p.next != nil && p.next.pushes {
		pushes := p.next
		o.unlink(pushes)
		if before := p.prev; before != nil && before.pushes {
			before.chunks, pushes.chunks = append(before.chunks, pushes.chunks...), nil
			o.removeIfSpent(pushes)
		} else {
			o.insert(pushes, p)
		}
	}
}

// pieces appends the bytes that may be sent now, up to the capacity of the list.
func (o *output) pieces(list [][]byte) [][]byte {
	for p := o.head; p != nil && !o.discarding; p = p.next {
		skip := p.sent
		for _, chunk := range p.chunks {
			if len(list) == cap(list) {
				return list
			}
			list, skip = append(list, chunk.B[skip:]), 0
		}
		if !p.finished {
			break
		}
	}
	return list
}

func (o *output) unsent() (total int) {
	for p := o.head; p != nil; p = p.next {
		total -= p.sent
		for _, chunk := range p.chunks {
			total += len(chunk.B)
		}
	}
	return total
}

// sent frees the first n bytes.
func (o *output) sent(n int) {
	for n > 0 {
		p := o.head
		left := len(p.chunks[0].B) - p.sent
		if n < left {
			p.sent += n
			return
		}
		n -= left
		o.releaseChunk(p)
		o.removeIfSpent(p)
	}
}

func (o *output) releaseChunk(p *place) {
	chunk := p.chunks[0]
	p.chunks[0], p.chunks, p.sent = nil, p.chunks[1:], 0
	if p.pushes {
		o.bytes -= len(chunk.B)
		o.charge(-handoff.PushOverhead)
		o.backlog.Release(chunk, o.env.Account.Budget)
		return
	}
	size := chunk.Cap() + handoff.ChunkOverhead
	if o.charge(-size); p.streams {
		p.deferred.Sent(size)
	}
	chunk.Release()
}

// finish says that p will get no more chunks. The caller must not use p afterwards.
func (o *output) finish(p *place) {
	if o.env.Unordered {
		o.advance(p)
	}
	p.finished = true
	o.removeIfSpent(p)
}

func (o *output) removeIfSpent(p *place) {
	if !p.finished || len(p.chunks) > 0 {
		return
	}
	if p.listed {
		o.unlink(p)
	}
	switch job, record := p.job, p.record; {
	case job != nil:
		job.reset()
		o.env.jobs.put(job)
	case record != nil:
		*record = deferral{}
		o.env.deferrals.put(record)
	default:
		*p = place{}
		o.env.places.put(p)
	}
}

// dropChunks leaves lent output to the collector instead of reusing it, so that the slices of the write stay intact.
func (o *output) dropChunks(p *place) {
	for len(p.chunks) > 0 {
		if o.lent {
			p.chunks[0].Pin()
		}
		o.releaseChunk(p)
	}
	if p.deferred != nil && !p.finished {
		p.deferred.Drop()
	}
}

// discard takes p out of the order, and stops whoever would add to it.
func (o *output) discard(p *place) {
	o.dropChunks(p)
	if o.unlink(p); p.job != nil && !p.finished && p.job.Kind == handoff.Requests {
		p.job.Cancel()
	}
	o.removeIfSpent(p)
}

// sealAfter discards the replies behind last. If that is torn, so it does the pushes, which would pass for its rest.
func (o *output) sealAfter(last *place, torn bool) {
	if o.sealed, o.final = true, o.final || torn; !o.env.Unordered { // else those may be of earlier requests
		o.discardAfter(last, func(p *place) bool { return !p.pushes || torn })
	}
}

func (o *output) discardAfter(last *place, which func(*place) bool) {
	for p := last.next; p != nil; {
		next := p.next
		if which(p) {
			o.discard(p)
		}
		p = next
	}
}

// settle ends a round: it tells the budget, a stream's writer and the senders of pushes how things stand.
func (o *output) settle(blocked, stalled bool) {
	for p := o.head; p != nil && o.discarding; {
		next := p.next
		o.dropChunks(p)
		o.removeIfSpent(p)
		p = next
	}
	head := o.head
	if head != nil && head.streams && !head.leads {
		head.leads = true
		head.deferred.Lead()
	}
	if o.backlog != nil {
		o.backlog.Report(!blocked && head != nil && !head.finished, stalled)
	}
	if blocked && head != nil && !o.lent && o.env.Account.Share() != memory.Unlimited {
		o.cutUp(head)
	}
	o.noteUndelivered(blocked)
}

func (o *output) noteUndelivered(blocked bool) {
	undelivered, kernel := 0, 0
	if blocked {
		if undelivered = o.bytes + memory.KernelCost; o.head == nil || !o.head.bulk {
			kernel = memory.KernelCost
		}
	}
	if undelivered != o.undelivered || kernel != o.kernel {
		o.env.Account.AddUndelivered(undelivered - o.undelivered)
		o.env.Account.AddReplies(kernel - o.kernel)
		o.undelivered, o.kernel = undelivered, kernel
	}
}

// cutUp copies the rest of a large chunk into small ones, so that its memory comes back as its bytes leave.
func (o *output) cutUp(p *place) {
	if p.pushes || p.streams || len(p.chunks) == 0 || p.chunks[0].Cap() <= 2*slowChunk {
		return
	}
	parts := buffer.Split(p.chunks[0].B[p.sent:], slowChunk)
	o.releaseChunk(p)
	rest := p.chunks
	p.chunks = nil
	o.add(p, parts)
	p.chunks = append(p.chunks, rest...)
}

// Output appends the bytes that may be sent now to pieces, up to its capacity.
//
// They are lent, unmoved, until [Session.Wrote] accounts for them. A caller whose write lasts beyond its next call
// to the session must call [Session.Lend] first.
func (s *Session) Output(pieces [][]byte) [][]byte {
	if s.work == nil {
		return pieces
	}
	return s.work.output.pieces(pieces)
}

// Farewell adds the last bytes, which may be none, when [Status.Farewell] asks for them.
func (s *Session) Farewell(farewell []byte) {
	if s.work.output.final = true; len(farewell) > 0 {
		s.work.output.insertPart(buffer.Copy(farewell), nil)
	}
}

// Lend says whether a write of the output is under way, as with io_uring.
func (s *Session) Lend(lent bool) {
	if lent || s.work != nil {
		s.busy().output.lent = lent
	}
}

// Wrote takes in that the socket accepted some bytes, which completes n of the output; they differ under TLS.
// If blocked, it refused the rest.
func (s *Session) Wrote(accepted, n int, blocked bool, now mono.Time) {
	if s.work == nil && !blocked || s.phase >= Lingering || s.busy().output.discarding {
		return
	}
	if accepted > 0 {
		s.active = now
	}
	s.work.writing.wrote(accepted, blocked, s.env.WriteTimeout, now)
	s.work.output.sent(n)
}
