package driver

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"time"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/io/reactor"
)

const (
	mostSenders = 1 << 16
	// batchesPerTurn bounds the socket's share of a turn, and batchesAtStop the last read of what the kernel holds.
	batchesPerTurn = 8
	batchesAtStop  = 1024
	lengthSize     = 4
	// rest is how long datagrams that need no reply may gather, which spares each a wake-up of every stage.
	rest = time.Millisecond
	// retry is how often a sender that waits, and has no connection, is offered to the door again.
	retry = 10 * time.Millisecond
)

// PacketCodec is the framing in which the connections of [Packets] receive and send their datagrams.
func PacketCodec() codec.Codec { return codec.LengthPrefixed(lengthSize, binary.NativeEndian) }

// A PacketDoor gives the senders of datagrams their connections.
type PacketDoor interface {
	// Takes reports whether a connection still takes input.
	Takes(Conn) bool
	// Open returns a new sender's connection, or nil if there is no room.
	Open(peer netip.AddrPort) Conn
	// Dropped counts datagrams that were lost, and says where.
	Dropped(count int, reason string)
}

// Packets is the Driver and the Listener of one datagram socket.
type Packets interface {
	Driver
	Listener
}

// A packetSocket reads datagrams in batches. A route R names a sender, and is the way back to it.
type packetSocket[R comparable] interface {
	// read takes the datagrams that wait in place of the last ones, and reports whether more may wait.
	read() (count int, more bool)
	packet(i int) (payload []byte, route R, whole bool)
	peer(R) netip.AddrPort
	write(payload []byte, route R) error
	// drops counts the datagrams that found no room. It wraps around.
	drops() uint32
	// watch says whether to call readable when datagrams wait, as if some did now.
	watch(on bool)
	close()
}

type packets[R comparable] struct {
	loop    *reactor.Loop
	door    PacketDoor
	socket  packetSocket[R]
	buffer  []byte
	senders map[R]Conn
	routes  map[Conn]R
	begun   map[Conn][]byte // the start of a frame, since a huge output comes cut into parts
	drops   uint32          // the socket's count when last asked

	next, count int // the part of the socket's batch that is not delivered yet
	// While reading is paused, either the timer or room in the awaited connection ends that.
	timer    *reactor.Timer
	awaited  Conn
	lastRead time.Duration

	// sendersWait says that the kernel blocks senders while the socket is full, so that nothing need be dropped.
	sendersWait bool
	rests       bool
	stopped     bool
}

func newPackets[R comparable](loop *reactor.Loop, socket packetSocket[R], door PacketDoor) *packets[R] {
	d := &packets[R]{
		loop: loop, door: door, socket: socket, buffer: make([]byte, readBufferSize),
		senders: map[R]Conn{}, routes: map[Conn]R{}, begun: map[Conn][]byte{},
	}
	d.timer = loop.NewTimer(d.readOn)
	return d
}

func (d *packets[R]) readable() {
	if d.stopped {
		return
	}
	got, more := d.read(batchesPerTurn)
	// A lone datagram is spared the cost of a timer.
	frequent := got > 1 || got == 1 && d.loop.Now()-d.lastRead < rest
	switch d.lastRead = d.loop.Now(); {
	case d.next < d.count:
		if d.socket.watch(false); d.awaited == nil {
			d.timer.DueBy(d.loop.Now() + retry)
		}
	case more:
		d.socket.watch(true)
	case frequent && d.rests:
		d.socket.watch(false)
		d.timer.DueBy(d.loop.Now() + rest)
	}
}

func (d *packets[R]) readOn() {
	if d.awaited != nil {
		d.awaited.Socket().clear(inputWaiting)
	}
	if d.awaited = nil; !d.stopped {
		d.socket.watch(true)
	}
}

func (d *packets[R]) read(batches int) (got int, more bool) {
	for more = true; d.deliverBatch() && more && batches > 0; batches-- {
		d.next = 0
		d.count, more = d.socket.read()
		got += d.count
	}
	if d.sendersWait {
		return got, more
	}
	if drops := d.socket.drops(); drops != d.drops {
		d.door.Dropped(int(drops-d.drops), "the socket's receive buffer was full")
		d.drops = drops
	}
	return got, more
}

