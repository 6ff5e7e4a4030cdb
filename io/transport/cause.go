package transport

import (
	"errors"
	"syscall"

	"github.com/hsha-go/hsha/session"
)

var errHandshake = errors.New("handshake failed")

// closeKinds is searched in order; a cause that matches none is an "error".
var closeKinds = [...]struct {
	name string
	err  error
}{
	{"normal", nil},
	{"shutdown", session.ErrServerClosed},
	{"handshake", errHandshake},
	{"reset", syscall.ECONNRESET},
	{"broken_pipe", syscall.EPIPE},
	{"unreachable", syscall.ETIMEDOUT},
	{"idle_timeout", session.ErrIdleTimeout},
	{"read_timeout", session.ErrReadTimeout},
	{"write_timeout", session.ErrWriteTimeout},
	{"heartbeat", session.ErrHeartbeat},
	{"slow_receiver", session.ErrSlowReceiver},
	{"memory_limit", session.ErrMemoryLimit},
	{"aborted", session.ErrAborted},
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
	return ending.Dropped && (errors.Is(ending.Cause, session.ErrMemoryLimit) ||
		errors.Is(ending.Cause, session.ErrSlowReceiver) || errors.Is(ending.Cause, session.ErrWriteTimeout) ||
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
