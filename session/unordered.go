package session

import "slices"

// advance moves a place that has output ahead of the unfinished ones, behind those that have gone ahead before it.
func (o *output) advance(p *place) {
	if !p.listed || len(p.chunks) == 0 {
		return
	}
	next := o.head
	if o.lastEarly != nil {
		next = o.lastEarly.next
	}
	for ; next != nil && next.finished; next = next.next { // its first bytes may have left already
		o.lastEarly, next.early = next, true
	}
	if p.early {
		return
	}
	if p != next {
		o.unlink(p)
		o.insert(p, next)
	}
	o.lastEarly, p.early = p, true
}

// interleave lets a stream's output leave now. Other replies can come between its frames, but not inside one.
func (o *output) interleave(p *place, wholeFrames bool) {
	if !p.streams || !p.listed {
		return
	}
	if !p.leads {
		p.leads = true
		p.deferred.update(func(s *stream) { s.leading = true })
	}
	if o.advance(p); !wholeFrames || !p.early {
		return
	}
	part := &place{deferred: p.deferred, chunks: slices.Clone(p.chunks), sent: p.sent, streams: true, leads: true}
	o.insert(part, p)
	p.chunks, p.sent, part.early, part.finished = nil, 0, true, true
	o.unlink(p)
	o.insert(p, nil)
	o.removeIfSpent(part)
}
