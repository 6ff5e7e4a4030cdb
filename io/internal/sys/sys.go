// Package sys makes the system calls on descriptors: accept, options, addresses, read and write. It keeps no state,
// and a descriptor belongs to whichever goroutine its caller says. Only Linux has them.
package sys

import (
	"net/netip"
	"strconv"
	"syscall"
)

// MaxPieces is the most slices that one write takes.
const MaxPieces = 1024

// An Address is an IP address and port in a form that is small and holds no pointer.
// The zero value stands for the peer of a unix socket.
type Address struct {
	ip     [16]byte
	zone   uint32
	port   uint16
	family uint16
}

// IsIP reports whether the address is an IP address.
func (a Address) IsIP() bool { return a.family != 0 }

// AddrPort converts the address. An IPv4 peer of an IPv6 socket comes out as IPv4, and that of a unix socket as zero.
func (a Address) AddrPort() netip.AddrPort {
	if !a.IsIP() {
		return netip.AddrPort{}
	}
	if a.family == syscall.AF_INET {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(a.ip[:4])), a.port)
	}
	ip := netip.AddrFrom16(a.ip).Unmap()
	if a.zone != 0 {
		ip = ip.WithZone(strconv.Itoa(int(a.zone)))
	}
	return netip.AddrPortFrom(ip, a.port)
}
