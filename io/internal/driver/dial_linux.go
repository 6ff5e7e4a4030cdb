package driver

import (
	"context"
	"net"
	"syscall"

	"github.com/hsha-go/hsha/io/internal/sys"
	"github.com/hsha-go/hsha/io/socket"
)

// Dial leaves looking up the name, and trying its addresses, to package net.
func (*readiness) Dial(ctx context.Context, address string, options ListenOptions) (
	s Socket, remote, local net.Addr, err error,
) {
	network, rest := socket.SplitAddress(address)
	conn, err := new(net.Dialer).DialContext(ctx, network, rest)
	if err != nil {
		return s, nil, nil, err
	}
	defer conn.Close()
	fd, err := sys.TakeStream(conn.(syscall.Conn))
	if err != nil {
		return s, nil, nil, err
	}
	if s.fd = int32(fd); network == "unix" {
		s.set(unixSocket)
	} else if sys.LimitUnsent(fd, options.Unsent); options.Silence > 0 {
		sys.LimitSilence(fd, options.Silence)
	}
	return s, conn.RemoteAddr(), conn.LocalAddr(), nil
}
