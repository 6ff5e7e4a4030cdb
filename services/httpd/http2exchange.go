package httpd

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha"
)

// ServeHTTP gives a stream what an HTTP/1 request gets from the server: limits, timeouts and an outcome.
func (c *http2Conn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	shared := &c.service.http2
	leave, err := c.admit(r)
	if err != nil {
		shared.refused.Store(new(time.Now()))
		c.shed(w)
		return
	}
	vacate, ok := shared.takePlace(r.Context())
	if !ok {
		if leave(); r.Context().Err() != nil {
			c.service.report(Outcome{Conn: c.handle, Aborted: true})
			return
		}
		c.shed(w)
		return
	}
	x := &http2Exchange{inner: w, stream: r.Context(), conn: c, vacate: vacate, leave: leave}
	x.serve(r)
}

func (c *http2Conn) shed(w http.ResponseWriter) {
	c.handle.Report(hsha.ErrBusy)
	c.service.report(Outcome{Conn: c.handle, Status: http.StatusServiceUnavailable})
	w.Header().Set("Retry-After", "1")
	w.WriteHeader(http.StatusServiceUnavailable)
}

// takePlace waits until fewer than Workers handlers are at work. Its result may be called more than once.
func (h *http2Service) takePlace(ctx context.Context) (vacate func(), ok bool) {
	if h.places == nil {
		return func() {}, true
	}
	var overdue <-chan time.Time
	if h.limits.MaxQueueWait != hsha.Off {
		overdue = time.After(h.limits.MaxQueueWait)
	}
	select {
	case h.places <- struct{}{}:
		return sync.OnceFunc(func() { <-h.places }), true
	case <-overdue:
	case <-ctx.Done():
	}
	return nil, false
}

// An http2Exchange is one stream's http.ResponseWriter, around net/http's.
type http2Exchange struct {
	inner         http.ResponseWriter
	stream        context.Context
	conn          *http2Conn
	vacate, leave func()
	timeout       *renewedTimeout // nil if RequestTimeout is off

	status           int
	written          int64
	failed           bool // a write has
	reading, writing stallWatch
	bodyFailure      atomic.Pointer[error]

	// mu keeps other goroutines from inner once the handler has returned, since net/http recycles it.
	mu           sync.Mutex
	finished     bool
	untimedReads bool // ReadTimeout does not apply
}

func (x *http2Exchange) serve(r *http.Request) {
	service := x.conn.service
	ctx := &requestContext{job: r.Context(), conn: x.conn.handle, service: service}
	if limit := service.http2.limits.RequestTimeout; limit != hsha.Off {
		x.timeout = newRenewedTimeout(ctx.job, limit)
		ctx.job = x.timeout
	}
	r.TLS = x.conn.handle.TLS() // Push looks in net/http's own request.
	if r = r.WithContext(ctx); r.ContentLength != 0 {
		r.Body = &http2Body{ReadCloser: r.Body, x: x}
	}
	// A gRPC stream is a conversation, which may fall silent for as long as it likes.
	x.untimedReads = strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc")
	x.reading.init(&service.http2, service.http2.limits.ReadTimeout, x.vacate, x.expireReads)
	x.writing.init(&service.http2, service.http2.limits.WriteTimeout, x.vacate, x.expireWrites)
	start, returned := time.Now(), false
	defer func() {
		aborted := !returned || x.finish()
		if !returned {
			x.report(recover())
		}
		if ctx.end(); r.MultipartForm != nil {
			_ = r.MultipartForm.RemoveAll() // net/http looks only in its own copy of the request.
		}
		x.release()
		service.report(Outcome{
			Conn: x.conn.handle, Request: r, Status: x.status, Bytes: x.written, Duration: time.Since(start),
			Aborted: aborted,
		})
		if aborted {
			panic(http.ErrAbortHandler)
		}
	}()
	service.handle(x, r)
	returned = true
}

// finish reports whether the stream must be reset.
func (x *http2Exchange) finish() (aborted bool) {
	if x.timeout.expired() {
		x.conn.handle.Report(errRequestTimeout)
		return x.fail(http.StatusServiceUnavailable)
	}
	if err := x.bodyFailure.Load(); err != nil && x.status == 0 {
		if refusalFor(*err) == errTimeout {
			return x.fail(http.StatusRequestTimeout)
		}
		return x.fail(http.StatusBadRequest)
	}
	x.status = cmp.Or(x.status, http.StatusOK)
	return x.failed
}

