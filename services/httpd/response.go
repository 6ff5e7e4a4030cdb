package httpd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"github.com/hsha-go/hsha"
)

// maxHeldBody is the body size from which a response is streamed. A smaller one returns from the handler whole.
const maxHeldBody = 32 << 10

var errFinished = errors.New("httpd: response used after its handler returned")

// A response is a handler's http.ResponseWriter.
type response struct {
	ctx    *requestContext
	body   *body       // the request's, or nil
	stream *hsha.Reply // nil until something has to be sent or read before the handler returns
	header http.Header

	// out[:ready] is fit for the wire, and the rest is body that still needs its framing.
	out   []byte
	ready int

	stage   stage
	status  int
	length  int64 // the declared Content-Length, or -1
	written int64
	err     error // why nothing more can be sent
	stated  stated

	http11, isHead   bool
	chunked, closing bool
}

type stage uint8

const (
	unstarted stage = iota
	// headOpen means that out has the status line and the handler's fields, but not yet those that frame the body.
	headOpen
	headClosed
)

func (w *response) prepare(ctx *requestContext, request *http.Request, body *body, out []byte) {
	w.ctx, w.out, w.length = ctx, out, -1
	w.http11, w.isHead, w.closing = request.ProtoAtLeast(1, 1), request.Method == http.MethodHead, request.Close
	if body != nil {
		w.body, w.stream = body, body.stream
	}
}

func (w *response) Header() http.Header {
	if w.header == nil {
		w.header = http.Header{}
	}
	return w.header
}

func (w *response) WriteHeader(status int) {
	if w.stage != unstarted || w.err != nil {
		return
	}
	if status < 100 || status > 999 {
		panic(fmt.Sprintf("invalid WriteHeader code %v", status))
	}
	if status < http.StatusOK && status != http.StatusSwitchingProtocols {
		w.sendInterim(status)
		return
	}
	w.openHead(status)
}

func (w *response) Write(p []byte) (int, error) {
	if err := w.admit(len(p)); err != nil {
		return 0, err
	}
	if w.held()+len(p) < maxHeldBody {
		w.out = append(w.out, p...)
		return len(p), nil
	}
	if w.flush(p); w.err != nil {
		return 0, w.err
	}
	return len(p), nil
}

// WriteString saves io.WriteString a copy of all of s.
func (w *response) WriteString(s string) (int, error) {
	if err := w.admit(len(s)); err != nil {
		return 0, err
	}
	for rest := s; rest != ""; {
		piece := min(len(rest), maxHeldBody-w.held())
		w.out, rest = append(w.out, rest[:piece]...), rest[piece:]
		if w.held() < maxHeldBody {
			break
		}
		if w.flush(nil); w.err != nil {
			return 0, w.err
		}
	}
	return len(s), nil
}

var copyBuffers = sync.Pool{New: func() any { return new([maxHeldBody]byte) }}

// ReadFrom saves io.Copy a buffer for each response.
func (w *response) ReadFrom(r io.Reader) (int64, error) {
	buffer := copyBuffers.Get().(*[maxHeldBody]byte)
	defer copyBuffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{w}, r, buffer[:])
}

func (w *response) held() int { return len(w.out) - w.ready }

// admit accounts for n more bytes of body, or says why they cannot be sent.
func (w *response) admit(n int) error {
	w.WriteHeader(http.StatusOK)
	switch {
	case w.err != nil || n == 0:
		return w.err
	case !allowsBody(w.status):
		return http.ErrBodyNotAllowed
	}
	w.written += int64(n)
	if w.length >= 0 && w.written > w.length {
		return http.ErrContentLength
	}
	return nil
}

func (w *response) Flush() { _ = w.FlushError() }

// FlushError is what http.ResponseController calls.
func (w *response) FlushError() error {
	if w.WriteHeader(http.StatusOK); w.err == nil {
		w.flush(nil)
	}
	return w.err
}

// EnableFullDuplex has nothing to do: a handler may always read the request while it writes the response.
func (*response) EnableFullDuplex() error { return nil }

// Hijack fails, because only the reactor may touch a socket.
func (*response) Hijack() (net.Conn, *bufio.ReadWriter, error) { return nil, nil, http.ErrNotSupported }

// Push fails, because it needs HTTP/2.
func (*response) Push(string, *http.PushOptions) error { return http.ErrNotSupported }

// CloseNotify is deprecated in net/http, but frameworks still assert it without checking.
func (w *response) CloseNotify() <-chan bool {
	gone, job := make(chan bool, 1), w.ctx.job
	context.AfterFunc(w.ctx, func() {
		if job.Err() != nil {
			gone <- true
		}
	})
	return gone
}

// flush sends what is held and then more, which is not copied here.
func (w *response) flush(more []byte) {
	if w.stage == headOpen {
		if w.body != nil && w.body.withdrawContinue() {
			w.closing = true
		}
		w.closeHead(more)
	}
	if w.isHead {
		more = nil
	}
	w.frameBody(len(more))
	w.send(w.out)
	w.send(more)
	w.out = w.out[:0]
	if w.chunked && len(more) > 0 {
		w.out = append(w.out, crlf...) // It can wait for the next flush.
	}
	w.ready = len(w.out)
}

// frameBody makes the held body fit for the wire. If more bytes follow, they belong to the same chunk.
func (w *response) frameBody(more int) {
	if w.isHead {
		w.out = w.out[:w.ready]
	}
	size := w.held() + more
	if !w.chunked || size == 0 {
		return
	}
	line := append(strconv.AppendInt(make([]byte, 0, 20), int64(size), 16), crlf...)
	w.out = slices.Insert(w.out, w.ready, line...)
	if more == 0 {
		w.out = append(w.out, crlf...)
	}
}

func (w *response) send(p []byte) {
	if len(p) == 0 || w.err != nil {
		return
	}
	if w.stream == nil {
		w.stream = hsha.Defer(w.ctx.job)
	}
	_, w.err = w.stream.Write(p)
}

// finish completes the response once the handler has returned, and gives the job's result.
func (w *response) finish() ([]byte, error) {
	w.WriteHeader(http.StatusOK)
	if w.err != nil {
		return w.conclude(nil, hsha.ErrClose)
	}
	unsent := w.stage == headOpen
	if w.body != nil && w.body.stream != nil && !w.body.settle(unsent) {
		w.closing = true
		if err := w.body.failure(); err != nil && unsent {
			return w.conclude(refusalFor(err).appendResponse(w.out[:0]), hsha.ErrClose)
		}
	}
	if w.hasBody() && w.length >= 0 && w.written != w.length {
		w.closing = true // Nothing else tells the client that the rest is not coming.
	}
	if unsent {
		w.measure()
		w.closeHead(nil)
	}
	w.frameBody(0)
	if w.chunked {
		w.out = append(w.appendTrailers(append(w.out, "0\r\n"...)), crlf...)
	}
	if w.closing {
		return w.conclude(w.out, hsha.ErrClose)
	}
	return w.conclude(w.out, nil)
}

// conclude hands the last bytes to the stream, if there is one, and returns what the job must.
func (w *response) conclude(last []byte, err error) ([]byte, error) {
	if w.stream != nil {
		w.stream.Done(last, err)
		return nil, err
	}
	return last, err
}

// detach gives up the worker's buffers.
func (w *response) detach() {
	w.out, w.ready, w.err = nil, 0, errFinished
	if w.body != nil {
		w.body.detach()
	}
}

func (w *response) hasBody() bool { return !w.isHead && allowsBody(w.status) }

func allowsBody(status int) bool {
	return status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified
}
