// Package client is the outbound side: it pipelines calls over a connection on a reactor, and pairs the answers with
// them. Package hsha documents it.
package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/fifo"
	"github.com/hsha-go/hsha/internal/handler"
)

// ErrNotSent marks the failure of a request that never left.
var ErrNotSent = errors.New("request not sent")

// callOverhead is counted for each unanswered call, beside its bytes while they are unsent.
const callOverhead = 128

// A call is one request, from its encoding until its answer has arrived or cannot. Its link's lock guards it.
type call struct {
	ctx   context.Context
	since time.Duration
	size  int // of its frame
	tag   codec.Tag
	// The caller gets the outcome in one of these ways. With none, it has been told already, and the call only keeps
	// its answer's place.
	receiver
	sent, slow, answered bool
}

func (c *call) unanswered() bool { return !c.answered }

type receiver struct {
	waiter *waiter
	done   func(answer []byte, err error)
	reply  *handler.Reply
}

func (r receiver) listens() bool { return r.waiter != nil || r.done != nil || r.reply != nil }

// tell is called without the link's lock. It reports whether it woke a goroutine.
func (l *Link) tell(r receiver, answer []byte, err error) (woke bool) {
	switch {
	case r.waiter != nil:
		r.waiter.reply = append(r.waiter.reply, answer...)
		r.waiter.outcome <- err
	case r.reply != nil:
		r.reply.Done(answer, err)
	case r.done != nil:
		defer l.containPanic(nil)
		r.done(answer, err)
	}
	return r.waiter != nil
}

// containPanic is deferred around the user's code, which runs on behalf of many callers. It sets err, if any.
func (l *Link) containPanic(err *error) {
	if value := recover(); value != nil {
		panicked := fault.NewPanicError(value)
		l.home.Panicked(panicked)
		if l.panics.Add(1); err != nil {
			*err = panicked
		}
	}
}

// A waiter is a goroutine that waits for its call.
type waiter struct {
	reply   []byte
	outcome chan error
}

var waiters = sync.Pool{New: func() any { return &waiter{outcome: make(chan error, 1)} }}

// A failure is a call's bad outcome, on its way out from under the lock.
type failure struct {
	receiver
	err error
}

// fail takes the call's receiver, if it still has one.
func (c *call) fail(address string, cause error, failures []failure) []failure {
	if !c.listens() {
		return failures
	}
	f := failure{c.receiver, notSent(address, cause)}
	if c.receiver, c.ctx = (receiver{}), nil; c.sent {
		f.err = fmt.Errorf("call %s: no answer to a request that may have been sent: %w", address, cause)
	}
	return append(failures, f)
}

func notSent(address string, cause error) error {
	return fmt.Errorf("call %s: %w: %w", address, ErrNotSent, cause)
}

func (l *Link) tellAll(failures []failure) {
	for _, f := range failures {
		l.tell(f.receiver, nil, f.err)
	}
}

// A line is calls in the order of their requests, with the bytes of those that are still to be sent.
type line struct {
	calls  fifo.Queue[*call]
	unsent int // how many, at the end
	bytes  *buffer.Buffer
}

// spare returns room to encode a frame of about size bytes, which add then takes.
func (l *line) spare(size int) []byte {
	if l.bytes == nil || l.bytes.Cap()-len(l.bytes.B) < size {
		var old []byte
		if l.bytes != nil {
			old = l.bytes.B
		}
		grown := buffer.Get(max(2*len(old), len(old)+size, 1<<10))
		grown.B = append(grown.B, old...)
		l.bytes.Release()
		l.bytes = grown
	}
	return l.bytes.B[len(l.bytes.B):]
}

func (l *line) add(c *call, frame []byte) {
	c.size, l.bytes = len(frame), buffer.Append(l.bytes, frame)
	l.calls.Push(c)
	l.unsent++
}

// take returns the unsent bytes, whose calls count as sent from now on. It drops those that nobody waits for any more,
// since their callers have been told that they were not sent.
func (l *line) take(dropped func(*call)) (bytes *buffer.Buffer) {
	bytes, l.bytes = l.bytes, nil
	at, kept, all := 0, 0, true
	for ; l.unsent > 0; l.unsent-- {
		c := l.calls.At(l.calls.Len() - l.unsent)
		if c.sent = c.listens(); !c.sent {
			all = false
		} else if kept += c.size; !all {
			copy(bytes.B[kept-c.size:kept], bytes.B[at:])
		}
		at += c.size
	}
	if bytes.B = bytes.B[:kept]; !all {
		l.calls.Keep(func(c *call) bool {
			sent := c.sent
			if !sent {
				dropped(c)
			}
			return sent
		})
	}
	return bytes
}

// moveTo passes on the calls of a line that has sent none, but for those that nobody waits for any more.
func (l *line) moveTo(to *line, dropped func(*call)) {
	for at := 0; l.calls.Len() > 0; {
		c := l.calls.Pop()
		if c.listens() {
			to.add(c, l.bytes.B[at:][:c.size])
		} else {
			dropped(c)
		}
		at += c.size
	}
	l.bytes.Release()
	*l = line{}
}

// count is how many calls are wanted, up to limit.
func (l *line) count(wanted func(*call) bool, limit int) (n int) {
	for i := 0; i < l.calls.Len() && n < limit; i++ {
		if wanted(l.calls.At(i)) {
			n++
		}
	}
	return n
}

func (l *line) size() int {
	if l.bytes == nil {
		return l.calls.Len() * callOverhead
	}
	return l.calls.Len()*callOverhead + len(l.bytes.B)
}

// tags gives each call of a tagged protocol the lowest number that is free, so that narrow tags last.
type tags struct {
	calls []*call // by tag, less one: 0 is a push's
	free  []codec.Tag
}

func (t *tags) assign(c *call) {
	if last := len(t.free) - 1; last >= 0 {
		c.tag, t.free = t.free[last], t.free[:last]
		t.calls[c.tag-1] = c
		return
	}
	t.calls = append(t.calls, c)
	c.tag = codec.Tag(len(t.calls))
}

func (t *tags) find(tag codec.Tag) *call {
	if tag == 0 || int(tag) > len(t.calls) {
		return nil
	}
	return t.calls[tag-1]
}

func (t *tags) release(c *call) {
	if c.tag != 0 {
		t.calls[c.tag-1], t.free, c.tag = nil, append(t.free, c.tag), 0
	}
}
