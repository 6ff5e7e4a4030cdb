// Package fault is the errors with which the engine fails a request or closes a connection.
package fault

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync/atomic"
)

// Package hsha documents these under the same names.
var (
	ErrClose        = errors.New("close the connection")
	ErrServerClosed = errors.New("server closed")
	ErrBusy         = errors.New("server busy")
	ErrIdleTimeout  = errors.New("idle timeout")
	ErrReadTimeout  = error(&timeoutError{"read timeout: a frame took too long to arrive"})
	ErrWriteTimeout = error(&timeoutError{"write timeout: the peer takes no output"})
	ErrHeartbeat    = errors.New("heartbeat missed")
	ErrSlowReceiver = errors.New("peer is too far behind on pushed messages")
	ErrMemoryLimit  = errors.New("closed to free memory")
	ErrAborted      = errors.New("connection aborted")
)

// A timeoutError passes for the one that a net.Conn gives.
type timeoutError struct{ text string }

func (e *timeoutError) Error() string { return e.text }
func (*timeoutError) Unwrap() error   { return os.ErrDeadlineExceeded }

// A PanicError is the failure of user code that panicked or called runtime.Goexit.
type PanicError struct {
	Value any
	Stack []byte

	reported atomic.Bool
}

// NewPanicError is for a deferred function whose callee did not return, with what recover gave.
func NewPanicError(recovered any) *PanicError {
	if recovered == nil {
		recovered = "runtime.Goexit was called"
	}
	return &PanicError{Value: recovered, Stack: debug.Stack()}
}

// FirstReport is true once for each panic, so that one that is passed along is logged once.
func FirstReport(e *PanicError) bool { return !e.reported.Swap(true) }

func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Value) }

// ErrPartnerFailed closes a joined connection, with a reset.
var ErrPartnerFailed = fmt.Errorf("%w: the connection that it was joined to failed", ErrAborted)

// These close a connection that never opened.
var (
	ErrHandshake     = errors.New("handshake failed")
	ErrTooManyFromIP = errors.New("too many connections from one address")
)
