package httpd

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
)

// A refusal is a reason to answer a request in the handler's place and close. Its text never quotes the request.
type refusal struct {
	status int
	reason string
}

var (
	errRequestLine    = &refusal{http.StatusBadRequest, "malformed request line"}
	errField          = &refusal{http.StatusBadRequest, "malformed header field"}
	errHead           = &refusal{http.StatusBadRequest, "malformed request target or header"}
	errMissingHost    = &refusal{http.StatusBadRequest, "missing Host header"}
	errHost           = &refusal{http.StatusBadRequest, "malformed or repeated Host header"}
	errLength         = &refusal{http.StatusBadRequest, "malformed Content-Length"}
	errLengthsDiffer  = &refusal{http.StatusBadRequest, "Content-Length headers differ"}
	errLengthAndChunk = &refusal{http.StatusBadRequest, "both Content-Length and Transfer-Encoding"}
	errNotChunked     = &refusal{http.StatusBadRequest, "Transfer-Encoding must end with chunked, once, in HTTP/1.1"}
	errChunk          = &refusal{http.StatusBadRequest, "malformed chunked body"}
	errIncomplete     = &refusal{http.StatusBadRequest, "incomplete request"}
	errTimeout        = &refusal{http.StatusRequestTimeout, "the request did not arrive in time"}
	errExpectation    = &refusal{http.StatusExpectationFailed, "only 100-continue can be expected"}
	errHeadTooLarge   = &refusal{http.StatusRequestHeaderFieldsTooLarge, "request head too large"}
	errTooManyFields  = &refusal{http.StatusRequestHeaderFieldsTooLarge, "too many header fields"}
	errTrailerSize    = &refusal{http.StatusRequestHeaderFieldsTooLarge, "trailers too large"}
	errCoding         = &refusal{http.StatusNotImplemented, "unsupported transfer coding"}
	errStopping       = &refusal{http.StatusServiceUnavailable, "the server is stopping"}
	errVersion        = &refusal{http.StatusHTTPVersionNotSupported, "only HTTP/1.1 and HTTP/1.0 are served"}
)

func (r *refusal) Error() string { return "httpd: " + r.reason }

// refusalFor explains a failure to read a request.
func refusalFor(err error) *refusal {
	if known, ok := errors.AsType[*refusal](err); ok {
		return known
	}
	switch {
	case errors.Is(err, codec.ErrTruncated), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, net.ErrClosed):
		return errIncomplete
	case errors.Is(err, hsha.ErrReadTimeout):
		return errTimeout
	case errors.Is(err, hsha.ErrServerClosed):
		return errStopping
	}
	return errChunk // What is left comes from net/http's reader of chunks and trailers.
}

func (r *refusal) appendResponse(dst []byte) []byte {
	text := fmt.Sprintf("%d %s: %s\n", r.status, http.StatusText(r.status), r.reason)
	dst = appendDate(appendStatusLine(dst, true, r.status))
	dst = appendField(dst, "Content-Type", "text/plain; charset=utf-8")
	dst = appendContentLength(dst, int64(len(text)))
	dst = appendField(dst, "Connection", "close")
	return append(append(dst, crlf...), text...)
}

// answerFailure is the server's OnError.
func answerFailure(_ *hsha.Conn, err error, frame, reply []byte) (response []byte, stayOpen bool) {
	if len(frame) == 0 {
		return refusalFor(err).appendResponse(reply), false
	}
	// The request was shed, or its handler panicked. The response has no body, so it also suits HEAD.
	if errors.Is(err, hsha.ErrBusy) {
		reply = appendField(appendStatusLine(reply, true, http.StatusServiceUnavailable), "Retry-After", "1")
	} else {
		reply = appendStatusLine(reply, true, http.StatusInternalServerError)
	}
	reply = appendContentLength(appendDate(reply), 0)
	// A streamed body may be huge, or held back for a 100 Continue that will not come.
	head, _ := scanHead(frame)
	stayOpen = head.http11 && !head.closes() && !head.streams(len(frame))
	if !stayOpen {
		reply = appendField(reply, "Connection", "close")
	}
	return append(reply, crlf...), stayOpen
}
