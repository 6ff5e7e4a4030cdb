package transport

import (
	"errors"
	"syscall"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/session"
)

var errHandshake = errors.New("handshake failed")

// closeKinds is searched in order; a cause that matches none is an "error".
var closeKinds = [...]struct {
	name string
	err  error
}{
	{"normal", nil},
	{"shutdown", fault.ErrServerClosed},
	{"handshake", errHandshake},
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
	{"per_ip_limit", errTooManyFromIP},
}

// CloseName names an index into [Counters.Closes].
func CloseName(index int) string {
	if index < len(closeKinds) {
		return closeKinds[index].name
	}
	return "error"
}

// gaveUpOn reports whether the server dropped something because of the peer's pace.
func gaveUpOn(ending session.Ending) bool {
	return ending.Dropped && (errors.Is(ending.Cause, fault.ErrMemoryLimit) ||
		errors.Is(ending.Cause, fault.ErrSlowReceiver) || errors.Is(ending.Cause, fault.ErrWriteTimeout) ||
		errors.Is(ending.Cause, syscall.ETIMEDOUT))
}

func classify(cause error) int {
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
