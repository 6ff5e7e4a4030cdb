//go:build unix

package system

import (
	"errors"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// Unlinked reports that an open file has no name left.
func Unlinked(info os.FileInfo) bool { return info.Sys().(*syscall.Stat_t).Nlink == 0 }

// Lock waits for the lock on a folder, where the file system has one. Closing the folder releases it.
func Lock(folder *os.File) {
	for errors.Is(unix.Flock(int(folder.Fd()), unix.LOCK_EX), unix.EINTR) {
	}
}

// CanCreateIn fails unless this process may make files in the folder.
func CanCreateIn(folder string) error { return unix.Access(folder, unix.W_OK|unix.X_OK) }

// OpenRegular opens a regular file for reading and appending, and follows no link to it. Flags may hold [os.O_CREATE].
// Package os would spend several calls on finding out that the file cannot be polled.
func OpenRegular(path string, flags int, mode uint32) (file *os.File, size int64, err error) {
	fd, err := unix.Open(path, flags|unix.O_RDWR|unix.O_APPEND|unix.O_NOFOLLOW|unix.O_NOCTTY|unix.O_CLOEXEC, mode)
	if err != nil {
		return nil, 0, err
	}
	var status unix.Stat_t
	if err = unix.Fstat(fd, &status); err == nil && status.Mode&unix.S_IFMT != unix.S_IFREG {
		err = ErrNotRegular
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, 0, err
	}
	return os.NewFile(uintptr(fd), path), status.Size, nil
}

// OwnGroup keeps the terminal's Ctrl-C from a command. The end of its context then kills all that it has started.
func OwnGroup(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
