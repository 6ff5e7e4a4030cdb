//go:build linux

package uring

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Kind is a kind of operation.
type Kind uint8

// The kinds that [Ring.Next] reports, after those that the ring keeps to itself.
const (
	unheeded Kind = iota
	watching
	Accepting
	Receiving
	Sending
)

// A Token names an operation: its kind, its descriptor, and a generation, by which the caller tells the sockets
// that have had that number apart.
type Token uint64

// A Generation counts the uses of a descriptor number. Only its low 24 bits are kept.
type Generation uint32

// NewToken returns the token of an operation.
func NewToken(kind Kind, fd int, generation Generation) Token {
	return Token(generation)<<40 | Token(kind)<<32 | Token(uint32(fd))
}

// Kind is the operation's kind.
func (t Token) Kind() Kind { return Kind(t >> 32) }

// FD is the operation's descriptor.
func (t Token) FD() int { return int(int32(t)) }

// Of reports whether the operation was started in that generation.
func (t Token) Of(generation Generation) bool { return t == NewToken(t.Kind(), t.FD(), generation) }

// A Completion is an outcome of an operation.
type Completion struct {
	Token Token
	// Result is a new descriptor, a number of bytes or a negated errno.
	Result int32
	// More says that the operation goes on.
	More   bool
	buffer uint16
}

// Errno is why the operation failed, or 0.
func (c Completion) Errno() unix.Errno { return unix.Errno(max(-c.Result, 0)) }

// Next takes the oldest completion.
func (r *Ring) Next() (Completion, bool) {
	if r.finished.Len() == 0 {
		return Completion{}, false
	}
	c := r.finished.Pop()
	buffer := uint16(c.flags >> completedBufferShift)
	if c.flags&completedBuffer != 0 {
		r.spent = append(r.spent, buffer)
	}
	return Completion{Token: c.token, Result: c.result, More: c.flags&completedMore != 0, buffer: buffer}, true
}

// Accept takes each connection of a listener, as a non-blocking descriptor, until it fails or is cancelled.
func (r *Ring) Accept(token Token) {
	r.queue(submission{
		opcode: opAccept, token: token, fd: int32(token.FD()),
		modifier: acceptMultishot, opFlags: unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC,
	})
}

// Receive reads a socket into the ring's buffers until input ends, or it fails or is cancelled. It fails with ENOBUFS
// when no buffer is free. It also ends once it has read limit bytes, unless that is 0. A limit needs Linux 6.17,
// and fails with EINVAL before.
func (r *Ring) Receive(token Token, limit int) {
	r.queue(submission{
		opcode: opRecv, token: token, fd: int32(token.FD()),
		modifier: recvMultishot, flags: submitSelectBuffer, limit: uint32(limit),
	})
}

// Cancel ends an Accept or a Receive. Its last completion is still to come, and others may come before that.
func (r *Ring) Cancel(token Token) {
	r.queue(submission{opcode: opCancel, address: uint64(token), flags: submitSkipSuccess})
}

// CloseFD stops watching fd, and closes it after the operations queued so far, so that none of them can meet another
// socket under its number. The socket stays open until its Accept or Receive is cancelled too.
func (r *Ring) CloseFD(fd int) {
	r.unwatch(fd)
	r.queue(submission{opcode: opClose, fd: int32(fd), flags: submitSkipSuccess})
	if r.err != nil {
		_ = unix.Close(fd)
	}
}

// MaxPieces is the most slices that one Send takes.
const MaxPieces = 1024

// output describes the queued sends to the kernel, and keeps their bytes from the collector.
type output struct {
	vectors               [2 * MaxPieces]unix.Iovec
	messages              [submissionSlots / 2]unix.Msghdr
	vectorsUsed, gathered int
}

// Send writes as much of the pieces as the socket takes at once, and fails with EAGAIN if that is nothing.
// The bytes must not change until it completes. The list is the caller's again on return.
func (r *Ring) Send(token Token, pieces [][]byte) {
	if r.vectorsUsed+len(pieces) > len(r.vectors) || r.gathered == len(r.messages) ||
		r.queued-r.submitted == submissionSlots {
		r.submit()
	}
	if r.err != nil {
		return
	}
	vectors := r.vectors[r.vectorsUsed:][:len(pieces)]
	r.vectorsUsed += len(pieces)
	for i, piece := range pieces {
		vectors[i].Base = unsafe.SliceData(piece)
		vectors[i].SetLen(len(piece))
	}
	s := submission{
		opcode: opSend, token: token, fd: int32(token.FD()), opFlags: unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL,
		address: addressOf(vectors[0].Base), length: uint32(len(pieces[0])),
	}
	if len(pieces) > 1 {
		message := &r.messages[r.gathered]
		r.gathered++
		message.Iov = &vectors[0]
		message.SetIovlen(len(vectors))
		s.opcode, s.address, s.length = opSendmsg, addressOf(message), 1
	}
	r.queue(s)
}

// forgetOutput relies on MSG_DONTWAIT: the kernel is done with such a send when it has been submitted.
func (o *output) forgetOutput() {
	clear(o.vectors[:o.vectorsUsed])
	o.vectorsUsed, o.gathered = 0, 0
}
