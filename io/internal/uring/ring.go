//go:build linux

// Package uring is a minimal io_uring for a proactor: the kernel accepts, receives and sends, and reports when it has.
// It needs Linux 6.1.
//
// A [Ring] is also a [poller.Poller], so one wait covers operations and watched descriptors alike. From its first
// Wait on, it belongs to that goroutine, which must stay locked to its thread. The kernel works on the ring only
// while that thread is in one of the ring's calls.
package uring

import (
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hsha-go/hsha/internal/fifo"
	"github.com/hsha-go/hsha/io/poller"
)

// entersPerWait bounds a turn. Since Linux 6.13 one call finishes only about 20 of the operations that are ready.
const entersPerWait = 16

type counter = atomic.Uint32

// cursors are the ends of a queue that is shared with the kernel.
type cursors struct{ head, tail *counter }

// A Ring queues operations, and hands them to the kernel together in the next Wait.
type Ring struct {
	fd         int
	mappings   [][]byte
	enabled    bool
	sleepFlags uintptr
	err        error // once set, the ring does nothing more

	submissions *[submissionSlots]submission
	completions *[completionSlots]completion
	sq, cq      cursors
	status      *counter
	queued      uint32 // the tail, until it is published
	submitted   uint32
	finished    fifo.Queue[completion]

	// The kernel is given the addresses of these, so they cannot be on a stack.
	argument waitArgument
	timeout  timespec

	buffers
	output
	watches
}

// FD is the descriptor that Wait reports as readable, before any other, while [Ring.Next] has completions.
func (r *Ring) FD() int { return r.fd }

// Wait submits what is queued, and waits for completions and events.
func (r *Ring) Wait(timeout time.Duration) ([]poller.Event, error) {
	if !r.enabled && r.err == nil {
		r.enabled, r.err = true, r.register(registerEnable, nil, 0)
	}
	r.armWatches()
	for i := 0; i < entersPerWait && r.hasWork() && (i == 0 || !r.buffersLow()); i++ {
		r.enter(enterGetEvents)
	}
	if timeout != 0 && r.finished.Len() == 0 && len(r.polled) == 0 && len(r.changed) == 0 {
		r.sleep(timeout)
	}
	r.events = r.events[:0]
	if r.finished.Len() > 0 {
		r.events = append(r.events, poller.Event{FD: int32(r.fd), Events: poller.Readable})
	}
	r.reportWatches()
	return r.events, r.err
}

// TiedToThread marks the ring for package reactor.
func (*Ring) TiedToThread() {}

// Advance submits what is queued and collects completions, without waiting. Events are kept for the next Wait.
func (r *Ring) Advance() error {
	r.enter(enterGetEvents)
	return r.err
}

func (r *Ring) hasWork() bool {
	return r.err == nil && (r.queued != r.submitted || r.status.Load()&(statusTaskrun|statusOverflow) != 0)
}

// enter is raw, since no operation of ours blocks.
func (r *Ring) enter(flags uintptr) {
	if r.err != nil {
		return
	}
	r.sq.tail.Store(r.queued)
	_, _, errno := unix.RawSyscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), uintptr(r.queued-r.submitted), 0, flags, 0, 0)
	r.entered(errno)
}

func (r *Ring) sleep(timeout time.Duration) {
	if r.err != nil || r.queued != r.submitted {
		return
	}
	r.argument.timeout = 0
	if timeout > 0 {
		r.timeout = timespec{int64(timeout / time.Second), int64(timeout % time.Second)}
		r.argument.timeout = addressOf(&r.timeout)
	}
	_, _, errno := unix.Syscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), 0, 1, enterGetEvents|enterExtArg|r.sleepFlags,
		uintptr(unsafe.Pointer(&r.argument)), unsafe.Sizeof(r.argument))
	r.entered(errno)
}

func (r *Ring) entered(errno unix.Errno) {
	switch errno {
	case 0, unix.EINTR, unix.ETIME, unix.EAGAIN, unix.EBUSY: // the last two pass as completions are taken
	default:
		r.err = os.NewSyscallError("io_uring_enter", errno)
	}
	if r.submitted = r.sq.head.Load(); r.submitted == r.queued {
		r.forgetOutput()
	}
	head, tail := r.cq.head.Load(), r.cq.tail.Load()
	for ; head != tail; head++ {
		switch c := r.completions[head%completionSlots]; c.token.Kind() {
		case unheeded:
		case watching:
			r.notePolled(c)
		default:
			r.noteBuffer(c)
			r.finished.Push(c)
		}
	}
	r.cq.head.Store(head)
}

// submit empties the submission queue.
func (r *Ring) submit() {
	for r.queued != r.submitted && r.err == nil {
		r.enter(0)
	}
}

func (r *Ring) queue(s submission) {
	if r.queued-r.submitted == submissionSlots {
		r.submit()
	}
	if r.err == nil {
		r.submissions[r.queued%submissionSlots] = s
		r.queued++
	}
}

// Close carries out the sends and closes that are queued, cancels the rest, and releases the ring.
func (r *Ring) Close() {
	if r.enabled {
		// Left to the kernel's own clean-up, the operations would keep their sockets open for a while.
		r.queue(submission{opcode: opCancel, opFlags: cancelAny})
		for r.hasWork() {
			r.enter(enterGetEvents)
		}
	}
	r.err, r.finished = os.ErrClosed, fifo.Queue[completion]{}
	for _, memory := range r.mappings {
		_ = unix.Munmap(memory) // fails only for memory that is not mapped
	}
	if r.fd >= 0 {
		_ = unix.Close(r.fd)
	}
	r.fd, r.mappings = -1, nil
}
