package session

import (
	"bytes"
	"slices"
	"syscall"

	"github.com/hsha-go/hsha/internal/mono"
)

// A simSocket is the kernel's two queues for one connection, as counts of bytes, with the peer at their far end.
type simSocket struct {
	sent, fed      int // of the input: by the peer, and to the reactor
	written, acked int // of the output
	inputRoom      int
	outputRoom     int
	lastTaken      mono.Time // when the peer last took output, or had all of it
	finSent, gone  bool
	lost           bool // a segment of the input, which the peer has yet to send again
	shut           Shut

	// Edges that the poller has yet to report.
	readable, writable bool
	failure            error
}

func (k *simSocket) unread() int      { return k.sent - k.fed }
func (k *simSocket) undelivered() int { return k.written - k.acked }
func (k *simSocket) inputEnded() bool { return k.finSent || k.shut == ShutBoth }

// send is the peer's write, of as much as the kernel has room for.
func (c *simConn) send(most int) bool {
	k := &c.socket
	n := min(most, c.sendable()-k.sent, k.inputRoom-k.unread())
	switch {
	case k.finSent || k.lost || c.released || n <= 0:
		return false
	case k.shut == ShutBoth:
		c.leave(syscall.ECONNRESET)
	default:
		k.sent, k.readable = k.sent+n, true
	}
	return true
}

// sendable is how much of the input the peer may have sent by now.
func (c *simConn) sendable() int {
	for number := range c.requests {
		r := &c.requests[number]
		if r.awaited && !slices.Contains(c.transcript.records, outputRecord{answer, number}) {
			return r.decided
		}
	}
	return len(c.input)
}

func (c *simConn) sendFIN() bool {
	k := &c.socket
	if k.finSent {
		return false
	}
	k.finSent, k.readable = true, true
	return true
}

// take is the peer's acknowledgement of output. The kernel wakes a writer only once a third of its queue is free.
func (c *simConn) take(most int) bool {
	k := &c.socket
	n := min(most, k.undelivered())
	if n <= 0 || k.gone {
		return false
	}
	k.acked, k.lastTaken = k.acked+n, c.w.now
	k.writable = k.writable || c.driver.sending && k.undelivered() <= k.outputRoom/3*2
	return true
}

// leave is a reset by the peer. What it had sent can still be read.
func (c *simConn) leave(err error) {
	if k := &c.socket; !k.gone {
		k.gone, k.finSent, k.failure, k.readable, k.writable = true, true, err, true, true
	}
}

// A simDriver does what package driver does: by readiness, or with writes that complete later, as on io_uring.
type simDriver struct {
	completes                    bool
	inputWaiting, sending, ended bool
	again                        bool // read on without a new edge
	lent                         [][]byte
	lentCopy                     []byte
}

func (c *simConn) hasEvents() bool {
	k := &c.socket
	return !c.released && (k.readable || k.writable || k.failure != nil || c.driver.again || c.driver.lent != nil)
}

func (c *simConn) ready() {
	k, d := &c.socket, &c.driver
	c.touch()
	if err := k.failure; err != nil {
		k.failure = nil
		c.failed(err)
	}
	if d.lent != nil && (c.w.calm || c.w.oneIn(2)) {
		c.checkLent()
		pieces := d.lent
		d.lent, d.sending = nil, false
		c.Lend(false)
		c.write(pieces)
	} else if k.writable && d.lent == nil {
		d.sending = false
	}
	readable := (k.readable || d.again) && !d.ended
	if k.readable, k.writable, d.again = false, false, false; readable {
		d.inputWaiting = true
		c.read()
	}
}

func (c *simConn) read() {
	const readsPerTurn, lateRead = 8, 16
	k, d := &c.socket, &c.driver
	for range readsPerTurn {
		into := c.readBuffer(c.w.readBuffer[:c.w.readSize()])
		if len(into) == 0 && d.completes && c.Phase() != Closed && k.unread() > 0 && !c.w.calm && c.w.oneIn(8) {
			c.w.seen["read after a pause"]++
			into = c.w.readBuffer[:lateRead]
		}
		if len(into) == 0 {
			return
		}
		n := copy(into, c.input[k.fed:k.sent])
		d.inputWaiting = n == len(into) || n > 0 && k.inputEnded()
		if k.fed += n; n > 0 {
			c.w.progress()
			c.received(into[:n])
			clear(c.w.readBuffer[:n])
		} else if d.ended = k.inputEnded(); d.ended {
			c.ended()
		}
		if !d.inputWaiting {
			return
		}
	}
}

func (c *simConn) offer(pieces [][]byte) {
	if d := &c.driver; d.completes {
		d.lent, d.lentCopy, d.sending = pieces, bytes.Join(pieces, nil), true
		c.Lend(true)
		return
	}
	c.write(pieces)
}

func (c *simConn) write(pieces [][]byte) {
	k, n, blocked := &c.socket, 0, false
	if k.gone || k.shut != 0 {
		must(k.shut <= ShutHint || k.gone || c.env.OneWay && c.stopped, "wrote after shutting the socket down")
		c.failed(syscall.EPIPE)
		return
	}
	if k.undelivered() == 0 {
		k.lastTaken = c.w.now
	}
	for _, piece := range pieces {
		taken := min(len(piece), k.outputRoom-k.undelivered())
		c.transcript.add(piece[:taken])
		n, k.written, blocked = n+taken, k.written+taken, blocked || taken < len(piece)
	}
	if c.driver.sending = blocked; n > 0 {
		c.w.progress()
		c.lastMoved = c.w.now
	}
	c.Wrote(n, n, blocked, c.w.now)
}

func (c *simConn) checkLent() {
	must(bytes.Equal(bytes.Join(c.driver.lent, nil), c.driver.lentCopy) || c.driver.lent == nil, "lent output changed")
}