// report tells the server why a handler did not return.
func (x *http2Exchange) report(cause any) {
	if cause != http.ErrAbortHandler { //nolint:errorlint // net/http compares so too.
		x.conn.handle.Report(&hsha.PanicError{Value: cause, Stack: debug.Stack()})
	}
}

// fail answers with status alone, or reports that it is too late for that.
func (x *http2Exchange) fail(status int) (tooLate bool) {
	if x.status != 0 {
		return true
	}
	clear(x.inner.Header())
	x.WriteHeader(status)
	return false
}

// release ends the stream's charge once it is closed: net/http sends the last of a body after its handler has
// returned, for which the client may give no room.
func (x *http2Exchange) release() {
	x.vacate()
	x.timeout.pause()
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.finished = true; x.written == 0 {
		x.leave()
		return
	}
	closed := x.inner.(interface{ CloseNotify() <-chan bool }).CloseNotify()
	x.writing.begin()
	go func() {
		<-closed
		x.writing.end()
		x.leave()
	}()
}

func (x *http2Exchange) expireReads(forMemory bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.finished && (forMemory || !x.untimedReads) {
		_ = http.NewResponseController(x.inner).SetReadDeadline(time.Unix(1, 0))
	}
}

func (x *http2Exchange) expireWrites(bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.finished {
		x.conn.handle.Abort() // The stream alone can no longer be reached.
	} else {
		_ = http.NewResponseController(x.inner).SetWriteDeadline(time.Unix(1, 0))
	}
}

func (x *http2Exchange) Header() http.Header { return x.inner.Header() }

func (x *http2Exchange) WriteHeader(status int) {
	if x.status == 0 {
		if x.inner.WriteHeader(status); status >= http.StatusOK {
			x.status = status
		}
	}
}

// Write goes in pieces, each of which shows that a slow client makes progress.
func (x *http2Exchange) Write(p []byte) (written int, err error) {
	for {
		err = x.send(func() error {
			n, err := x.inner.Write(p[written:min(len(p), written+maxHeldBody)])
			written, x.written = written+n, x.written+int64(n)
			return err
		})
		if err != nil || written == len(p) {
			return written, err
		}
	}
}

func (x *http2Exchange) Flush() { _ = x.FlushError() }

// FlushError is what http.ResponseController calls.
func (x *http2Exchange) FlushError() error {
	x.vacate()
	return x.send(http.NewResponseController(x.inner).Flush)
}

func (x *http2Exchange) send(write func() error) error {
	if x.timeout.expired() {
		return http.ErrHandlerTimeout
	}
	x.status = cmp.Or(x.status, http.StatusOK)
	x.writing.begin()
	x.timeout.pause()
	defer x.timeout.renew()
	defer x.writing.end()
	err := write()
	x.failed = x.failed || err != nil && !errors.Is(err, http.ErrBodyNotAllowed)
	return err
}

// Push promises the client a response that it has not asked for yet.
func (x *http2Exchange) Push(target string, options *http.PushOptions) error {
	x.writing.begin()
	defer x.writing.end()
	return x.inner.(http.Pusher).Push(target, options)
}

// EnableFullDuplex has nothing to do, as for HTTP/1.
func (*http2Exchange) EnableFullDuplex() error { return nil }

// SetReadDeadline bounds the wait for the request's body, in place of the server's ReadTimeout.
func (x *http2Exchange) SetReadDeadline(deadline time.Time) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.untimedReads = true; x.finished {
		return errFinished
	}
	return http.NewResponseController(x.inner).SetReadDeadline(deadline)
}

// SetWriteDeadline resets the stream if it is still open at the deadline.
func (x *http2Exchange) SetWriteDeadline(deadline time.Time) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.finished {
		return errFinished
	}
	return http.NewResponseController(x.inner).SetWriteDeadline(deadline)
}

// CloseNotify is deprecated in net/http, but frameworks still assert it without checking.
func (x *http2Exchange) CloseNotify() <-chan bool {
	gone := make(chan bool, 1) // net/http's own channel has one value, which release needs.
	context.AfterFunc(x.stream, func() { gone <- true })
	return gone
}

// An http2Body is a stream's request body, around net/http's.
type http2Body struct {
	io.ReadCloser
	x      *http2Exchange
	closed atomic.Bool
}

func (b *http2Body) Read(p []byte) (int, error) {
	b.x.reading.begin()
	defer b.x.reading.end()
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		b.x.timeout.renew()
	}
	if err != nil && !errors.Is(err, io.EOF) && !b.closed.Load() {
		b.x.bodyFailure.CompareAndSwap(nil, new(err))
	}
	return n, err
}

func (b *http2Body) Close() error {
	b.closed.Store(true)
	return b.ReadCloser.Close()
}
