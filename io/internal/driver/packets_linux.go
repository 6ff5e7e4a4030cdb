package driver

import (
	"net"
	"net/netip"

	"github.com/hsha-go/hsha/io/internal/sys"
	"github.com/hsha-go/hsha/io/reactor"
)

// restBuffer holds what a million datagrams a second would bring in a few rests.
const restBuffer = 4 << 20

// A packetFD is a datagram socket that the loop watches.
type packetFD struct {
	loop   *reactor.Loop
	fd     int
	reader *sys.PacketReader
}

// ListenPackets reads the datagrams of a socket, which stays the caller's to close.
func ListenPackets(loop *reactor.Loop, original net.PacketConn, door PacketDoor, oneWay bool) (Packets, error) {
	fd, err := sys.TakePacketConn(original)
	if err != nil {
		return nil, err
	}
	d := newPackets(loop, &packetFD{loop, fd, sys.NewPacketReader(fd)}, door)
	d.sendersWait = !sys.LocalAddress(fd).IsIP()
	d.rests = oneWay && !d.sendersWait && sys.ReceiveBuffer(fd) >= restBuffer
	if err := loop.Watch(fd, reactor.Readable, reactor.Callbacks{OnReadable: d.readable}); err != nil {
		sys.Close(fd)
		return nil, err
	}
	return d, nil
}

func (s *packetFD) read() (int, bool)                      { return s.reader.Read(s.fd) }
func (s *packetFD) packet(i int) ([]byte, sys.Route, bool) { return s.reader.Packet(i) }
func (*packetFD) peer(r sys.Route) netip.AddrPort          { return r.Peer.AddrPort() }
func (s *packetFD) write(p []byte, r sys.Route) error      { return sys.WritePacket(s.fd, p, r) }
func (s *packetFD) drops() uint32                          { return sys.KernelDrops(s.fd) }

// watch has no error to handle: changing the interest of a watched descriptor takes no resources.
func (s *packetFD) watch(on bool) {
	if !on {
		_ = s.loop.SetInterest(s.fd, 0)
		return
	}
	_ = s.loop.SetInterest(s.fd, reactor.Readable)
	s.loop.Again(s.fd, reactor.Readable)
}

func (s *packetFD) close() {
	s.loop.Unwatch(s.fd) // another process may have the socket too
	sys.Close(s.fd)
}
