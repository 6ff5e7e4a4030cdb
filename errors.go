package hsha

import (
	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/fault"
)

// ErrClose is returned by a handler, with or without a reply, to send that reply, run none of the connection's later
// requests, and close.
var ErrClose = fault.ErrClose

// ErrServerClosed is returned by the Serve methods after a stop, and is the cause that OnClose then gets.
var ErrServerClosed = fault.ErrServerClosed

// Failures that [Server.OnError] may be asked to answer.
var (
	// ErrBusy says that the request waited longer than [Limits.MaxQueueWait] and was never run.
	// [Client.Go] and [HijackedConn.Reserve] also fail with it, for lack of memory.
	ErrBusy = fault.ErrBusy
	// ErrFrameTooLarge says that the request is larger than [Limits.MaxFrame].
	ErrFrameTooLarge = codec.ErrFrameTooLarge
)

// Causes that [Server.OnClose] may be given, beside socket errors and the failure that closed the connection.
var (
	ErrIdleTimeout = fault.ErrIdleTimeout
	// ErrReadTimeout and ErrWriteTimeout also match os.ErrDeadlineExceeded.
	ErrReadTimeout  = fault.ErrReadTimeout
	ErrWriteTimeout = fault.ErrWriteTimeout
	ErrHeartbeat    = fault.ErrHeartbeat
	// ErrSlowReceiver says that the peer fell too far behind on pushed messages.
	ErrSlowReceiver = fault.ErrSlowReceiver
	// ErrMemoryLimit says that the peer had stalled while others waited for its memory or its place.
	ErrMemoryLimit = fault.ErrMemoryLimit
	// ErrAborted says that [Conn.Abort] was called.
	ErrAborted = fault.ErrAborted
)

// A PanicError is the failure of a handler, hook or codec that panicked or called runtime.Goexit.
// Its fields are the panic's Value and the Stack, which the server has already logged.
type PanicError = fault.PanicError
