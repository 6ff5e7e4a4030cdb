package driver

import (
	"bytes"
	"errors"
	"io"
	"math"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/hsha-go/hsha/io/reactor"
)

const (
	// packetQueue bounds the bytes that wait in each direction, with packetOverhead for each datagram.
	packetQueue, packetOverhead = 4 << 20, 128
	// packetPatience is how long a reply may wait for a unix receiver that is full.
	packetPatience = 10 * time.Millisecond
)

// A netRoute is the address of a UDP sender, or the name of a unix one.
type netRoute struct {
	peer netip.AddrPort
	name string
}

type netPacket struct {
	payload []byte
	route   netRoute
}

type packetList struct {
	packets []netPacket
	bytes   int
}

func (l *packetList) add(payload []byte, route netRoute) {
	l.packets, l.bytes = append(l.packets, netPacket{bytes.Clone(payload), route}), l.bytes+len(payload)+packetOverhead
}

// netPackets is a packetSocket on a net.PacketConn, which one goroutine reads and another writes.
type netPackets struct {
	driver *packets[netRoute]
	conn   net.PacketConn
	batch  []netPacket // the reactor's
	lull   lull

	mu      sync.Mutex
	changed sync.Cond
	in, out packetList
	inLimit int
	dropped uint32
	closed  bool
}

// ListenPackets is the function of that name for any net.PacketConn on UDP or unixgram. The socket is closed when the
// last reply has left, and the result's Close only waits for what the kernel has queued.
func (n *Net) ListenPackets(loop *reactor.Loop, original net.PacketConn, door PacketDoor) (Packets, error) {
	network := original.LocalAddr().Network()
	if network != "udp" && network != "unixgram" {
		return nil, errors.New("packet connection on " + network + ": only udp and unixgram are served")
	}
	s := &netPackets{conn: original, inLimit: packetQueue, lull: lull{setDeadline: original.SetReadDeadline}}
	s.changed.L, s.driver = &s.mu, newPackets(loop, s, door)
	s.driver.sendersWait = network == "unixgram"
	n.running.Go(s.receive)
	n.running.Go(s.send)
	return struct {
		Packets
		io.Closer
	}{s.driver, s}, nil
}

func (s *netPackets) receive() {
	into, readable := make([]byte, readBufferSize+1), s.driver.readable
	for {
		n, from, err := s.conn.ReadFrom(into)
		if s.lull.note(err) {
			continue
		}
		s.mu.Lock()
		for s.driver.sendersWait && s.in.bytes >= s.inLimit && !s.closed {
			s.changed.Wait()
		}
		closed, first := s.closed || errors.Is(err, net.ErrClosed), err == nil && len(s.in.packets) == 0
		switch route := (netRoute{peer: AddrPort(from)}); {
		case err != nil: // such as the news that an earlier reply found no receiver
		case s.in.bytes >= s.inLimit:
			s.dropped++
		default:
			if sender, ok := from.(*net.UnixAddr); ok && sender != nil {
				route.name = sender.Name
			}
			s.in.add(into[:n], route)
		}
		switch s.mu.Unlock(); {
		case closed:
			return
		case first:
			s.driver.loop.Post(readable)
		case err != nil:
			time.Sleep(time.Millisecond) // in case it lasts
		}
	}
}

func (s *netPackets) send() {
	defer s.conn.Close()
	for {
		s.mu.Lock()
		for len(s.out.packets) == 0 && !s.closed {
			s.changed.Wait()
		}
		replies := s.out.packets
		s.out = packetList{}
		if s.mu.Unlock(); len(replies) == 0 {
			return
		}
		s.sendAll(replies)
	}
}

// sendAll waits for each receiver that is full only once.
func (s *netPackets) sendAll(replies []netPacket) {
	full := map[netRoute]error{}
	for _, reply := range replies {
		var to net.Addr = &net.UnixAddr{Net: "unixgram", Name: reply.route.name}
		if reply.route.peer.IsValid() {
			to = net.UDPAddrFromAddrPort(reply.route.peer)
		} else {
			_ = s.conn.SetWriteDeadline(time.Now().Add(packetPatience))
		}
		err := full[reply.route]
		if err == nil {
			_, err = s.conn.WriteTo(reply.payload, to)
		}
		if pastDeadline(err) {
			full[reply.route] = err
		}
		if err != nil {
			s.driver.loop.Post(func() { s.driver.door.Dropped(1, "a reply could not be sent: "+socketError(err).Error()) })
		}
	}
}

// Close makes room for what a unix socket has kept its senders waiting with.
func (s *netPackets) Close() error {
	s.mu.Lock()
	s.inLimit *= 2
	s.changed.Broadcast()
	s.mu.Unlock()
	s.lull.await(math.MaxInt64)
	return nil
}

func (s *netPackets) read() (count int, more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.batch, s.in = s.in.packets, packetList{}
	s.changed.Broadcast()
	return len(s.batch), false
}

func (s *netPackets) packet(i int) ([]byte, netRoute, bool) {
	return s.batch[i].payload, s.batch[i].route, len(s.batch[i].payload) <= readBufferSize
}

func (*netPackets) peer(r netRoute) netip.AddrPort { return r.peer }

func (s *netPackets) write(payload []byte, route netRoute) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.out.bytes >= packetQueue {
		return errors.New("too many are waiting")
	}
	s.out.add(payload, route)
	s.changed.Broadcast()
	return nil
}

func (s *netPackets) drops() uint32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.dropped
}

// watch cannot be turned off, and need not be: only the first datagram after a read calls readable.
func (s *netPackets) watch(on bool) {
	if on {
		s.driver.loop.Post(s.driver.readable)
	}
}

func (s *netPackets) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.changed.Broadcast()
}
