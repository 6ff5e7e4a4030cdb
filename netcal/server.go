package netcal

import (
	"context"
	"errors"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
)

// NewServer returns a NetCal server. Its Codec, Handler and OnError are set, and the rest is the caller's to fill in.
func NewServer() *hsha.Server {
	return &hsha.Server{Codec: Codec(), Handler: Handle, OnError: answerFailure}
}

// Handle is the [hsha.Handler] that answers a request found by [Codec]. It never fails or blocks, and it uses neither
// the context nor the connection, so both may be nil.
func Handle(_ context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
	c, d, framed := parse(request)
	result, o := c.evaluate()
	return d.appendReply(reply, result, o, framed), nil
}

func answerFailure(_ *hsha.Conn, err error, request, reply []byte) (errorReply []byte, stayOpen bool) {
	o := failureOutcome(err)
	if len(request) == 0 || outcomes[o].code == BadRequest { // the framing is broken
		return jsonPlain.appendReply(reply, 0, o, true), false
	}
	_, d, framed := parse(request)
	return d.appendReply(reply, 0, o, framed), true
}

func failureOutcome(err error) outcome {
	switch {
	case errors.Is(err, hsha.ErrBusy):
		return busy
	case errors.Is(err, codec.ErrFrameTooLarge):
		return frameTooLarge
	case errors.Is(err, codec.ErrTruncated):
		return frameTruncated
	case errors.Is(err, errUnclosed):
		return frameUnclosed
	}
	return internalError
}
