// Package socket makes the system calls on sockets: listen, accept, options, addresses, read and write.
// It keeps no state, and a descriptor belongs to whichever goroutine its caller says.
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

	_ "github.com/hsha-go/hsha/internal/linuxonly" // explains a build for another system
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
	if network == "unix" && errors.Is(err, syscall.EADDRINUSE) && isAbandoned(rest) && os.Remove(rest) == nil {
		listener, err = config.Listen(context.Background(), network, rest)
	}
	if err != nil {
		return nil, fmt.Errorf("listen %s: %w", address, rootCause(err))
	}
	return listener, nil
}

func isAbandoned(path string) bool {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return false
	}
	conn, err := net.Dial("unix", path)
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
