//go:build linux

package integration

import (
	"os"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() { helpers["forbid-uring"] = forbidUring }

// forbidUring runs a command under a filter that refuses io_uring as Docker's default profile does.
func forbidUring(argv []string) error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_IO_URING_SETUP, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread() // the filter belongs to the thread, which must be the one that calls exec
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	return unix.Exec(argv[0], argv, os.Environ())
}

func TestForbiddenUringNamesTheCauseAndTheWayOut(t *testing.T) {
	onModels(t, oneOrMany, "-poller uring -listen 127.0.0.1:0", func(t *testing.T, args []string) {
		needUring(t) // or the cause would be another
		self, err := os.Executable()
		check(t, err)
		argv := append([]string{self, hshaserver}, args...)
		forbidden := command{argv: argv, env: []string{helperVariable + "=forbid-uring"}}
		wantOneLine(t, forbidden.run(t), 1, "-poller", "io_uring", "seccomp", "epoll")
	})
}
