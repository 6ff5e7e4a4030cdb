package websocket

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
)

// A Code says why a connection closes (RFC 6455, 7.4). Those from 4000 to 4999 are the application's own.
type Code uint16

// The codes that this package sends.
const (
	NormalClosure   Code = 1000
	GoingAway       Code = 1001
	ProtocolError   Code = 1002
	InvalidPayload  Code = 1007
	PolicyViolation Code = 1008
	MessageTooBig   Code = 1009
	InternalError   Code = 1011
	TryAgainLater   Code = 1013
)

// sendable leaves out the codes that are unassigned, or that only ever report a missing Close frame.
func (c Code) sendable() bool {
	return 1000 <= c && c <= 1003 || 1007 <= c && c <= 1014 || 3000 <= c && c <= 4999
}

// A CloseError is the cause that OnClose gets for a Close frame with any code but [NormalClosure], whether the peer
// sent it, broke the protocol, or was closed by [Close].
type CloseError struct {
	Code   Code
	Reason string
}

func (e *CloseError) Error() string {
	return fmt.Sprintf("websocket: closed with %d %q", e.Code, e.Reason)
}

// Is makes a close with [MessageTooBig] match [hsha.ErrFrameTooLarge].
func (e *CloseError) Is(target error) bool {
	return e.Code == MessageTooBig && target == hsha.ErrFrameTooLarge
}

var (
	errUnmasked    = &CloseError{ProtocolError, "a client's frames must be masked"}
	errLength      = &CloseError{ProtocolError, "a frame's length is not in its shortest form"}
	errReservedBit = &CloseError{ProtocolError, "a reserved bit is set"}
	errOpcode      = &CloseError{ProtocolError, "unknown opcode"}
	errControl     = &CloseError{ProtocolError, "a control frame is fragmented or longer than 125 bytes"}
	errFragment    = &CloseError{ProtocolError, "fragments are out of order"}
	errCloseCode   = &CloseError{ProtocolError, "invalid close code"}
	errText        = &CloseError{InvalidPayload, "text is not UTF-8"}
	errCompression = &CloseError{InvalidPayload, "a compressed message is corrupt"}
	errTooBig      = &CloseError{MessageTooBig, "message too big"}
)

// Close closes c with a code and a reason, which is cut to 123 bytes, after the replies and pushes that it is owed.
// Any goroutine may call it, and the first call's code stays. It returns [hsha.ErrClose], for a handler or OnOpen to
// return so that no later message runs.
//
// A code that may not be sent closes c with [InternalError], and the error then says so.
func Close(c *hsha.Conn, code Code, reason string) error {
	defer c.Close()
	if !code.sendable() {
		closeWith(c, &CloseError{Code: InternalError})
		return fmt.Errorf("websocket: the close code %d may not be sent", code)
	}
	closeWith(c, &CloseError{code, reason})
	return hsha.ErrClose
}

// A closing is a connection's state once its code is chosen. Until then it has none, which keeps an idle one small.
type closing struct{ status atomic.Pointer[CloseError] }

func closeWith(c *hsha.Conn, status *CloseError) {
	hsha.State[closing](c).status.CompareAndSwap(nil, status)
}

const codeSize = 2

func checkClose(payload []byte) error {
	switch {
	case len(payload) == 0:
	case len(payload) < codeSize || !Code(binary.BigEndian.Uint16(payload)).sendable():
		return errCloseCode
	case !utf8.Valid(payload[codeSize:]):
		return errText
	}
	return nil
}

// parseClose reads a payload that checkClose has passed.
func parseClose(payload []byte) *CloseError {
	if len(payload) == 0 {
		return &CloseError{Code: NormalClosure}
	}
	return &CloseError{Code(binary.BigEndian.Uint16(payload)), string(payload[codeSize:])}
}

// farewell is the server's OnFarewell.
func farewell(c *hsha.Conn, cause error) []byte {
	status := hsha.State[closing](c).status.Load()
	if status == nil {
		status = statusFor(cause)
	}
	reason := []byte(strings.ToValidUTF8(status.Reason, string(utf8.RuneError)))
	reason = reason[:min(len(reason), maxShort-codeSize)]
	reason = reason[:len(reason)-len(openRune(reason))]
	return appendFrame(nil, opClose, append(binary.BigEndian.AppendUint16(nil, uint16(status.Code)), reason...))
}

// statusFor tells the peer nothing of a handler's error, which may hold secrets.
func statusFor(cause error) *CloseError {
	if status, ok := errors.AsType[*CloseError](cause); ok && status.Code.sendable() {
		return status
	}
	switch {
	case cause == nil:
		return &CloseError{Code: NormalClosure}
	case errors.Is(cause, hsha.ErrServerClosed):
		return &CloseError{GoingAway, "the server is stopping"}
	case errors.Is(cause, hsha.ErrIdleTimeout):
		return &CloseError{GoingAway, "idle for too long"}
	case errors.Is(cause, hsha.ErrReadTimeout):
		return &CloseError{PolicyViolation, "a message took too long to arrive"}
	case errors.Is(cause, hsha.ErrFrameTooLarge):
		return errTooBig
	case errors.Is(cause, codec.ErrTruncated):
		return &CloseError{ProtocolError, "the input ended inside a message"}
	case errors.Is(cause, hsha.ErrBusy):
		return &CloseError{TryAgainLater, "the server is busy"}
	}
	return &CloseError{InternalError, "internal error"}
}

// causeOf is what OnClose is told of a connection that the server has closed for the given cause.
func causeOf(c *hsha.Conn, cause error) error {
	if status := hsha.State[closing](c).status.Load(); cause == nil && status != nil && status.Code != NormalClosure {
		return &CloseError{status.Code, status.Reason}
	}
	return cause
}
