//go:build !linux

package driver

import (
	"errors"
	"fmt"
	"net"

	"github.com/hsha-go/hsha/io/poller"
	"github.com/hsha-go/hsha/io/reactor"
)

func openNative(Config) (Streams, poller.Poller, error) {
	return nil, nil, fmt.Errorf("it needs Linux: %w", errors.ErrUnsupported)
}

// ListenPackets fails on this system.
func ListenPackets(*reactor.Loop, net.PacketConn, PacketDoor, bool) (Packets, error) {
	return nil, errors.ErrUnsupported
}

func kernelOf(*net.TCPConn, ListenOptions) kernel { return nil }
