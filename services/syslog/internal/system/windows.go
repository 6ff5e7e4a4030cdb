//go:build windows

package system

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
)

// Unlinked is never so, since an open file cannot be removed.
func Unlinked(os.FileInfo) bool { return false }

// Lock has nothing to guard against, since an open file cannot be moved.
func Lock(*os.File) {}

// CanCreateIn is not available.
func CanCreateIn(string) error { return errors.ErrUnsupported }

// OpenRegular is not available.
func OpenRegular(string, int, uint32) (*os.File, int64, error) { return nil, 0, errors.ErrUnsupported }

// OwnGroup keeps the console's Ctrl-C from a command.
func OwnGroup(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
