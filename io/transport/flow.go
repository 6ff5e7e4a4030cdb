package transport

import (
	"errors"
	"syscall"

	"github.com/hsha-go/hsha/session"
)

// connFlags is what the reactor knows of a connection's socket, and which of the hub's lists it is on.
type connFlags uint16

const (
	inputWaiting connFlags = 1 << iota // the socket may hold unread input; kept by the driver
	hungUp                             // a short read does not mean that it is drained
	sending                            // the driver takes no output until it clears this
	heard                              // the session has had input
	ended                              // the peer's input has
	inputCut                           // by us, at a stop
	writeShut
	released // the socket is closed
	forgotten

	inTouched
	inFlushing
	inReviewing
	inStarved
)

// writesPerTurn bounds one connection's share of a turn.
const writesPerTurn = 4

func (c *Conn) is(flags connFlags) bool { return c.flags&flags != 0 }
func (c *Conn) set(flags connFlags)     { c.flags |= flags }
func (c *Conn) clear(flags connFlags)   { c.flags &^= flags }

// touch has the connection looked at before the turn ends. It comes before anything that may run user code.
func (c *Conn) touch() {
	if !c.is(inTouched) {
		c.set(inTouched)
		c.site.hub.touched.Push(c)
	}
}

// readRoom is how many bytes the driver may read now.
func (c *Conn) readRoom() int {
	if c.opening() {
		return c.layers.openingRoom()
	}
	return c.session.ReadRoom()
}

// received is the driver's report of bytes read, which it may reuse afterwards.
func (c *Conn) received(data []byte) {
	c.touch()
	c.site.hub.stats.BytesRead += uint64(len(data))
	if c.layers != nil {
		c.receiveThroughLayers(data)
	} else {
		c.receivePlain(data)
	}
}

func (c *Conn) receivePlain(data []byte) {
	c.set(heard)
	c.session.Receive(data, c.site.hub.now())
}

// receivedEOF is the driver's report of the end of input.
func (c *Conn) receivedEOF() {
	c.touch()
	c.clear(inputWaiting)
	if c.layers != nil {
		c.endLayers()
	}
	c.endPlain()
}

func (c *Conn) endPlain() {
	if c.is(ended) {
		return
	}
	c.set(ended)
	if c.opening() {
		return // the end of the handshake passes it on
	}
	if c.is(inputCut) {
		c.session.Drain(c.site.hub.now())
	}
	c.session.ReceiveEOF(c.site.hub.now())
	if c.site.hub.engine.config.CancelAtEOF {
		c.link.Cancel()
	}
}

// failed is the driver's report of a socket error. Unless that aborts the connection, the driver reads on to the end.
func (c *Conn) failed(err error) {
	// EPIPE follows the peer's FIN: all its requests have arrived, and it has only stopped listening.
	if c.opening() || !errors.Is(err, syscall.EPIPE) && !c.site.hub.engine.config.Session.OneWay {
		c.abort(err)
		return
	}
	c.touch()
	c.mute.Store(true)
	c.link.Cancel()
	c.session.LosePeer(err)
	if c.layers != nil {
		c.layers.dropOutput(c.is(sending))
	}
	c.session.Lend(false)
}

func (c *Conn) abort(cause error) {
	c.touch()
	c.session.Abort(cause)
	c.abandonOpening(cause)
}

// sent is the driver's report that the socket took n of the bytes offered. If stuck, it refused the rest.
func (c *Conn) sent(n int, stuck bool) {
	h := c.site.hub
	h.stats.BytesWritten += uint64(n)
	if c.secure() {
		n = c.layers.tls.sent(n)
		c.session.Lend(c.layers.tls.hasOutput())
	}
	c.session.Wrote(n, stuck, h.now())
}

func (c *Conn) flush() {
	h := c.site.hub
	for range writesPerTurn {
		if c.is(sending) || c.session.State() >= session.Lingering {
			return
		}
		pieces := c.session.Output(h.pieces)
		if c.secure() {
			pieces = c.seal(pieces)
		}
		if len(pieces) == 0 {
			return
		}
		c.site.driver.send(c, pieces)
		clear(pieces)
	}
	c.touch()
}

// settle is a connection's last step in a turn: write, and do what its session now wants.
func (c *Conn) settle() {
	if c.is(forgotten) {
		return
	}
	h := c.site.hub
	c.flush()
	h.gatherJobs(c) // the write may have made room
	if c.secure() && c.session.Flushed() {
		c.flush() // close_notify
	}
	if !c.opening() && !c.session.TakesPushes() {
		c.mute.Store(true)
	}
	status := c.session.Settle(h.now(), c.is(inputWaiting) && !c.opening())
	if status.State == session.Closed {
		c.closeSocket()
		h.gatherJobs(c)
		if c.session.Finished(!h.forced) {
			h.forget(c)
		}
		return
	}
	if status.State == session.Lingering && !c.is(writeShut) {
		c.set(writeShut)
		c.site.driver.closeWrite(c)
	}
	if c.opening() {
		status.Paused, status.Deadline = c.layers.openingRoom() == 0, min(status.Deadline, c.layers.due)
	}
	if status.Starved {
		h.noteStarved(c)
	}
	c.site.driver.await(c, !status.Paused && !c.is(ended))
	c.setDeadline(status.Deadline)
}

// setDeadline only ever moves the timer forward in the queue: a deadline that recedes is found out when it fires.
func (c *Conn) setDeadline(deadline session.Time) {
	if deadline == session.Never {
		return
	}
	if c.timer == nil {
		c.timer = c.site.hub.loop.NewTimer(c.tick)
	}
	c.timer.DueBy(deadline)
}

func (c *Conn) tick() {
	c.touch()
	now := c.site.hub.now()
	if c.opening() && now >= c.layers.due {
		c.failOpening(session.ErrReadTimeout)
	} else if c.session.Due(now) {
		c.session.Tick(now, c.site.driver.unacknowledged(c))
	}
}

func (c *Conn) closeSocket() {
	if c.is(released) {
		return
	}
	h := c.site.hub
	c.set(released)
	c.mute.Store(true)
	c.link.Cancel()
	if c.timer != nil {
		c.timer.Stop()
	}
	c.abandonOpening(nil)
	c.site.driver.release(c, c.session.CutShort())
	if c.layers != nil {
		c.layers.dropOutput(c.is(sending))
	}
	h.wokeOthers = h.wokeOthers || c.session.CutShort()
	if !c.site.packets {
		h.stats.Conns--
		h.stats.Closes[classify(c.session.Cause())]++
		h.engine.log.closed(c, c.session.Cause())
		h.engine.connClosed()
	}
}

func (c *Conn) stateName() string {
	switch {
	case c.opening():
		return "handshake"
	case c.session.State() == session.Draining:
		return "draining"
	case c.session.State() != session.Open:
		return "lingering"
	case c.session.Paused():
		return "paused"
	}
	return "open"
}
