package driver

import (
	"encoding/binary"
	"net"
	"net/netip"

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
	reader  *socket.PacketReader
	buffer  []byte
	senders map[socket.Route]Conn
	routes  map[Conn]socket.Route
	drops   uint32 // the kernel's count when last asked
	stopped bool
}

// ListenPackets reads the datagrams of a socket, which stays the caller's to close.
func ListenPackets(loop *reactor.Loop, original net.PacketConn, door PacketDoor) (*Packets, error) {
	fd, err := socket.TakePacketConn(original)
	if err != nil {
		return nil, err
	}
	d := &Packets{
		loop: loop, door: door, fd: fd, reader: new(socket.PacketReader), buffer: make([]byte, readBufferSize),
		senders: map[socket.Route]Conn{}, routes: map[Conn]socket.Route{},
	}
	if err := loop.Watch(fd, reactor.Readable, reactor.Callbacks{OnReadable: d.readable}); err != nil {
		socket.Close(fd)
		return nil, err
	}
	return d, nil
}

func (d *Packets) readable() {
	if d.read(batchesPerTurn) {
		d.loop.Again(d.fd, reactor.Readable)
	}
}

func (d *Packets) read(batches int) (more bool) {
	for more = true; more && batches > 0; batches-- {
		more = d.reader.Read(d.fd, d.deliver)
	}
	if drops := socket.KernelDrops(d.fd); drops != d.drops {
		d.door.Dropped(int(drops-d.drops), "the socket's receive buffer was full")
		d.drops = drops
	}
	return more
}

func (d *Packets) deliver(payload []byte, route socket.Route) {
	c := d.senders[route]
	if c == nil || !d.door.Takes(c) {
		if c = nil; len(d.routes) < mostSenders {
			c = d.door.Open(route.Peer.AddrPort())
		}
		if c == nil {
			d.door.Dropped(1, "there is no room for another sender")
			return
		}
		d.senders[route], d.routes[c] = c, route
	}
	if len(c.ReadBuffer(d.buffer)) == 0 && !d.stopped {
		d.door.Dropped(1, "its sender is too far ahead of the handler")
		return
	}
	c.Touch()
	c.Received(append(binary.NativeEndian.AppendUint32(d.buffer[:0], uint32(len(payload))), payload...))
}

// Send relies on the pieces being whole frames.
func (d *Packets) Send(c Conn, pieces [][]byte) {
	for _, piece := range pieces {
		for len(piece) > 0 {
			end := lengthSize + int(binary.NativeEndian.Uint32(piece))
			if err := socket.WritePacket(d.fd, piece[lengthSize:end], d.routes[c]); err != nil {
				d.door.Dropped(1, "a reply could not be sent: "+err.Error())
			}
			piece = piece[end:]
		}
	}
	c.Sent(sizeOf(pieces), false)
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
	delete(d.routes, c)
	d.closeIfDone()
}

// Stop keeps the socket open for the replies that are owed.
func (d *Packets) Stop() {
	d.stopped = true
	d.read(batchesAtStop)
	d.loop.Unwatch(d.fd)
	d.closeIfDone()
}

func (d *Packets) closeIfDone() {
	if d.stopped && len(d.routes) == 0 {
		socket.Close(d.fd)
	}
}

// Resume has nothing to do: datagrams are not made to wait.
func (*Packets) Resume() {}

// Attach has nothing to do: a sender has no socket of its own.
func (*Packets) Attach(Conn) error { return nil }

// Ready is never called.
func (*Packets) Ready(Conn, reactor.Events) {}

// Await has nothing to do.
func (*Packets) Await(Conn, bool) error { return nil }

// Unread is 0.
func (*Packets) Unread(Conn) int { return 0 }

// Undelivered is 0.
func (*Packets) Undelivered(Conn) int { return 0 }

// LimitUnsent has nothing to do.
func (*Packets) LimitUnsent(Conn, int) {}
