//go:build linux

package system

import (
	"os"

	"golang.org/x/sys/unix"
)

// Allocate makes a file at least size bytes long, and takes the disk space for that.
func Allocate(file *os.File, size int64) error { return unix.Fallocate(int(file.Fd()), 0, 0, size) }

// MakeRoom takes the disk space for bytes that are to be written at an offset, and leaves the file's size alone.
func MakeRoom(file *os.File, offset, bytes int64) error {
	return unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, offset, bytes)
}

// Pin keeps hold of a file, for its Stat alone, until release is called. Closing a descriptor of any other kind would
// drop the locks that this process has on the file.
func Pin(path string) (file *os.File, release func(), err error) {
	file, err = os.OpenFile(path, unix.O_PATH, 0)
	return file, func() { _ = file.Close() }, err
}
