package transport

import (
	"errors"
	"syscall"

	"github.com/hsha-go/hsha/session"
)

// CloseCause is a kind of reason for closing a connection, and an index into [Stats.Closes].
type CloseCause int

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
}

const closeCauses = len(closeKinds) + 1

// String gives a name fit for a metric's label.
func (c CloseCause) String() string {
	if int(c) < len(closeKinds) {
		return closeKinds[c].name
	}
	return "error"
}

func classify(cause error) CloseCause {
	if errors.Is(cause, syscall.EHOSTUNREACH) || errors.Is(cause, syscall.ENETUNREACH) {
		cause = syscall.ETIMEDOUT // the kernel gave up likewise, but had heard why
	}
	for i, kind := range closeKinds {
		if errors.Is(cause, kind.err) {
			return CloseCause(i)
		}
	}
	return CloseCause(len(closeKinds))
}
