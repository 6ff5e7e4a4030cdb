//go:build linux

package uring

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	submissionSlots = 512
	completionSlots = 4096
)

// Open returns a ring whose receive buffers take about bufferMemory bytes, within fixed bounds. Any goroutine may
// call it. Where io_uring is forbidden or too old, the error names the cause and the way out.
func Open(bufferMemory int) (*Ring, error) {
	r := &Ring{fd: -1}
	if err := r.open(bufferMemory); err != nil {
		r.Close()
		return nil, fmt.Errorf("%w: %s, or use the epoll poller", err, diagnose(err, thisHost()))
	}
	return r, nil
}

func (r *Ring) open(bufferMemory int) error {
	// A disabled ring has no owner yet: it goes to the thread that enables it.
	p := parameters{
		completions: completionSlots,
		flags: setupCQSize | setupDisabled | setupSubmitAll | setupSingleIssuer | setupDeferTaskrun |
			setupTaskrunFlag,
	}
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, submissionSlots, uintptr(unsafe.Pointer(&p)), 0)
	if errno != 0 {
		return os.NewSyscallError("io_uring_setup", errno)
	}
	r.fd = int(fd)
	if p.features&featureNoIOWait != 0 {
		r.sleepFlags = enterNoIOWait // or an idle server shows as a core that waits for a disk
	}
	if err := r.mapQueues(&p); err != nil {
		return err
	}
	// A filter may forbid each call by itself. EBADFD is the answer of a ring that is only disabled.
	if _, _, errno := unix.Syscall6(unix.SYS_IO_URING_ENTER, fd, 0, 0, 0, 0, 0); errno != 0 && errno != unix.EBADFD {
		return os.NewSyscallError("io_uring_enter", errno)
	}
	return r.provideBuffers(bufferMemory)
}

func (r *Ring) mapQueues(p *parameters) error {
	size := max(p.sq.array+submissionSlots*4, p.cq.entries+completionSlots*uint32(unsafe.Sizeof(completion{})))
	rings, err := r.mmap(r.fd, offsetOfRings, int(size), unix.MAP_SHARED)
	if err != nil {
		return err
	}
	submissions, err := r.mmap(r.fd, offsetOfSubmissions, int(unsafe.Sizeof(*r.submissions)), unix.MAP_SHARED)
	if err != nil {
		return err
	}
	r.submissions = at[[submissionSlots]submission](submissions, 0)
	r.completions = at[[completionSlots]completion](rings, p.cq.entries)
	r.sq, r.cq = cursorsAt(rings, p.sq.head, p.sq.tail), cursorsAt(rings, p.cq.head, p.cq.tail)
	r.status = at[counter](rings, p.sq.flags)
	order := at[[submissionSlots]uint32](rings, p.sq.array)
	for i := range order {
		order[i] = uint32(i)
	}
	return nil
}

func (r *Ring) mmap(fd int, offset int64, size, flags int) ([]byte, error) {
	memory, err := unix.Mmap(fd, offset, size, unix.PROT_READ|unix.PROT_WRITE, flags)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	r.mappings = append(r.mappings, memory)
	return memory, nil
}

func at[T any](memory []byte, offset uint32) *T { return (*T)(unsafe.Pointer(&memory[offset])) }

func cursorsAt(memory []byte, head, tail uint32) cursors {
	return cursors{head: at[counter](memory, head), tail: at[counter](memory, tail)}
}

// addressOf is for the kernel. What it points to must be mapped or on the heap, and be kept alive by the caller.
func addressOf[T any](pointer *T) uint64 { return uint64(uintptr(unsafe.Pointer(pointer))) }

func (r *Ring) register(operation uintptr, argument unsafe.Pointer, count uintptr) error {
	_, _, errno := unix.Syscall6(unix.SYS_IO_URING_REGISTER, uintptr(r.fd), operation, uintptr(argument), count, 0, 0)
	if errno != 0 {
		return os.NewSyscallError("io_uring_register", errno)
	}
	return nil
}

// A host is what decides whether io_uring may be used.
type host struct {
	release  string
	disabled string // the sysctl kernel.io_uring_disabled, if there is one
	filtered bool   // by seccomp
}

func thisHost() host {
	var names unix.Utsname
	_ = unix.Uname(&names) // cannot fail
	disabled, _ := os.ReadFile("/proc/sys/kernel/io_uring_disabled")
	mode, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	return host{
		release: unix.ByteSliceToString(names.Release[:]), disabled: strings.TrimSpace(string(disabled)),
		filtered: mode == unix.SECCOMP_MODE_FILTER,
	}
}

// diagnose says why a ring could not be opened, and what to do about it.
func diagnose(err error, h host) string {
	denied := errors.Is(err, os.ErrPermission)
	switch {
	case denied && h.disabled == "2":
		return "io_uring is forbidden by the sysctl kernel.io_uring_disabled=2; set it to 0"
	case denied && h.disabled == "1":
		return "io_uring is forbidden by the sysctl kernel.io_uring_disabled=1; " +
			"set it to 0, join the group kernel.io_uring_group"
	case h.filtered && (denied || errors.Is(err, unix.ENOSYS)):
		return "io_uring is forbidden by a seccomp filter, such as Docker's default profile; " +
			"allow io_uring_setup, io_uring_enter and io_uring_register in the profile"
	case denied:
		return "io_uring is forbidden by a security policy, such as SELinux or AppArmor; allow it there"
	case errors.Is(err, unix.ENOSYS), errors.Is(err, unix.EINVAL):
		return "this needs Linux 6.1 or later, built with io_uring, and the kernel is " + h.release + "; upgrade it"
	case errors.Is(err, unix.ENOMEM):
		return "io_uring's queues count as locked memory; raise that limit (ulimit -l)"
	case errors.Is(err, unix.EMFILE):
		return "io_uring needs a descriptor; raise that limit (ulimit -n)"
	}
	return "io_uring is not usable here; try again"
}
