package netcal

import (
	"syscall"

	"golang.org/x/sys/unix"
)

func limitRetransmission(_, _ string, raw syscall.RawConn) error {
	return raw.Control(func(fd uintptr) {
		// Some sandboxes lack the option, and the connection works without it.
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(longestSilence.Milliseconds()))
	})
}
