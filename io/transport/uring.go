package transport

import (
	"syscall"

	"github.com/hsha-go/hsha/io/poller"
	"github.com/hsha-go/hsha/io/reactor"
	"github.com/hsha-go/hsha/io/socket"
	"github.com/hsha-go/hsha/io/uring"
)

const (
	// ringShare divides the memory budget to give the size of all the rings' buffers.
	ringShare = 16
	// receiveShare bounds one connection's share of a turn, and how far it can overrun its room.
	receiveShare = 128 << 10
	// bulkBuffers is the run of full buffers that marks a bulk transfer. A few large reads into the frame's own
	// memory then cost a third less than many small completions and a copy.
	bulkBuffers = 16
)

// uringDriver has the kernel receive and send, and takes in what it has completed.
//
// A multishot receive asks nobody for room. So a connection that overruns its room is metered: read as a readiness
// driver would, until it has caught up. While memory is tight the ring gets no buffers back, which meters everyone
// after at most one ring's worth of bytes.
type uringDriver struct {
	hub          *hub
	ring         *uring.Ring
	sockets      []ringSocket // by descriptor
	acceptors    map[int]*ringAcceptor
	receiveLimit int // 0 if the kernel has no such thing
}

// intake is how a socket's input arrives.
type intake uint8

const (
	undecided  intake = iota // until the end of the turn
	receiving                // by a multishot receive
	cancelling               // by one that has been told to end; metered follows
	metered                  // by reads that keep to the connection's room
)

type ringSocket struct {
	conn        *Conn
	offered     int // bytes of the send under way
	generation  uring.Generation
	intake      intake
	fullBuffers uint8 // received in a row
}

func newUringDriver(h *hub) (*uringDriver, error) {
	config := &h.engine.config
	ring, err := uring.Open(config.MaxMemory / ringShare / config.Reactors)
	if err != nil {
		return nil, err
	}
	limit := min(config.Session.MaxPending, receiveShare)
	return &uringDriver{hub: h, ring: ring, acceptors: map[int]*ringAcceptor{}, receiveLimit: limit}, nil
}

// start has completions taken in first, so that a turn's timers and posted functions know of them.
func (d *uringDriver) start() error {
	return d.hub.loop.Watch(d.ring.FD(), reactor.Readable, reactor.Callbacks{OnReadable: d.reap})
}

func (d *uringDriver) reap() {
	for done, ok := d.ring.Next(); ok; done, ok = d.ring.Next() {
		fd := done.Token.FD()
		switch kind := done.Token.Kind(); {
		case kind == uring.Accepting:
			d.acceptors[fd].completed(done)
		case !done.Token.Of(d.sockets[fd].generation): // the connection has been released
		case kind == uring.Sending:
			d.sendCompleted(&d.sockets[fd], done)
		default:
			d.receiveCompleted(&d.sockets[fd], done)
		}
	}
	d.refill()
}

// refill reports whether memory allows receiving without asking for room.
func (d *uringDriver) refill() bool {
	if d.hub.engine.budget.Tight() {
		return false
	}
	d.ring.Refill()
	return true
}

func (s *ringSocket) token(kind uring.Kind) uring.Token {
	return uring.NewToken(kind, int(s.conn.fd), s.generation)
}

// attach watches for failure from the start. No receive is there to see it during a pause or after EOF, and some
// kernels let a receive miss a reset that follows data closely.
func (d *uringDriver) attach(c *Conn) error {
	d.sockets = poller.Cover(d.sockets, int(c.fd))
	d.sockets[c.fd].conn = c
	return d.hub.loop.Watch(int(c.fd), 0, (*ringWatch)(c))
}

func (d *uringDriver) receiveCompleted(s *ringSocket, done uring.Completion) {
	c := s.conn
	c.touch()
	if !done.More {
		if s.intake == cancelling || done.Result < 0 {
			s.intake = metered
		} else {
			s.intake = undecided
		}
	}
	switch errno := done.Errno(); {
	case errno == syscall.ENOBUFS, errno == syscall.ECANCELED:
	case errno == syscall.EINVAL:
		d.receiveLimit = 0
	case errno != 0:
		c.failed(errno)
	case c.is(ended):
		d.meter(s)
	case done.Result == 0:
		c.receivedEOF()
	default:
		d.deliver(s, d.ring.Data(done))
	}
}

