package sys

import (
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"
)

// rawAddress has room for either family: the family and the port lie at the same offsets in both.
type rawAddress unix.RawSockaddrInet6

const rawAddressSize = unix.SizeofSockaddrInet6

func (r *rawAddress) portBytes() []byte { return (*[2]byte)(unsafe.Pointer(&r.Port))[:] }

func (r *rawAddress) ipv4() *[4]byte { return &(*unix.RawSockaddrInet4)(unsafe.Pointer(r)).Addr }

func (r *rawAddress) address() (a Address) {
	switch r.Family {
	case unix.AF_INET:
		copy(a.ip[:], r.ipv4()[:])
	case unix.AF_INET6:
		a.ip, a.zone = r.Addr, r.Scope_id
	default:
		return a
	}
	a.family, a.port = r.Family, binary.BigEndian.Uint16(r.portBytes())
	return a
}

func (a Address) raw() (r rawAddress) {
	r.Family = a.family
	binary.BigEndian.PutUint16(r.portBytes(), a.port)
	if a.family == unix.AF_INET {
		copy(r.ipv4()[:], a.ip[:])
	} else {
		r.Addr, r.Scope_id = a.ip, a.zone
	}
	return r
}

// LocalAddress is the address that fd is bound to.
func LocalAddress(fd int) Address { return askAddress(unix.SYS_GETSOCKNAME, fd) }

// PeerAddress is the address that fd is connected to, or was until the peer reset.
func PeerAddress(fd int) Address {
	if peer := askAddress(unix.SYS_GETPEERNAME, fd); peer.IsIP() {
		return peer
	}
	// Unlike getpeername, SO_PEERNAME outlasts a reset, but it refuses room for more than the address.
	var raw rawAddress
	for _, size := range [...]uint32{unix.SizeofSockaddrInet6, unix.SizeofSockaddrInet4} {
		_, _, errno := unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_PEERNAME,
			uintptr(unsafe.Pointer(&raw)), uintptr(unsafe.Pointer(&size)), 0)
		if errno == 0 {
			break
		}
	}
	return raw.address()
}

func askAddress(call uintptr, fd int) Address {
	var raw rawAddress
	size := uint32(rawAddressSize)
	_, _, _ = unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&raw)), uintptr(unsafe.Pointer(&size)))
	return raw.address()
}
