//go:build linux

package uring

import (
	"math/bits"

	"golang.org/x/sys/cpu"
	"golang.org/x/sys/unix"

	"github.com/hsha-go/hsha/io/internal/sys"
	"github.com/hsha-go/hsha/io/poller"
)

// watches makes a poller of the ring, with one multishot poll for each descriptor.
type watches struct {
	byFD    sys.Table[watch]
	changed []int32 // descriptors that are due a new poll
	polled  []completion
	events  []poller.Event
	// awaited is the cancelled poll that Remove is waiting for.
	awaited Token
}

type watch struct {
	generation Generation
	interest   poller.Events
	due, armed bool
}

// Add implements poller.Poller. A descriptor that is not open is reported as failed.
func (r *Ring) Add(fd int, interest poller.Events) error {
	return r.Modify(fd, interest)
}

// Modify implements poller.Poller.
func (r *Ring) Modify(fd int, interest poller.Events) error {
	if fd != r.fd {
		r.byFD.At(fd).interest = interest
		r.Renew(fd)
	}
	return nil
}

// Renew has the conditions that hold for a watched descriptor reported anew, and drops older reports.
func (r *Ring) Renew(fd int) {
	r.disarm(fd)
	if w := r.byFD.At(fd); !w.due {
		w.due, r.changed = true, append(r.changed, int32(fd))
	}
}

// Remove implements poller.Poller. It sees the poll out, since that would keep a closed socket open.
func (r *Ring) Remove(fd int, _ bool) {
	if w := r.byFD.At(fd); w.armed {
		r.awaited = NewToken(watching, fd, w.generation)
	}
	r.unwatch(fd)
	for r.awaited != 0 && r.err == nil {
		r.enter(enterGetEvents)
	}
}

// EdgeTriggered implements poller.Poller.
func (*Ring) EdgeTriggered() bool { return true }

func (r *Ring) unwatch(fd int) {
	r.disarm(fd)
	r.byFD.At(fd).due = false
}

func (r *Ring) disarm(fd int) {
	w := r.byFD.At(fd)
	token, armed := NewToken(watching, fd, w.generation), w.armed
	w.generation, w.armed = w.generation+1, false
	if armed {
		r.Cancel(token)
	}
}

func (r *Ring) armWatches() {
	for i := 0; i < len(r.changed); i++ { // a full queue is submitted, which may add to the list
		fd := r.changed[i]
		w := r.byFD.At(int(fd))
		if !w.due {
			continue
		}
		w.due, w.armed = false, true
		mask := sys.PollMask(w.interest)
		if cpu.IsBigEndian {
			mask = bits.RotateLeft32(mask, 16) // the field used to be 16 bits wide
		}
		token := NewToken(watching, int(fd), w.generation)
		r.queue(submission{opcode: opPoll, token: token, fd: fd, length: pollMultishot, opFlags: mask})
	}
	r.changed = r.changed[:0]
}

func (r *Ring) notePolled(c completion) {
	last := c.flags&completedMore == 0
	if last && c.token == r.awaited {
		r.awaited = 0
	}
	fd := c.token.FD()
	w := r.byFD.At(fd)
	if !c.token.Of(w.generation) {
		return
	}
	w.armed = !last
	if last && c.result >= 0 { // a full completion queue ends a multishot operation
		r.Renew(fd)
		return
	}
	r.polled = append(r.polled, c)
}

func (r *Ring) reportWatches() {
	for _, c := range r.polled {
		w := r.byFD.At(c.token.FD())
		// The kernel reports a half-close unasked.
		mask := uint32(c.result) & (sys.PollMask(w.interest) | unix.POLLERR | unix.POLLHUP)
		if c.result < 0 {
			mask = unix.POLLERR
		}
		if mask != 0 && c.token.Of(w.generation) {
			r.events = append(r.events, poller.Event{FD: int32(c.token.FD()), Events: sys.FromPollMask(mask)})
		}
	}
	r.polled = r.polled[:0]
}
