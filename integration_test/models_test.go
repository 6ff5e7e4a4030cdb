//go:build linux

package integration

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// Lists of models, as flags.
var (
	kernelPollers       = []string{"-poller epoll", "-poller poll", "-poller select", "-poller uring"}
	pollers             = append([]string{"-poller net"}, kernelPollers...)
	oneOrMany           = []string{"-processes 1", "-processes 2"}
	pollersAndProcesses = append([]string{"-processes 2"}, pollers...)
	allModels           = slices.Concat(pollers, []string{
		"-workers 16",
		"-inline",
		"-inline -poller uring",
		"-reactors 2",
		"-inline -reactors 2 -poller net",
		"-reactors 3 -balance hash -poller select",
		"-processes 2",
		"-processes 2 -inline -reactors 2 -poller poll",
		"-processes 2 -reactors 2 -poller uring",
	})
)

// onModels runs a parallel subtest for each model, which gets the model's flags followed by the common ones.
func onModels(t *testing.T, models []string, common string, test func(t *testing.T, args []string)) {
	t.Parallel()
	for _, model := range models {
		t.Run(model, func(t *testing.T) {
			t.Parallel()
			if strings.Contains(model, "uring") {
				needUring(t)
			}
			test(t, strings.Fields(model+" "+common))
		})
	}
}

func needUring(t *testing.T) {
	t.Helper()
	// With no arguments the call can only fail, and its error tells whether it is allowed.
	if _, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 0, 0, 0); errno == unix.EPERM || errno == unix.ENOSYS {
		skip(t, "io_uring is not available: "+errno.Error())
	}
}
