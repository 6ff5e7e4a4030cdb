package handoff

import (
	"sync"

	"github.com/hsha-go/hsha/internal/buffer"
)

// The methods in this file are the session's.

// A Shape is how things stand with a deferred reply.
type Shape struct {
	// Streams says that it is written in parts, and Begun that one of those is written.
	Streams, Begun bool
	// Unframed says that what is written may end anywhere, and MidFrame that it ends inside one of its frames.
	Unframed, MidFrame bool
	// Parked says that the handler waits for its turn to write.
	Parked bool
	// Bulk says that the budget has been charged for the kernel's queue.
	Bulk bool
	// Dropped says that nothing more will be sent.
	Dropped bool
}

// Torn reports whether the output may end inside a frame, so that nothing else can follow.
func (s Shape) Torn() bool { return s.Unframed || s.MidFrame }

func (d *Deferred) shape() Shape {
	s := d.stream
	if s == nil {
		return Shape{Dropped: d.dropped}
	}
	return Shape{true, s.begun || s.torn, s.torn, s.midFrame, s.parked, s.bulk, d.dropped}
}

// Shape is as of now.
func (d *Deferred) Shape() Shape {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.shape()
}

// TakeWritten returns the chain of chunks written since the last call.
func (d *Deferred) TakeWritten() (chunks *buffer.Buffer, shape Shape) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s := d.stream; s != nil {
		chunks, s.first, s.last, s.posted = s.first, nil, nil, false
	}
	return chunks, d.shape()
}

// Body is nil if the request has none.
func (d *Deferred) Body() *Body { return d.body.Load() }

// Lead tells a stream that the earlier replies are all out.
func (d *Deferred) Lead() { d.tellWriter(func() { d.stream.leading = true }) }

// Sent tells a stream that so much of its memory is free again.
func (d *Deferred) Sent(size int) { d.tellWriter(func() { d.stream.unsent -= size }) }

// Drop says that nothing more will be sent.
func (d *Deferred) Drop() { d.tellWriter(func() { d.dropped = true }) }

func (d *Deferred) tellWriter(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if change(); d.stream != nil {
		d.stream.changed.Broadcast()
	}
}

// Waits returns the condition on which Write, or else Read, blocks. Through it a simulation says when they go on.
func (d *Deferred) Waits(writing bool) (*sync.Mutex, *sync.Cond) {
	if writing {
		return &d.mu, &d.withStream().changed
	}
	return &d.Body().mu, &d.Body().changed
}