func (d *uringDriver) deliver(s *ringSocket, data []byte) {
	if len(data) > s.conn.readRoom() {
		s.conn.set(inputWaiting) // in the session instead of the socket, but the peer's clocks must stop all the same
		d.meter(s)
	}
	if s.fullBuffers++; len(data) < uring.BufferSize {
		s.fullBuffers = 0
	} else if s.fullBuffers == bulkBuffers {
		d.meter(s)
	}
	s.conn.received(data)
}

func (d *uringDriver) meter(s *ringSocket) {
	switch s.intake {
	case receiving:
		s.intake = cancelling
		d.ring.Cancel(s.token(uring.Receiving))
	case undecided:
		s.intake = metered
	case cancelling, metered:
	}
}

// A ringWatch is a connection as the handler of what its operations leave to readiness.
type ringWatch Conn

// Ready implements reactor.Handler.
func (w *ringWatch) Ready(events reactor.Events) {
	c := (*Conn)(w)
	d := c.site.driver.(*uringDriver)
	s := &d.sockets[c.fd]
	if events&poller.Failed != 0 {
		d.meter(s)
	}
	if s.intake != metered {
		events &^= reactor.Readable // a read would overtake the completions
	}
	if s.offered > 0 {
		events &^= reactor.Writable
	}
	c.Ready(events)
	if events&reactor.Readable != 0 && !c.is(inputWaiting) {
		s.intake = undecided
	}
}

func (d *uringDriver) send(c *Conn, pieces [][]byte) {
	s := &d.sockets[c.fd]
	for _, piece := range pieces {
		s.offered += len(piece)
	}
	c.set(sending)
	c.session.Lend(true)
	d.ring.Send(s.token(uring.Sending), pieces)
}

// sendCompleted leaves sending set if the socket refused something, until it turns writable.
func (d *uringDriver) sendCompleted(s *ringSocket, done uring.Completion) {
	c, taken := s.conn, int(max(done.Result, 0))
	stuck := taken < s.offered
	s.offered = 0
	c.touch()
	c.clear(sending)
	c.session.Lend(false)
	if errno := done.Errno(); errno != 0 && errno != syscall.EAGAIN {
		c.failed(errno)
		return
	}
	if stuck {
		c.set(sending)
	}
	c.sent(taken, stuck)
}

func (d *uringDriver) await(c *Conn, read bool) {
	fd, s := int(c.fd), &d.sockets[c.fd]
	if s.intake == undecided && !c.is(ended) {
		d.chooseIntake(s)
	}
	var interest reactor.Events
	if s.intake == metered && !c.is(ended) {
		interest = reactor.Readable
	}
	if c.is(sending) && s.offered == 0 {
		interest |= reactor.Writable
	}
	if err := d.hub.loop.SetInterest(fd, interest); err != nil {
		c.abort(err)
	} else if read && c.is(inputWaiting) {
		d.hub.loop.Again(fd, reactor.Readable)
	}
}

// chooseIntake meters a connection that is still opening, because the budget does not count a handshake's input.
func (d *uringDriver) chooseIntake(s *ringSocket) {
	if !s.conn.opening() && d.refill() {
		s.intake, s.fullBuffers = receiving, 0
		d.ring.Receive(s.token(uring.Receiving), d.receiveLimit)
		return
	}
	s.intake = metered
	// A new poll looks at the socket again: urgent data may have cut the last read short.
	d.ring.Renew(int(s.conn.fd))
}

func (*uringDriver) closeWrite(c *Conn) { socket.CloseWrite(int(c.fd)) }

func (*uringDriver) unacknowledged(c *Conn) int { return socket.Unacknowledged(int(c.fd)) }

// release leaves sending set while the kernel has yet to read the bytes.
func (d *uringDriver) release(c *Conn, reset bool) {
	fd, s := int(c.fd), &d.sockets[c.fd]
	if reset {
		socket.ResetOnClose(fd)
	}
	if s.offered == 0 {
		c.clear(sending)
	}
	d.meter(s)
	*s = ringSocket{generation: s.generation + 1}
	d.ring.CloseFD(fd)
	d.hub.loop.Unwatch(fd)
}
