package driver

import (
	"bytes"
	"encoding/binary"
	"net"
	"net/netip"
	"time"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/io/reactor"
	"github.com/hsha-go/hsha/io/socket"
)

const (
	mostSenders = 1 << 16
	// batchesPerTurn bounds the socket's share of a turn, and batchesAtStop the last read of what the kernel holds.
	batchesPerTurn = 8
	batchesAtStop  = 1024
	lengthSize     = 4
	// rest is how long datagrams that need no reply may gather, which spares each a wake-up of every stage. It takes
	// restBuffer to hold what a million a second would bring in a few rests.
	rest       = time.Millisecond
	restBuffer = 4 << 20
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
type Packets struct {
	loop    *reactor.Loop
	door    PacketDoor
	fd      int
	buffer  []byte
	senders map[socket.Route]Conn
	routes  map[Conn]socket.Route
	begun   map[Conn][]byte // the start of a frame, since a huge output comes cut into parts
	drops   uint32          // the kernel's count when last asked

	reader      *socket.PacketReader
	next, count int // the part of the reader's batch that is not delivered yet
	// While reading is paused, either the timer or room in the awaited connection ends that.
	timer    *reactor.Timer
	awaited  Conn
	lastRead time.Duration

	// sendersWait says that the kernel blocks senders while the socket is full, so that nothing need be dropped.
	sendersWait bool
	rests       bool
	stopped     bool
}

// ListenPackets reads the datagrams of a socket, which stays the caller's to close.
func ListenPackets(loop *reactor.Loop, original net.PacketConn, door PacketDoor, oneWay bool) (*Packets, error) {
	fd, err := socket.TakePacketConn(original)
	if err != nil {
		return nil, err
	}
	d := &Packets{
		loop: loop, door: door, fd: fd, reader: socket.NewPacketReader(fd), buffer: make([]byte, readBufferSize),
		senders: map[socket.Route]Conn{}, routes: map[Conn]socket.Route{}, sendersWait: !socket.LocalAddress(fd).IsIP(),
		begun: map[Conn][]byte{},
	}
	d.timer, d.rests = loop.NewTimer(d.readOn), oneWay && !d.sendersWait && socket.ReceiveBuffer(fd) >= restBuffer
	if err := loop.Watch(fd, reactor.Readable, reactor.Callbacks{OnReadable: d.readable}); err != nil {
		socket.Close(fd)
		return nil, err
	}
	return d, nil
}

func (d *Packets) readable() {
	got, more := d.read(batchesPerTurn)
	// A lone datagram is spared the cost of a timer.
	frequent := got > 1 || got == 1 && d.loop.Now()-d.lastRead < rest
	switch d.lastRead = d.loop.Now(); {
	case d.next < d.count:
		if d.pause(); d.awaited == nil {
			d.timer.DueBy(d.loop.Now() + retry)
		}
	case more:
		d.loop.Again(d.fd, reactor.Readable)
	case frequent && d.rests:
		d.pause()
		d.timer.DueBy(d.loop.Now() + rest)
	}
}

// pause and readOn have no error to handle: changing the interest of a watched descriptor takes no resources.
func (d *Packets) pause() { _ = d.loop.SetInterest(d.fd, 0) }

func (d *Packets) readOn() {
	if d.awaited != nil {
		d.awaited.Socket().clear(inputWaiting)
	}
	if d.awaited = nil; !d.stopped {
		_ = d.loop.SetInterest(d.fd, reactor.Readable)
		d.loop.Again(d.fd, reactor.Readable)
	}
}

func (d *Packets) read(batches int) (got int, more bool) {
	for more = true; d.deliverBatch() && more && batches > 0; batches-- {
		d.next = 0
		d.count, more = d.reader.Read(d.fd)
		got += d.count
	}
	if d.sendersWait {
		return got, more
	}
	if drops := socket.KernelDrops(d.fd); drops != d.drops {
		d.door.Dropped(int(drops-d.drops), "the socket's receive buffer was full")
		d.drops = drops
	}
	return got, more
}

// deliverBatch reports false if a datagram has to wait.
func (d *Packets) deliverBatch() bool {
	for ; d.next < d.count; d.next++ {
		payload, route, whole := d.reader.Packet(d.next)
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
func (d *Packets) connOf(route socket.Route) Conn {
	c := d.senders[route]
	if c != nil && d.door.Takes(c) {
		return c
	}
	if len(d.routes) >= mostSenders {
		return nil
	}
	if c = d.door.Open(route.Peer.AddrPort()); c != nil {
		d.senders[route], d.routes[c] = c, route
	}
	return c
}

// Send writes each frame as a datagram.
func (d *Packets) Send(c Conn, pieces [][]byte) {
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

func (d *Packets) sendWhole(c Conn, frames []byte) (rest []byte) {
	for len(frames) >= lengthSize {
		end := lengthSize + int(binary.NativeEndian.Uint32(frames))
		if end > len(frames) {
			break
		}
		if err := socket.WritePacket(d.fd, frames[lengthSize:end], d.routes[c]); err != nil {
			d.door.Dropped(1, "a reply could not be sent: "+err.Error())
		}
		frames = frames[end:]
	}
	return frames
}

// Shut has no peer to wait for.
func (*Packets) Shut(c Conn, _ bool) {
	if !c.Socket().is(ended) {
		c.Touch()
		endInput(c)
	}
}

// Release forgets the sender.
func (d *Packets) Release(c Conn, _ bool) {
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
func (d *Packets) Stop() {
	d.stopped = true
	d.timer.Stop()
	d.readOn()
	d.read(batchesAtStop)
	d.loop.Unwatch(d.fd)
	d.closeIfDone()
}

func (d *Packets) closeIfDone() {
	if d.stopped && len(d.routes) == 0 {
		socket.Close(d.fd)
	}
}

// Resume has nothing to do: a sender does not count as a connection.
func (*Packets) Resume() {}

// Attach has nothing to do: a sender has no socket of its own.
func (*Packets) Attach(Conn) error { return nil }

// Ready is never called.
func (*Packets) Ready(Conn, reactor.Events) {}

// Await reads on once the sender whose datagram waits has room.
func (d *Packets) Await(c Conn, read bool) error {
	if read && c == d.awaited {
		d.readOn()
	}
	return nil
}

// Unread is 0.
func (*Packets) Unread(Conn) int { return 0 }

// Undelivered is 0.
func (*Packets) Undelivered(Conn) int { return 0 }

// LimitUnsent has nothing to do.
func (*Packets) LimitUnsent(Conn, int) {}
