//go:build !linux

package netcal

import "syscall"

func limitRetransmission(string, string, syscall.RawConn) error { return nil }
