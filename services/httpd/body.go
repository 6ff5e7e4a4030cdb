package httpd

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
)

// maxDiscard is the most of a body that is read and thrown away to keep its connection, as in net/http.
const maxDiscard = 256 << 10

// A body is a request's Body. Any goroutine may read it, and some do so after the handler has returned:
// http.Transport, when a reverse proxy's backend answers early.
type body struct {
	ctx    *requestContext
	closed atomic.Bool
	unread atomic.Int64          // negative while the length is unknown
	broken atomic.Pointer[error] // why the body could not be read to its end

	reading sync.Mutex
	source  source        // its stream is nil if the body came whole in its request's frame
	chunks  io.Reader     // for a chunked body: net/http's, which also fills in the request's Trailer
	ahead   *bufio.Reader // what chunks reads from

	interim      sync.Mutex // keeps 1xx responses whole, and ahead of the final one
	owesContinue bool
}

func (b *body) attach(request *http.Request) {
	b.unread.Store(request.ContentLength)
	request.Body = b
}

func (b *body) streams() bool { return b.source.stream != nil }

func (b *body) Read(p []byte) (int, error) {
	b.reading.Lock()
	defer b.reading.Unlock()
	if b.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	if b.streams() {
		b.sendContinue()
	}
	return b.read(p)
}

// Close does not wait for a Read, which may be waiting for the client.
func (b *body) Close() error {
	b.closed.Store(true)
	return nil
}

func (b *body) read(p []byte) (int, error) {
	if err := b.failure(); err != nil {
		return 0, err
	}
	n, err := b.decode(p)
	if errors.Is(err, io.EOF) {
		b.unread.Store(0)
	} else if err != nil {
		err = cmp.Or(b.source.err, err)
		b.broken.Store(new(err))
		b.ctx.end()
	}
	return n, err
}

func (b *body) decode(p []byte) (int, error) {
	if b.chunks != nil {
		return b.chunks.Read(p)
	}
	unread := b.unread.Load()
	if unread == 0 {
		return 0, io.EOF
	}
	if len(p) == 0 {
		return 0, nil
	}
	n, err := b.source.Read(p[:min(int64(len(p)), unread)])
	if b.unread.Add(int64(-n)) == 0 {
		return n, io.EOF // With the last bytes, as in net/http.
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (b *body) failure() error {
	if err := b.broken.Load(); err != nil {
		return *err
	}
	return nil
}

func (b *body) sendContinue() {
	b.interim.Lock()
	defer b.interim.Unlock()
	if b.owesContinue {
		b.owesContinue = false
		_, _ = b.source.stream.Write([]byte("HTTP/1.1 100 Continue\r\n\r\n")) // The read that follows fails too.
	}
}

// withdrawContinue makes sure that no 100 Continue follows, and reports whether the client is still waiting for one.
func (b *body) withdrawContinue() (waiting bool) {
	b.interim.Lock()
	defer b.interim.Unlock()
	waiting, b.owesContinue = b.owesContinue, false
	return waiting
}

// settle disposes of what the handler left of a streamed body, and reports whether the connection is worth keeping.
// If check is set it reads the remaining chunks, so that the response can announce a close.
func (b *body) settle(check bool) (reusable bool) {
	if b.withdrawContinue() {
		return false
	}
	if check && b.unread.Load() < 0 {
		b.reading.Lock()
		defer b.reading.Unlock()
		_, _ = io.CopyN(io.Discard, readerFunc(b.read), maxDiscard+1) // read keeps the outcome.
	}
	unread := b.unread.Load()
	return b.failure() == nil && (unread >= 0 || !check) && unread < maxDiscard
}

// detach ends the handler's use of the body. A whole body lies in the worker's buffer, so its readers must be out.
// A streamed one keeps its source, in which a reader may be waiting until the reply is done.
func (b *body) detach() {
	b.closed.Store(true)
	if !b.streams() {
		b.reading.Lock()
		defer b.reading.Unlock()
		b.source.frame = nil
	}
}

// surrender closes the body, and returns the bytes of it that have been taken from the connection and not read.
func (b *body) surrender() []byte {
	b.closed.Store(true)
	if !b.streams() {
		b.reading.Lock()
	} else if !b.reading.TryLock() {
		return nil // A reader is waiting for the client.
	}
	defer b.reading.Unlock()
	unread := b.source.frame
	if b.ahead != nil {
		unread, _ = b.ahead.Peek(b.ahead.Buffered())
	}
	return bytes.Clone(unread)
}

type readerFunc func(p []byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
