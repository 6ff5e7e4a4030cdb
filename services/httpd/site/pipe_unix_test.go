//go:build unix

package site

import "syscall"

func makePipe(path string) error { return syscall.Mkfifo(path, 0o600) }
