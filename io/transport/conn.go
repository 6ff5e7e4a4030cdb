package transport

import (
	"cmp"
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
	"github.com/hsha-go/hsha/internal/stats"
	"github.com/hsha-go/hsha/io/internal/driver"
	"github.com/hsha-go/hsha/io/internal/layer"
	eventloop "github.com/hsha-go/hsha/io/reactor"
	"github.com/hsha-go/hsha/session"
)

// A conn is the reactor's side of a connection: it carries bytes between a driver and a session.
// Its exported methods are those of [driver.Conn], [layer.Peer] and [memory.Holder].
type conn struct {
	handle   handler.Conn // the side that other goroutines see
	endpoint *endpoint
	layers   *layers // nil on a plain connection
	timer    *eventloop.Timer
	session  session.Session
	socket   driver.Socket
	openedAt uint32 // in seconds
	in       lists
	shut     session.Shut
	blocks   uint8 // writes that the socket has cut short, up to wide
	released bool  // the socket is closed
}

// lists is a set of the places where a connection is entered.
type lists uint8

const (
	inTouched lists = 1 << iota
	inUnsettled
	inSplitting
	inAddressCount
	inChanges
)

// writesPerTurn bounds one connection's share of a turn.
const writesPerTurn = 4

func (c *conn) now() mono.Time { return c.endpoint.reactor.now() }

func (c *conn) tls() *layer.TLS {
	if c.layers == nil {
		return nil
	}
	return c.layers.tls
}

// Touch has the connection's jobs started, and then has it settled. It comes before anything that may run user code.
func (c *conn) Touch() {
	if c.in&inTouched == 0 {
		c.in |= inTouched
		c.endpoint.reactor.touched.Push(c)
	}
}

func (c *conn) unsettle() {
	if c.in&inUnsettled == 0 {
		c.in |= inUnsettled
		c.endpoint.reactor.unsettled.Push(c)
	}
}

func (c *conn) Socket() *driver.Socket { return &c.socket }

func (c *conn) Ready(events eventloop.Events) { c.endpoint.driver.Ready(c, events) }

func (c *conn) ReadBuffer(shared []byte) []byte {
	shared = shared[:c.session.ReadRoom()]
	if c.layers != nil {
		return shared[:min(len(shared), c.layers.room())]
	}
	return c.session.ReadBuffer(shared)
}

func (c *conn) Received(data []byte) {
	c.endpoint.reactor.counters.BytesRead += uint64(len(data))
	if c.layers != nil {
		c.layers.receive(data)
	} else {
		c.session.Receive(data, c.now())
	}
}

func (c *conn) Ended() {
	if c.layers != nil {
		c.layers.end()
	} else {
		c.endInput(false)
	}
}

func (c *conn) endInput(cut bool) {
	if c.endpoint.protocol.CancelAtEOF && !c.session.Hijacked() {
		c.cancel()
	}
	c.session.ReceiveEOF(cut, c.now())
}

func (c *conn) cancel() {
	if c.handle.Cancel() {
		c.endpoint.reactor.dispatcher.woke = true
	}
}

func (c *conn) Failed(err error) {
	// EPIPE follows the peer's FIN: all its requests have arrived, and it has only stopped listening.
	if c.session.Phase() == session.Opening || !errors.Is(err, syscall.EPIPE) && !c.endpoint.OneWay {
		c.abort(err)
		return
	}
	c.Touch()
	c.handle.Backlog().Change(handoff.Ended)
	c.cancel()
	if c.session.LosePeer(err); c.tls() != nil {
		c.tls().DropOutput(c.socket.Sending())
	}
}

func (c *conn) abort(cause error) {
	c.Touch()
	c.handle.Backlog().Change(handoff.Ended)
	c.session.Abort(cause)
}

func (c *conn) Lend(lent bool) { c.session.Lend(lent) }

func (c *conn) Sent(n int, blocked bool) {
	r, plain := c.endpoint.reactor, n
	if r.counters.BytesWritten += uint64(n); c.tls() != nil {
		plain = c.tls().Sent(n)
	}
	if c.session.Wrote(n, plain, blocked, r.now()); blocked {
		r.keeper.widenIfBulk(c)
	}
}

func (c *conn) flush() {
	r := c.endpoint.reactor
	for range writesPerTurn {
		if c.socket.Sending() || c.session.Phase() == session.Closed {
			return
		}
		pieces := c.session.Output(r.scratch.pieces)
		if c.tls() != nil {
			pieces = c.layers.seal(pieces)
		}
		if len(pieces) == 0 {
			return
		}
		c.endpoint.driver.Send(c, pieces)
		clear(pieces)
	}
	c.Touch()
}

