package stats

import (
	"errors"
	"syscall"

	"github.com/hsha-go/hsha/internal/fault"
)

// closeKinds is searched in order; a cause that matches none is an "error".
var closeKinds = [...]struct {
	name string
	err  error
}{
	{"normal", nil},
	{"shutdown", fault.ErrServerClosed},
	{"handshake", fault.ErrHandshake},
	{"reset", syscall.ECONNRESET},
	{"broken_pipe", syscall.EPIPE},
	{"unreachable", syscall.ETIMEDOUT},
	{"idle_timeout", fault.ErrIdleTimeout},
	{"read_timeout", fault.ErrReadTimeout},
	{"write_timeout", fault.ErrWriteTimeout},
	{"heartbeat", fault.ErrHeartbeat},
	{"slow_receiver", fault.ErrSlowReceiver},
	{"memory_limit", fault.ErrMemoryLimit},
	{"aborted", fault.ErrAborted},
	{"per_ip_limit", fault.ErrTooManyFromIP},
}

// CloseName names an index into [Counters.Closes].
func CloseName(index int) string {
	if index < len(closeKinds) {
		return closeKinds[index].name
	}
	return "error"
}

// Classify returns the index into [Counters.Closes] of a close's cause.
func Classify(cause error) int {
	if errors.Is(cause, syscall.EHOSTUNREACH) || errors.Is(cause, syscall.ENETUNREACH) {
		cause = syscall.ETIMEDOUT // the kernel gave up likewise, but had heard why
	}
	for i, kind := range closeKinds {
		if errors.Is(cause, kind.err) {
			return i
		}
	}
	return len(closeKinds)
}
