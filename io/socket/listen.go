// Package socket opens listeners, and reads and writes the descriptors that a reactor.Loop watches.
// It keeps no state. The functions that take or return a descriptor need Linux, and fail elsewhere.
package socket

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
)

// SplitAddress turns "host:port" or "unix:/path" into the network and address that package net takes.
func SplitAddress(address string) (network, rest string) {
	if path, ok := strings.CutPrefix(address, "unix:"); ok {
		return "unix", path
	}
	return "tcp", address
}

// Listen opens a listener on "host:port" or "unix:/path". It replaces a socket file that a dead server left behind.
func Listen(address string) (net.Listener, error) {
	network, rest := SplitAddress(address)
	var config net.ListenConfig
	// Multipath TCP, Go's default, adds a layer to every call and refuses some of the options that we set.
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), network, rest)
	if network == "unix" && errors.Is(err, syscall.EADDRINUSE) && isAbandoned(network, rest) && os.Remove(rest) == nil {
		listener, err = config.Listen(context.Background(), network, rest)
	}
	if err != nil {
		return nil, fmt.Errorf("listen %s: %w", address, rootCause(err))
	}
	return listener, nil
}

// ListenPacket is Listen for datagrams. Any user may write to a unix socket, as to a UDP port: the permissions of its
// folder say who can reach it.
func ListenPacket(address string) (net.PacketConn, error) {
	const local = "unixgram"
	network, path := SplitAddress(address)
	if network != "unix" {
		return net.ListenPacket("udp", address)
	}
	conn, err := net.ListenPacket(local, path)
	if errors.Is(err, syscall.EADDRINUSE) && isAbandoned(local, path) && os.Remove(path) == nil {
		conn, err = net.ListenPacket(local, path)
	}
	if err == nil && !strings.HasPrefix(path, "@") {
		if err = os.Chmod(path, 0o666); err != nil {
			_ = conn.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("listen %s:%s: %w", local, path, rootCause(err))
	}
	return conn, nil
}

func isAbandoned(network, path string) bool {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return false
	}
	conn, err := net.Dial(network, path)
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

// rootCause strips the layers in which package net repeats the operation and the address.
func rootCause(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
