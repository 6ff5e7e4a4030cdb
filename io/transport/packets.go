package transport

import (
	"encoding/binary"
	"io"
	"net"
	"time"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/io/reactor"
	"github.com/hsha-go/hsha/io/socket"
	"github.com/hsha-go/hsha/session"
	"github.com/hsha-go/hsha/workers"
)

const (
	// senderTimeout is how long a silent sender keeps its Conn.
	senderTimeout = time.Second
	mostSenders   = 1 << 16
	// batchesPerTurn bounds the socket's share of a turn, and batchesAtStop the last read of what the kernel holds.
	batchesPerTurn = 8
	batchesAtStop  = 1024
	lengthSize     = 4
)

// packetDriver serves a UDP socket. Each sender gets a session, which sees its datagrams as length-prefixed frames.
type packetDriver struct {
	site     *site
	original net.PacketConn
	fd       int
	reader   *socket.PacketReader
	senders  map[socket.Route]*Conn
	routes   map[*Conn]socket.Route
	drops    uint32 // the kernel's count when last asked
	stopped  bool
}

// ServePacket answers datagrams until the engine stops.
func (e *Engine) ServePacket(original net.PacketConn) error {
	return e.serveSource(original, original.LocalAddr(), func() (source, error) { return e.main.listenPackets(original) })
}

func (h *hub) listenPackets(original net.PacketConn) (*packetDriver, error) {
	fd, err := socket.TakePacketConn(original)
	if err != nil {
		return nil, err
	}
	config, service := h.engine.config.Session, h.engine.config.Service
	config.Codec = codec.LengthPrefixed(lengthSize, binary.NativeEndian)
	config.Hooks, config.IdleTimeout = 0, senderTimeout
	service.Codec, service.StreamWindow = config.Codec, 0
	service.OnError = stayOpen(service.OnError)
	d := &packetDriver{
		original: original, fd: fd, reader: new(socket.PacketReader),
		senders: map[socket.Route]*Conn{}, routes: map[*Conn]socket.Route{},
	}
	d.site = &site{hub: h, driver: d, env: h.newEnv(config), service: &service, local: original.LocalAddr(), packets: true}
	if err := h.loop.Watch(fd, reactor.Readable, reactor.Callbacks{OnReadable: d.readable}); err != nil {
		socket.Close(fd)
		return nil, err
	}
	return d, nil
}

type errorHook = func(c workers.Conn, err error, request, reply []byte) ([]byte, bool)

// stayOpen keeps one failed datagram from costing those behind it, which have nothing to do with it.
func stayOpen(onError errorHook) errorHook {
	return func(c workers.Conn, err error, request, reply []byte) ([]byte, bool) {
		if onError == nil {
			return nil, true
		}
		reply, _ = onError(c, err, request, reply)
		return reply, true
	}
}

func (d *packetDriver) readable() {
	if d.read(batchesPerTurn) {
		d.site.hub.loop.Again(d.fd, reactor.Readable)
	}
}

func (d *packetDriver) read(batches int) (more bool) {
	for more = true; more && batches > 0; batches-- {
		more = d.reader.Read(d.fd, d.deliver)
	}
	drops := socket.KernelDrops(d.fd)
	d.site.hub.stats.DroppedPackets += uint64(drops - d.drops)
	d.drops = drops
	return more
}

func (d *packetDriver) deliver(payload []byte, route socket.Route) {
	h, c := d.site.hub, d.senders[route]
	if c == nil || c.session.State() != session.Open {
		if len(d.routes) >= mostSenders || h.engine.budget.Exhausted() {
			h.stats.DroppedPackets++
			return
		}
		c = d.site.adopt(d.fd, route.Peer)
		d.senders[route], d.routes[c] = c, route
	}
	if c.readRoom() == 0 && !d.stopped {
		h.stats.DroppedPackets++
		return
	}
	c.touch()
	h.stats.BytesRead += uint64(len(payload))
	c.receivePlain(append(binary.NativeEndian.AppendUint32(h.readBuffer[:0], uint32(len(payload))), payload...))
}

// send relies on every piece being whole frames.
func (d *packetDriver) send(c *Conn, pieces [][]byte) {
	total := 0
	for _, piece := range pieces {
		total += len(piece)
		for len(piece) > 0 {
			end := lengthSize + int(binary.NativeEndian.Uint32(piece))
			if socket.WritePacket(d.fd, piece[lengthSize:end], d.routes[c]) != nil {
				d.site.hub.stats.DroppedPackets++
			}
			piece = piece[end:]
		}
	}
	c.sent(total, false)
}

func (*packetDriver) attach(*Conn) error       { return nil }
func (*packetDriver) await(*Conn, bool)        {}
func (*packetDriver) unacknowledged(*Conn) int { return 0 }

// closeWrite has no peer to wait for.
func (*packetDriver) closeWrite(c *Conn) { c.receivedEOF() }

func (d *packetDriver) release(c *Conn, _ bool) {
	if route := d.routes[c]; d.senders[route] == c {
		delete(d.senders, route)
	}
	delete(d.routes, c)
	d.closeIfDone()
}

func (d *packetDriver) stop() io.Closer {
	d.stopped = true
	d.read(batchesAtStop)
	d.site.hub.loop.Unwatch(d.fd)
	d.closeIfDone()
	return d.original
}

func (d *packetDriver) closeIfDone() {
	if d.stopped && len(d.routes) == 0 {
		socket.Close(d.fd)
	}
}
