package netcal

import (
	"fmt"
	"sync"
)

// A call is one caller's requests, and the room for their replies.
type call struct {
	requests []Request
	replies  []Reply
	done     chan error // gets the call's end, once

	// These belong to the queue, as do the slices until the call ends.
	next           *call
	size           int // requests to be answered; once abandoned, only those already sent
	sent, answered int
	abandoned      bool

	oneRequest [1]Request // spares Calc an allocation
	oneReply   [1]Reply
}

var idleCalls = sync.Pool{New: func() any { return &call{done: make(chan error, 1)} }}

// maxCalls bounds the calls that a stalled server can make a client remember after their callers have left.
const maxCalls = 4096

// A callQueue holds the unfinished calls in the order of the wire, which is all that ties a reply to its request.
// Any goroutine may use it.
type callQueue struct {
	places chan struct{} // holds a token for each call; the caller puts it in before add

	mu         sync.Mutex
	head, tail *call
	unsent     *call // no earlier call has requests left to send
	closed     bool
}

// add reports false if the queue is closed.
func (q *callQueue) add(c *call) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		<-q.places
		return false
	}
	c.next, c.size, c.sent, c.answered = nil, len(c.requests), 0, 0
	if q.head == nil {
		q.head = c
	} else {
		q.tail.next = c
	}
	q.tail = c
	if q.unsent == nil {
		q.unsent = c
	}
	return true
}

// abandon gives a call's slices back to its caller. Replies that are on their way will be dropped.
func (q *callQueue) abandon(c *call) {
	q.mu.Lock()
	defer q.mu.Unlock()
	c.requests, c.replies, c.size, c.abandoned = nil, nil, c.sent, true
	q.finishAnswered()
}

// appendUnsent appends the frames of waiting requests until dst holds about limit bytes.
func (q *callQueue) appendUnsent(dst []byte, limit int) []byte {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.unsent != nil && len(dst) < limit {
		c := q.unsent
		if c.sent < c.size {
			dst = c.requests[c.sent].AppendFrame(dst)
			c.sent++
		}
		if c.sent == c.size {
			q.unsent = c.next
		}
	}
	return dst
}

// deliver hands the whole replies in data to their calls, and says how many bytes they took.
func (q *callQueue) deliver(data []byte) (taken int, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for {
		reply, size, err := DecodeReply(data[taken:])
		if size == 0 {
			return taken, err
		}
		c := q.head
		if c == nil || c.answered == c.sent {
			return taken, fmt.Errorf("%w: it answers no request", ErrProtocol)
		}
		if !c.abandoned {
			c.replies[c.answered] = reply
		}
		c.answered++
		taken += size
		q.finishAnswered()
	}
}

// rewind marks every unanswered request as unsent, and reports whether there is any.
func (q *callQueue) rewind() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for c := q.head; c != nil; c = c.next {
		c.sent = c.answered
		if c.abandoned {
			c.size = c.answered
		}
	}
	q.unsent = q.head
	q.finishAnswered()
	return q.head != nil
}

// fail ends every call.
func (q *callQueue) fail(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.head != nil {
		q.finishHead(err)
	}
}

// close ends every call and refuses later ones.
func (q *callQueue) close(err error) {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.fail(err)
}

func (q *callQueue) finishAnswered() {
	for q.head != nil && q.head.answered == q.head.size {
		q.finishHead(nil)
	}
}

func (q *callQueue) finishHead(err error) {
	c := q.head
	if q.unsent == c {
		q.unsent = c.next
	}
	if q.head = c.next; q.head == nil {
		q.tail = nil
	}
	<-q.places
	c.done <- err
}
