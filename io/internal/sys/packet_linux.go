package sys

import (
	"encoding/binary"
	"fmt"
	"net"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	packetsPerRead = 32
	// These are the longest datagrams that are read whole. A unix sender's default buffer allows less.
	maxUDP, maxLocal = 64 << 10, 256 << 10
	// receiveBuffer rides out bursts.
	receiveBuffer = 4 << 20
)

// TakePacketConn returns a non-blocking duplicate of a datagram socket's descriptor, which the caller must close.
func TakePacketConn(packets net.PacketConn) (int, error) {
	conn, ok := packets.(syscall.Conn)
	if !ok {
		return -1, errNoDescriptor(fmt.Sprintf("packet connection %T", packets))
	}
	if network := packets.LocalAddr().Network(); network != "udp" && network != "unixgram" {
		return -1, fmt.Errorf("packet connection on %s: only udp and unixgram are served", network)
	}
	fd, err := duplicate(conn, unix.SOCK_DGRAM)
	if err != nil {
		return -1, err
	}
	// Each is a wish: the socket works without it, and one of the last two is for the other family.
	growReceiveBuffer(fd)
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_PKTINFO, 1)
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, 1)
	return fd, nil
}

// growReceiveBuffer never shrinks one. The kernel lowers what we ask for to net.core.rmem_max, which a socket that
// came from systemd may be above, so another socket shows first what asking would give.
func growReceiveBuffer(fd int) {
	trial, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer Close(trial)
	if unix.SetsockoptInt(trial, unix.SOL_SOCKET, unix.SO_RCVBUF, receiveBuffer) == nil &&
		ReceiveBuffer(trial) > ReceiveBuffer(fd) {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, receiveBuffer)
	}
}

// ReceiveBuffer is how much the kernel may hold for a socket, with its own overhead.
func ReceiveBuffer(fd int) int {
	bytes, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	return bytes
}

// A Route is a datagram's sender and the local address that it was sent to, which its reply must come from.
type Route struct {
	Peer  Address
	local [16]byte
	name  string // of a unix sender that has one, as a raw address
}

type multiMessage struct {
	header unix.Msghdr
	length uint32
}

// A PacketReader reads many datagrams in one call.
type PacketReader struct {
	messages [packetsPerRead]multiMessage
	vectors  [packetsPerRead]unix.Iovec
	senders  [packetsPerRead]unix.RawSockaddrAny
	controls [packetsPerRead][80]byte
	payloads [packetsPerRead][]byte
	// local is for a unix socket. It gets no room for control messages, so the kernel closes any descriptors that a
	// sender passes.
	local bool
}

// NewPacketReader returns a reader for the socket.
func NewPacketReader(fd int) *PacketReader {
	r, size := &PacketReader{local: !LocalAddress(fd).IsIP()}, maxUDP
	if r.local {
		size = maxLocal
	}
	for i := range r.payloads {
		r.payloads[i] = make([]byte, size)
	}
	return r
}

// Read takes the datagrams that wait, up to a batch, in place of the last ones. It reports whether more may wait.
func (r *PacketReader) Read(fd int) (count int, more bool) {
	for i := range r.messages {
		r.vectors[i] = vector(r.payloads[i])
		header := &r.messages[i].header
		header.Name, header.Namelen = (*byte)(unsafe.Pointer(&r.senders[i])), unix.SizeofSockaddrAny
		header.Iov = &r.vectors[i]
		if header.SetIovlen(1); !r.local {
			header.Control = &r.controls[i][0]
			header.SetControllen(len(r.controls[i]))
		}
	}
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVMMSG,
		uintptr(fd), uintptr(unsafe.Pointer(&r.messages)), packetsPerRead, unix.MSG_DONTWAIT, 0, 0)
	if errno != 0 {
		return 0, errno != unix.EAGAIN // the call has cleared any other error
	}
	return int(n), n == packetsPerRead
}

// Packet returns one datagram of the last Read. It is not whole if it was longer than 256 KiB.
func (r *PacketReader) Packet(i int) (payload []byte, route Route, whole bool) {
	message, sender := &r.messages[i], unsafe.Pointer(&r.senders[i])
	if r.local {
		route.name = string(unsafe.Slice((*byte)(sender), message.header.Namelen))
	} else {
		route.Peer = (*rawAddress)(sender).address()
		route.readLocal(r.controls[i][:message.header.Controllen])
	}
	return r.payloads[i][:message.length], route, message.header.Flags&unix.MSG_TRUNC == 0
}

// readLocal prefers IP_PKTINFO, which names a usable source even for a broadcast.
func (r *Route) readLocal(control []byte) {
	for len(control) >= unix.SizeofCmsghdr {
		header, data, rest, err := unix.ParseOneSocketControlMessage(control)
		switch {
		case err != nil:
			return
		case header.Level == unix.IPPROTO_IP && header.Type == unix.IP_PKTINFO:
			r.local = [16]byte{10: 0xff, 11: 0xff}
			copy(r.local[12:], data[4:8])
			return
		case header.Level == unix.IPPROTO_IPV6 && header.Type == unix.IPV6_PKTINFO && data[0] != 0xff:
			copy(r.local[:], data)
		}
		control = rest
	}
}

// WritePacket sends one datagram back along a route.
func WritePacket(fd int, payload []byte, route Route) error {
	if !route.Peer.IsIP() {
		data := vector(payload)
		message := unix.Msghdr{Name: unsafe.StringData(route.name), Namelen: uint32(len(route.name)), Iov: &data}
		return sendMessage(fd, &message)
	}
	var control struct {
		header unix.Cmsghdr
		info   [24]byte
	}
	if route.Peer.family == unix.AF_INET {
		control.header.Level, control.header.Type = unix.IPPROTO_IP, unix.IP_PKTINFO
		control.header.SetLen(unix.CmsgLen(unix.SizeofInet4Pktinfo))
		copy(control.info[4:8], route.local[12:])
	} else {
		control.header.Level, control.header.Type = unix.IPPROTO_IPV6, unix.IPV6_PKTINFO
		control.header.SetLen(unix.CmsgLen(unix.SizeofInet6Pktinfo))
		copy(control.info[:], route.local[:])
		binary.NativeEndian.PutUint32(control.info[16:], route.Peer.zone)
	}
	peer, data := route.Peer.raw(), vector(payload)
	message := unix.Msghdr{
		Name: (*byte)(unsafe.Pointer(&peer)), Namelen: rawAddressSize,
		Iov: &data, Control: (*byte)(unsafe.Pointer(&control)),
	}
	message.SetControllen(int(control.header.Len))
	return sendMessage(fd, &message)
}

func sendMessage(fd int, message *unix.Msghdr) error {
	message.SetIovlen(1)
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(message)), sendFlags)
	_, err := outcome(n, errno)
	return err
}

// KernelDrops counts the datagrams that the kernel has dropped for want of room. It wraps around.
func KernelDrops(fd int) uint32 {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	return info[unix.SK_MEMINFO_DROPS]
}
