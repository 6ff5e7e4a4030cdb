//go:build !linux

package sys

import (
	"errors"
	"fmt"
	"net"
)

var errNotLinux = fmt.Errorf("I/O on descriptors needs Linux: %w", errors.ErrUnsupported)

// TakeListener fails.
func TakeListener(net.Listener) (int, error) { return -1, errNotLinux }

// TakePacketConn fails.
func TakePacketConn(net.PacketConn) (int, error) { return -1, errNotLinux }

// Accept fails.
func Accept(int) (int, Address, error) { return -1, Address{}, errNotLinux }

// Read fails.
func Read(int, []byte) (int, error) { return 0, errNotLinux }

// Write fails.
func Write(int, []byte) (int, error) { return 0, errNotLinux }

// Close does nothing.
func Close(int) {}