// settle is a connection's last step in a turn: write, and do what its session now wants.
func (c *conn) settle() {
	r := c.endpoint.reactor
	if c.released && r.conns.find(&c.handle) == nil {
		return
	}
	if c.flush(); c.in&inChanges != 0 {
		c.changeWhenDue()
	}
	status := c.status()
	if status.Farewell {
		r.dispatcher.guard.Run((*farewell)(c))
		c.flush()
		status = c.status()
	}
	if c.tls() != nil {
		c.layers.settle(status.Shut)
	}
	if c.session.Phase() == session.Lingering && status.Deadline <= r.now() { // spares most closes a turn
		c.session.Tick(r.now(), c.queues())
		status = c.status()
	}
	if !c.session.TakesPushes() {
		c.handle.Backlog().Change(handoff.Ended)
	}
	if status.Runnable {
		c.Touch()
	}
	r.dispatcher.watchBatch(c)
	if c.session.Phase() == session.Closed {
		if c.release(); c.session.Finished(!r.stop.forced) {
			c.forget()
			return
		}
	} else {
		c.await(status)
	}
	c.setDeadline(status.Deadline)
}

func (c *conn) status() session.Status {
	return c.session.Settle(c.now(), c.socket.InputWaiting() && !c.layersFull(), c.endpoint.reactor.dispatcher.limit(c))
}

func (c *conn) layersFull() bool { return c.layers != nil && c.layers.room() == 0 }

func (c *conn) await(status session.Status) {
	e := c.endpoint
	// A peer that never reads would meet close_notify unread, and so reset the connection when it closes.
	if t := c.tls(); status.Shut > c.shut && (t == nil || status.Shut > session.ShutHint && t.Unsent() == 0) {
		c.shut = status.Shut
		e.driver.Shut(c, c.shut == session.ShutBoth)
	}
	if status.Wants != memory.WantNothing {
		e.reactor.keeper.Wait(c, status.Wants)
	}
	if err := e.driver.Await(c, !status.Paused && !c.layersFull()); err != nil {
		c.abort(err)
	}
}

// setDeadline only ever moves the timer forward in the queue: a deadline that recedes is found out when it fires.
func (c *conn) setDeadline(deadline mono.Time) {
	if deadline == mono.Never {
		return
	}
	if c.timer == nil {
		c.timer = c.endpoint.reactor.loop.NewTimer(c.tick)
	}
	c.timer.DueBy(deadline)
}

func (c *conn) tick() {
	if c.Touch(); c.session.Due(c.now()) {
		c.session.Tick(c.now(), c.queues())
	}
}

// A witness is a driver whose kernel can tell why a peer is silent.
type witness interface {
	Silence(driver.Conn) (quiet time.Duration, lost bool)
}

func (c *conn) queues() (q session.Queues) {
	if c.released {
		return q
	}
	if q.Undelivered = c.endpoint.driver.Undelivered(c); c.tls() != nil {
		q.Undelivered += c.tls().Unsent()
	}
	if q.Unread, q.Unseen = c.unread(), c.socket.OnNet(); q.Unread == 0 && c.session.Expects() {
		if w, ok := c.endpoint.driver.(witness); ok {
			q.Quiet, q.Lost = w.Silence(c)
		}
	}
	return q
}

func (c *conn) unread() int {
	if c.released || c.layersFull() {
		return 0
	}
	return c.endpoint.driver.Unread(c)
}

// release closes the socket of a closed session.
func (c *conn) release() {
	if c.released {
		return
	}
	r, ending := c.endpoint.reactor, c.session.Ending()
	c.released = true
	c.cancel()
	// Without a reset, a peer that was cut off would wait for room until the kernel forgets the socket.
	if c.endpoint.driver.Release(c, ending.Dropped || ending.Torn || ending.CutOff); c.layers != nil {
		ending.Cause = c.layers.release(ending.Cause)
	}
	c.endpoint.dial.report(cmp.Or(ending.Cause, io.ErrUnexpectedEOF))
	r.keeper.Forget(c)
	if r.dispatcher.woke = r.dispatcher.woke || ending.Dropped; r.stop.begun && !r.stop.forced {
		r.engine.stop.noteClose(&c.handle, ending)
	}
	if !c.endpoint.Datagrams {
		r.counters.Conns--
		r.counters.Closes[stats.Classify(ending.Cause)]++
		r.engine.log.closed(&c.handle, ending)
		r.engine.connClosed(c)
	}
}

// forget is for a closed connection that has no job out or due.
func (c *conn) forget() {
	conns := &c.endpoint.reactor.conns
	if c.endpoint.Duplex && !c.endpoint.HalfOpen {
		conns.serving--
	}
	if conns.remove(c); c.timer != nil {
		c.timer.Stop()
	}
}