// deliverBatch reports false if a datagram has to wait.
func (d *packets[R]) deliverBatch() bool {
	for ; d.next < d.count; d.next++ {
		payload, route, whole := d.socket.packet(d.next)
		if !whole {
			d.door.Dropped(1, "it is longer than 256 KiB")
			continue
		}
		switch c := d.connOf(route); {
		case c != nil && (d.stopped || len(c.ReadBuffer(d.buffer)) > 0):
			c.Touch()
			c.Received(append(binary.NativeEndian.AppendUint32(d.buffer[:0], uint32(len(payload))), payload...))
		case d.sendersWait && !d.stopped:
			if d.awaited = c; c != nil {
				c.Touch()
				c.Socket().set(inputWaiting)
			}
			return false
		case c == nil:
			d.door.Dropped(1, "there is no room for another sender")
		default:
			d.door.Dropped(1, "its sender is too far ahead of the handler")
		}
	}
	return true
}

// connOf returns nil if a new sender finds no room.
func (d *packets[R]) connOf(route R) Conn {
	c := d.senders[route]
	if c != nil && d.door.Takes(c) {
		return c
	}
	if len(d.routes) >= mostSenders {
		return nil
	}
	if c = d.door.Open(d.socket.peer(route)); c != nil {
		d.senders[route], d.routes[c] = c, route
	}
	return c
}

// Send writes each frame as a datagram.
func (d *packets[R]) Send(c Conn, pieces [][]byte) {
	for _, piece := range pieces {
		begun := d.begun[c]
		if begun != nil {
			delete(d.begun, c)
			piece = append(begun, piece...)
		}
		switch rest := d.sendWhole(c, piece); {
		case len(rest) == 0:
		case begun != nil:
			d.begun[c] = rest
		default:
			d.begun[c] = bytes.Clone(rest)
		}
	}
	c.Sent(sizeOf(pieces), false)
}

func (d *packets[R]) sendWhole(c Conn, frames []byte) (rest []byte) {
	for len(frames) >= lengthSize {
		end := lengthSize + int(binary.NativeEndian.Uint32(frames))
		if end > len(frames) {
			break
		}
		if err := d.socket.write(frames[lengthSize:end], d.routes[c]); err != nil {
			d.door.Dropped(1, "a reply could not be sent: "+err.Error())
		}
		frames = frames[end:]
	}
	return frames
}

// Shut has no peer to wait for.
func (*packets[R]) Shut(c Conn, _ bool) {
	if !c.Socket().is(ended) {
		c.Touch()
		endInput(c)
	}
}

// Release forgets the sender.
func (d *packets[R]) Release(c Conn, _ bool) {
	if route := d.routes[c]; d.senders[route] == c {
		delete(d.senders, route)
	}
	delete(d.begun, c)
	if delete(d.routes, c); c == d.awaited {
		d.readOn()
	}
	d.closeIfDone()
}

// Stop keeps the socket open for the replies that are owed.
func (d *packets[R]) Stop() {
	d.stopped = true
	d.timer.Stop()
	d.readOn()
	d.read(batchesAtStop)
	d.socket.watch(false)
	d.closeIfDone()
}

func (d *packets[R]) closeIfDone() {
	if d.stopped && len(d.routes) == 0 {
		d.socket.close()
	}
}

// Resume has nothing to do: a sender does not count as a connection.
func (*packets[R]) Resume() {}

// Attach has nothing to do: a sender has no socket of its own.
func (*packets[R]) Attach(Conn) error { return nil }

// Ready is never called.
func (*packets[R]) Ready(Conn, reactor.Events) {}

// Await reads on once the sender whose datagram waits has room.
func (d *packets[R]) Await(c Conn, read bool) error {
	if read && c == d.awaited {
		d.readOn()
	}
	return nil
}

// Unread is 0.
func (*packets[R]) Unread(Conn) int { return 0 }

// Undelivered is 0.
func (*packets[R]) Undelivered(Conn) int { return 0 }

// LimitUnsent has nothing to do.
func (*packets[R]) LimitUnsent(Conn, int) {}
