package session

import "slices"

// advance moves a place that has output ahead of the unfinished ones, behind those that have gone ahead before it.
func (o *output) advance(p *place) {
	if !p.listed || len(p.chunks) == 0 || p.raw {
		return
	}
	next := o.head
	if o.lastEarly != nil {
		next = o.lastEarly.next
	}
	for ; next != nil && next.finished && !next.raw; next = next.next { // its first bytes may have left already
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
	if !p.streams || !p.listed || p.raw {
		return
	}
	if !p.leads {
		p.leads = true
		p.deferred.Lead()
	}
	if o.advance(p); !wholeFrames || !p.early {
		return
	}
	part := &place{deferred: p.deferred, chunks: slices.Clone(p.chunks), sent: p.sent, streams: true, leads: true}
	o.insert(part, p)
	p.chunks, p.sent, part.early, part.finished = nil, 0, true, true
	o.unlink(p)
	o.insert(p, o.hijacker())
	o.removeIfSpent(part)
}

// hijacker returns the place of a hijacked request, or nil. Its bytes have no frames, so it follows all other replies.
func (o *output) hijacker() *place {
	for p := o.tail; p != nil && o.final; p = p.prev {
		if p.raw {
			return p
		}
	}
	return nil
}

// putLast moves the earlier replies that have fallen behind a hijacker back in front of it.
func (o *output) putLast(hijacker *place) {
	for p := hijacker.next; p != nil; {
		next := p.next
		if p.job == nil || p.job.Repeat {
			o.unlink(p)
			o.insert(p, hijacker)
		}
		p = next
	}
}
