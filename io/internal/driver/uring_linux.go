package driver

import (
	"syscall"

	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/io/internal/sys"
	"github.com/hsha-go/hsha/io/internal/uring"
	"github.com/hsha-go/hsha/io/poller"
	"github.com/hsha-go/hsha/io/reactor"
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

// ringDriver has the kernel receive and send, and takes in what it has completed.
//
// A multishot receive asks nobody for room. So a connection that overruns its room is metered: read by the embedded
// driver, until it has caught up. While memory is tight the ring gets no buffers back, which meters everyone after
// at most one ring's worth of bytes.
type ringDriver struct {
	*readiness
	budget       *memory.Budget
	ring         *uring.Ring
	sockets      sys.Table[ringSocket] // by descriptor
	listeners    map[int]*ringListener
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
	conn        Conn
	offered     int // bytes of the send under way
	generation  uring.Generation
	intake      intake
	fullBuffers uint8 // received in a row
}

func newUring(config Config) (*ringDriver, error) {
	ring, err := uring.Open(config.Budget.Limit() / ringShare / config.Reactors)
	return &ringDriver{
		readiness: newReadiness(true), budget: config.Budget, ring: ring, listeners: map[int]*ringListener{},
		receiveLimit: receiveShare,
	}, err
}

// Start has completions taken in first, so that a turn's timers and posted functions know of them.
func (d *ringDriver) Start(loop *reactor.Loop) error {
	d.loop = loop
	return loop.Watch(d.ring.FD(), reactor.Readable, reactor.Callbacks{OnReadable: d.reap})
}

func (d *ringDriver) reap() {
	for done, ok := d.ring.Next(); ok; done, ok = d.ring.Next() {
		fd := done.Token.FD()
		switch kind := done.Token.Kind(); {
		case kind == uring.Accepting:
			d.listeners[fd].completed(done)
		case !done.Token.Of(d.sockets.At(fd).generation): // the connection has been released
		case kind == uring.Sending:
			d.sendCompleted(d.sockets.At(fd), done)
		default:
			d.receiveCompleted(d.sockets.At(fd), done)
		}
	}
	d.refill()
}

// refill reports whether memory allows receiving without asking for room.
func (d *ringDriver) refill() bool {
	if d.budget.Tight() {
		return false
	}
	d.ring.Refill()
	return true
}

func (s *ringSocket) token(kind uring.Kind) uring.Token {
	return uring.NewToken(kind, fdOf(s.conn), s.generation)
}

// Attach watches for failure from the start. No receive is there to see it during a pause or after EOF, and some
// kernels let a receive miss a reset that follows data closely.
func (d *ringDriver) Attach(c Conn) error {
	d.sockets.At(fdOf(c)).conn = c
	return d.loop.Watch(fdOf(c), 0, c)
}

func (d *ringDriver) receiveCompleted(s *ringSocket, done uring.Completion) {
	c := s.conn
	c.Touch()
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
		c.Failed(errno)
	case c.Socket().is(ended):
		d.meter(s)
	case done.Result == 0:
		endInput(c)
	default:
		d.deliver(s, d.ring.Data(done))
	}
}

func (d *ringDriver) deliver(s *ringSocket, data []byte) {
	if len(data) > len(s.conn.ReadBuffer(d.buffer)) {
		s.conn.Socket().set(inputWaiting) // in the session instead, but the peer's clocks must stop all the same
		d.meter(s)
	}
	if s.fullBuffers++; len(data) < uring.BufferSize {
		s.fullBuffers = 0
	} else if s.fullBuffers == bulkBuffers {
		d.meter(s)
	}
	s.conn.Received(data)
}

func (d *ringDriver) meter(s *ringSocket) {
	switch s.intake {
	case receiving:
		s.intake = cancelling
		d.ring.Cancel(s.token(uring.Receiving))
	case undecided:
		s.intake = metered
	case cancelling, metered:
	}
}

// Ready takes what the operations leave to readiness.
func (d *ringDriver) Ready(c Conn, events reactor.Events) {
	s := d.sockets.At(fdOf(c))
	if events&poller.Failed != 0 {
		d.meter(s)
	}
	if s.intake != metered {
		events &^= reactor.Readable // a read would overtake the completions
	}
	if s.offered > 0 {
		events &^= reactor.Writable
	}
	if d.readiness.Ready(c, events); events&reactor.Readable != 0 && !c.Socket().is(inputWaiting) {
		s.intake = undecided
	}
}

func (d *ringDriver) Send(c Conn, pieces [][]byte) {
	s := d.sockets.At(fdOf(c))
	s.offered = sizeOf(pieces)
	c.Socket().set(sending)
	c.Lend(true)
	d.ring.Send(s.token(uring.Sending), pieces)
}

// sendCompleted leaves sending set if the socket refused something, until it turns writable.
func (d *ringDriver) sendCompleted(s *ringSocket, done uring.Completion) {
	c, taken := s.conn, int(max(done.Result, 0))
	blocked := taken < s.offered
	s.offered = 0
	c.Touch()
	c.Socket().clear(sending)
	c.Lend(false)
	if errno := done.Errno(); errno != 0 && errno != syscall.EAGAIN {
		c.Failed(errno)
		return
	}
	if blocked {
		c.Socket().set(sending)
	}
	c.Sent(taken, blocked)
}

func (d *ringDriver) Await(c Conn, read bool) error {
	s, reads := d.sockets.At(fdOf(c)), !c.Socket().is(ended)
	if s.intake == undecided && reads {
		d.chooseIntake(s)
	}
	return d.watch(c.Socket(), s.intake == metered && reads, c.Socket().is(sending) && s.offered == 0, read && reads)
}

func (d *ringDriver) chooseIntake(s *ringSocket) {
	if room := len(s.conn.ReadBuffer(d.buffer)); room > 0 && d.refill() {
		s.intake, s.fullBuffers = receiving, 0
		d.ring.Receive(s.token(uring.Receiving), min(d.receiveLimit, max(room, uring.BufferSize)))
		return
	}
	s.intake = metered
	// A new poll looks at the socket again: urgent data may have cut the last read short.
	d.ring.Renew(fdOf(s.conn))
}

// Release leaves sending set while the kernel has yet to read the bytes.
func (d *ringDriver) Release(c Conn, reset bool) {
	fd := fdOf(c)
	s := d.sockets.At(fd)
	if reset {
		sys.ResetOnClose(fd)
	}
	if s.offered == 0 {
		c.Socket().clear(sending)
	}
	d.meter(s)
	*s = ringSocket{generation: s.generation + 1}
	d.ring.CloseFD(fd)
	d.loop.Unwatch(fd)
}
