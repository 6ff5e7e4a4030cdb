package service

import (
	"context"
	"sync"

	"github.com/hsha-go/hsha/codec"
)

const maxFrame = 1 << 20

// A Batch is the memory in which the requests of one read are answered. One goroutine uses it at a time.
type Batch struct {
	// Out is the framed replies, to be sent in one write.
	Out   []byte
	reply []byte
	input codec.Input
}

var batches = sync.Pool{New: func() any { return new(Batch) }}

// NewBatch takes a batch from a pool, for a server whose connections keep none.
func NewBatch() *Batch { return batches.Get().(*Batch) }

// Release returns the batch to the pool.
func (b *Batch) Release() { batches.Put(b) }

// Answer handles the whole frames at the start of data, in order, and returns how many bytes they took.
// After an error the connection should be closed.
func (s *Service) Answer(batch *Batch, data []byte) (used int, err error) {
	batch.Out = batch.Out[:0]
	batch.input = codec.Input{Max: maxFrame}
	for used < len(data) {
		batch.input.Data = data[used:]
		frame, err := s.Codec.Decode(&batch.input)
		if err != nil || frame.Size == 0 {
			return used, err
		}
		request := data[used+frame.Start : used+frame.End]
		used = min(used+frame.Size, len(data))
		if frame.Flags&codec.Skip != 0 {
			continue
		}
		if batch.reply, err = s.Handler(context.Background(), nil, request, batch.reply[:0]); err != nil {
			return used, err
		}
		if batch.Out, err = s.Codec.Encode(batch.Out, batch.reply, frame.Tag); err != nil {
			return used, err
		}
	}
	return used, nil
}

// Feed is Answer for an event loop, whose read buffer is shared. It answers in place when it can, and returns the
// bytes that the connection must hold until its next read: the start of a frame, or nil.
func (s *Service) Feed(batch *Batch, held *Buffer, data []byte) (*Buffer, error) {
	if held != nil {
		held = held.Append(data)
		used, err := s.Answer(batch, held.Bytes)
		return held.Discard(used), err
	}
	used, err := s.Answer(batch, data)
	return held.Append(data[used:]), err
}

// A Buffer is pooled bytes. The nil Buffer is the empty one, so an idle connection holds no memory.
type Buffer struct{ Bytes []byte }

var buffers = sync.Pool{New: func() any { return new(Buffer) }}

// Append returns the buffer with data added.
func (b *Buffer) Append(data []byte) *Buffer {
	if len(data) == 0 {
		return b
	}
	if b == nil {
		b = buffers.Get().(*Buffer)
	}
	b.Bytes = append(b.Bytes, data...)
	return b
}

// Discard returns the buffer without its first n bytes.
func (b *Buffer) Discard(n int) *Buffer {
	if b.Bytes = dropFront(b.Bytes, n); len(b.Bytes) > 0 {
		return b
	}
	buffers.Put(b)
	return nil
}

// dropFront moves the rest down. Unlike slices.Delete, it spends no time on clearing what is left behind.
func dropFront(data []byte, n int) []byte {
	if n == 0 {
		return data
	}
	return data[:copy(data, data[n:])]
}
