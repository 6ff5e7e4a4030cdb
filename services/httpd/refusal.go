package httpd

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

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
	errChunkedHTTP10  = &refusal{http.StatusBadRequest, "Transfer-Encoding needs HTTP/1.1"}
	errChunk          = &refusal{http.StatusBadRequest, "malformed chunked body"}
	errIncomplete     = &refusal{http.StatusBadRequest, "incomplete request"}
	errTimeout        = &refusal{http.StatusRequestTimeout, "the request did not arrive in time"}
	errExpectation    = &refusal{http.StatusExpectationFailed, "only 100-continue can be expected"}
	errHeadTooLarge   = &refusal{http.StatusRequestHeaderFieldsTooLarge, "request head too large"}
	errTooManyFields  = &refusal{http.StatusRequestHeaderFieldsTooLarge, "too many header fields"}
	errTrailerSize    = &refusal{http.StatusRequestHeaderFieldsTooLarge, "trailers too large"}
	errCoding         = &refusal{http.StatusNotImplemented, "the only transfer coding is chunked, once"}
	errStopping       = &refusal{http.StatusServiceUnavailable, "the server is stopping"}
	errVersion        = &refusal{http.StatusHTTPVersionNotSupported, "a request line must say HTTP/1.1 or HTTP/1.0"}
	errNoHTTP2        = &refusal{http.StatusHTTPVersionNotSupported, "HTTP/2 is not offered on this connection"}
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
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errTimeout
	case errors.Is(err, hsha.ErrServerClosed):
		return errStopping
	}
	return errChunk // What is left comes from net/http's reader of chunks and trailers.
}

func (r *refusal) appendResponse(dst []byte) []byte {
	text := fmt.Sprintf("%d %s: %s\n", r.status, http.StatusText(r.status), r.reason)
	dst = appendDate(appendStatusLine(dst, true, r.status), time.Now())
	dst = appendField(dst, "Content-Type", "text/plain; charset=utf-8")
	dst = appendContentLength(dst, int64(len(text)))
	dst = appendField(dst, "Connection", "close")
	return append(append(dst, crlf...), text...)
}

func (s *service) refuse(c *hsha.Conn, err error, reply []byte) []byte {
	refusal := refusalFor(err)
	s.report(Outcome{Conn: c, Status: refusal.status})
	return refusal.appendResponse(reply)
}

// answerFailure is the server's OnError.
func (s *service) answerFailure(c *hsha.Conn, err error, frame, reply []byte) (response []byte, stayOpen bool) {
	if len(frame) == 0 {
		return s.refuse(c, err, reply), false
	}
	const status = http.StatusServiceUnavailable
	_, panicked := errors.AsType[*hsha.PanicError](err)
	switch {
	case panicked:
		return nil, false
	case errors.Is(err, hsha.ErrBusy):
		s.report(Outcome{Conn: c, Status: status}) // A timeout had an exchange to report it.
	case !errors.Is(err, errRequestTimeout):
		return nil, false
	}
	// A streamed body may be huge, or held back for a 100 Continue that will not come.
	var head head
	_ = head.scan(frame) // The framer has passed it.
	stayOpen = head.http11 && !head.closes() && !head.streams(len(frame))
	if reply = appendStatusLine(reply, true, status); errors.Is(err, hsha.ErrBusy) {
		reply = appendField(reply, "Retry-After", "1")
	}
	return endFailure(reply, stayOpen), stayOpen
}

// endFailure completes the response to a request that was shed or has timed out. With no body, it suits HEAD.
func endFailure(head []byte, stayOpen bool) []byte {
	head = appendContentLength(appendDate(head, time.Now()), 0)
	if !stayOpen {
		head = appendField(head, "Connection", "close")
	}
	return append(head, crlf...)
}
