package sys

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Silence explains why a TCP socket has nothing to read. Lost says that the peer has sent more, which the network or
// this kernel dropped. Otherwise quiet is how long no data has moved either way, or 0 if the peer may have met a
// closed window. Other sockets give neither.
func Silence(fd int) (quiet time.Duration, lost bool) {
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0, false
	}
	var held [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(held))
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_MEMINFO, // else all zero
		uintptr(unsafe.Pointer(&held)), uintptr(unsafe.Pointer(&size)), 0)
	// Input that is held and cannot be read lies behind a gap. A segment that was dropped here still counts as an ACK.
	dropped := held[unix.SK_MEMINFO_DROPS] > 0 && info.Last_ack_recv < info.Last_data_recv
	if dropped || held[unix.SK_MEMINFO_RMEM_ALLOC] > 0 {
		return 0, true
	}
	if firstWindow := min(held[unix.SK_MEMINFO_RCVBUF], 128<<10) / 16 * 7; info.Bytes_received >= uint64(firstWindow) {
		return 0, false
	}
	return time.Duration(min(info.Last_data_recv, info.Last_data_sent)) * time.Millisecond, false
}
