//go:build !linux

package crowd

import "syscall"

// narrow leaves the socket as it is: these systems refuse a segment size before the connection is made.
func narrow(string, string, syscall.RawConn) error { return nil }
