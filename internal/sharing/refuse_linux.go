package sharing

import (
	"math"

	"golang.org/x/sys/unix"
)

// noInterface is an index that no network interface has.
const noInterface = math.MaxInt32

// RefuseNew has a TCP listener refuse new clients for good, in every process that shares it. Those that it has queued,
// or is shaking hands with, can still be accepted; closing it would reset them. It reports whether it could, which
// takes Linux 5.7.
func RefuseNew(listener int) bool {
	family, _ := unix.GetsockoptInt(listener, unix.SOL_SOCKET, unix.SO_DOMAIN)
	return (family == unix.AF_INET || family == unix.AF_INET6) &&
		unix.SetsockoptInt(listener, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, noInterface) == nil
}

// Refuses reports whether any process has called [RefuseNew] for the listener.
func Refuses(listener int) bool {
	index, _ := unix.GetsockoptInt(listener, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX)
	return index == noInterface
}
