//go:build unix

package certs

import "golang.org/x/sys/unix"

// A stamp changes whenever a file is written, replaced, removed or given other permissions.
type stamp struct {
	device, inode uint64
	size          int64
	changed       unix.Timespec
}

func stampOf(path string) stamp {
	var info unix.Stat_t
	if path == "" || unix.Stat(path, &info) != nil {
		return stamp{}
	}
	return stamp{uint64(info.Dev), info.Ino, info.Size, info.Ctim} //nolint:unconvert // Dev is narrower on macOS
}
