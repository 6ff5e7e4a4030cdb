package httpd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxMeasuredBody is the largest body that gets a length which its handler has not declared, as in net/http.
	maxMeasuredBody = 2 << 10
	// maxHeldBody is the body size from which a response is streamed. A smaller one returns from the handler whole.
	maxHeldBody = 32 << 10
	// streamBuffer is how much a streamed response gathers from small writes, and copyBuffer how much ReadFrom moves at
	// a time. With its stack, they keep a stalled download near the 32 KiB that the server charges for it.
	streamBuffer = 4 << 10
	copyBuffer   = 16 << 10
)

var errFinished = errors.New("httpd: response used after its handler returned")

// A response is a handler's http.ResponseWriter.
type response struct {
	ctx    *requestContext
	body   *body                  // the request's, or nil
	stream atomic.Pointer[stream] // nil until it is needed
	header http.Header
	late   *lateFlush // nil until streamBuffer is held

	// out[:ready] is fit for the wire, and the rest is body that still needs its framing.
	out   []byte
	ready int

	status  int
	length  int64 // the declared Content-Length, or -1
	written int64
	err     error // why nothing more can be sent
	stated  stated

	stage            stage
	framing          framing
	http11, isHead   bool
	followed         bool // another request has arrived behind this one
	closing, aborted bool
}

// A framing is how the client learns where the body ends.
type framing uint8

const (
	byHead framing = iota // It gives a length, or allows no body.
	byChunks
	byClose
)

type stage uint8

const (
	unstarted stage = iota
	// headOpen means that out has the status line and the handler's fields, but not yet those that frame the body.
	headOpen
	headClosed
	hijacked
)

func (w *response) prepare(ctx *requestContext, request *http.Request, body *body, out []byte, followed bool) {
	w.ctx, w.body, w.out, w.length, w.followed = ctx, body, out, -1, followed
	w.http11, w.isHead, w.closing = request.ProtoAtLeast(1, 1), request.Method == http.MethodHead, request.Close
	if body == nil {
		return
	}
	if body.ctx = ctx; len(body.source.frame) == 0 {
		body.source.frame, body.source.stream = nil, w.needStream().open(ctx.job)
	}
}

func (w *response) needStream() *stream {
	if w.stream.Load() == nil {
		w.stream.CompareAndSwap(nil, new(stream))
	}
	return w.stream.Load()
}

func (w *response) Header() http.Header {
	if w.header == nil {
		w.header = http.Header{}
	}
	return w.header
}

func (w *response) WriteHeader(status int) {
	w.late.lock()
	defer w.late.unlock()
	if w.stage != unstarted {
		w.ctx.conn.Report(fmt.Errorf("httpd: superfluous WriteHeader call from %s", caller()))
	}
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

// caller names the code that has called the response, behind helpers such as http.Error.
func caller() string {
	var stack [16]uintptr
	for frames := runtime.CallersFrames(stack[:runtime.Callers(3, stack[:])]); ; {
		frame, more := frames.Next()
		helps := strings.HasPrefix(frame.Function, "net/http.") || strings.Contains(frame.Function, "httpd.(*response)")
		if !helps || !more {
			return fmt.Sprintf("%s (%s:%d)", frame.Function, frame.File, frame.Line)
		}
	}
}

// begin gives the status 200 to a response that has none.
func (w *response) begin() {
	if w.stage == unstarted && w.err == nil {
		w.openHead(http.StatusOK)
	}
}

func (w *response) Write(p []byte) (int, error) {
	w.late.lock()
	defer w.late.unlock()
	if err := w.admit(len(p)); err != nil {
		return 0, err
	}
	if len(p) < w.room() {
		w.out = append(w.out, p...)
		w.limitHolding()
		return len(p), nil
	}
	if w.flush(p); w.err != nil {
		return 0, w.err
	}
	return len(p), nil
}

// WriteString saves io.WriteString a copy of all of s.
func (w *response) WriteString(s string) (int, error) {
	w.late.lock()
	defer w.late.unlock()
	if err := w.admit(len(s)); err != nil {
		return 0, err
	}
	if len(s) < w.room() {
		w.out = append(w.out, s...)
		w.limitHolding()
		return len(s), nil
	}
	buffer := copyBuffers.Get().(*[copyBuffer]byte)
	defer copyBuffers.Put(buffer)
	for sent := 0; sent < len(s); sent += copyBuffer {
		if w.flush(buffer[:copy(buffer[:], s[sent:])]); w.err != nil {
			return sent, w.err
		}
	}
	return len(s), nil
}

var copyBuffers = sync.Pool{New: func() any { return new([copyBuffer]byte) }}

// ReadFrom saves io.Copy a buffer for each response.
func (w *response) ReadFrom(r io.Reader) (int64, error) {
	buffer := copyBuffers.Get().(*[copyBuffer]byte)
	defer copyBuffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{w}, r, buffer[:])
}

func (w *response) held() int { return len(w.out) - w.ready }

// limitHolding must be its caller's last use of the response.
func (w *response) limitHolding() {
	if w.late == nil && w.held() >= streamBuffer {
		flushLater(w)
	}
}

// room is how much more of the body may be held before it is sent.
func (w *response) room() int {
	if w.stage == headClosed || w.length >= maxHeldBody {
		return streamBuffer - w.held()
	}
	return maxHeldBody - w.held()
}

// admit accounts for n more bytes of body, or says why they cannot be sent.
func (w *response) admit(n int) error {
	switch w.begin(); {
	case w.stage == hijacked && n > 0:
		w.ctx.conn.Report(fmt.Errorf("httpd: Write on a hijacked connection from %s", caller()))
		return w.err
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
	w.late.cancel()
	if w.begin(); w.err == nil {
		w.flush(nil)
	}
	return w.err
}

// EnableFullDuplex has nothing to do: a handler may always read the request while it writes the response.
func (*response) EnableFullDuplex() error { return nil }

// SetReadDeadline bounds the wait for the request's body, in place of the server's ReadTimeout. Once the body
// has been read, the deadline ends the request's context instead, as it does in net/http.
func (w *response) SetReadDeadline(deadline time.Time) error {
	if w.body == nil || w.body.unread.Load() == 0 {
		w.needStream().endAt(deadline, w.ctx)
		return nil
	}
	if deadline.IsZero() {
		deadline = time.Now().AddDate(100, 0, 0) // For a Reply, zero would bring ReadTimeout back.
	}
	if w.body.streams() {
		w.body.source.stream.SetReadDeadline(deadline)
	}
	return nil
}

// SetWriteDeadline aborts the response if any of it is written, or still waits for the client, after the deadline.
func (w *response) SetWriteDeadline(deadline time.Time) error {
	w.needStream().setWriteDeadline(deadline)
	return nil
}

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
	if w.checkTime(); w.err != nil {
		w.ctx.end()
		return
	}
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
	if w.out = w.out[:0]; cap(w.out) > 2*streamBuffer {
		w.out = nil // The wait for the client may be long.
	}
	w.send(more)
	if w.framing == byChunks && len(more) > 0 {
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
	if w.framing != byChunks || size == 0 {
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
	if _, w.err = w.needStream().open(w.ctx.job).Write(p); w.err != nil {
		w.ctx.end()
	}
}

func (w *response) hasBody() bool { return !w.isHead && allowsBody(w.status) }

func allowsBody(status int) bool {
	return status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified
}
