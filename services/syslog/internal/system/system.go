// Package system has the log server's calls that differ between operating systems. Any goroutine may make them.
package system

import (
	"errors"
	"syscall"
)

// ErrNotRegular is the error of [OpenRegular] for a pipe or a device.
var ErrNotRegular = errors.New("not a regular file")

// OutOfSpace reports whether an error is that of a full disk or an exhausted quota.
func OutOfSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
