package httpd

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/hsha-go/hsha"
)

// maxDiscard is the most of a body that is read and thrown away to keep its connection, as in net/http.
const maxDiscard = 256 << 10

// A body is a request's Body. Any goroutine may read it, and some do so after the handler has returned:
// http.Transport, when a reverse proxy's backend answers early.
type body struct {
	stream *hsha.Reply // nil if the body came whole in its request's frame
	closed atomic.Bool
	unread atomic.Int64          // negative while the length is unknown
	broken atomic.Pointer[error] // why the body could not be read to its end

	reading sync.Mutex
	content io.Reader // net/http's, which decodes chunks and fills in the request's Trailer
	source  *source

	interim      sync.Mutex // keeps 1xx responses whole, and ahead of the final one
	owesContinue bool
}

func (b *body) Read(p []byte) (int, error) {
	b.reading.Lock()
	defer b.reading.Unlock()
	if b.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	if b.stream != nil {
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
	n, err := b.content.Read(p)
	b.unread.Add(int64(-n))
	if errors.Is(err, io.EOF) {
		b.unread.Store(0)
	} else if err != nil {
		err = cmp.Or(b.source.err, err)
		b.broken.Store(new(err))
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
		_, _ = b.stream.Write([]byte("HTTP/1.1 100 Continue\r\n\r\n")) // The read that follows fails too.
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
// If check is set it reads the remaining chunks, so that a bad one can still be answered.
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
	if b.stream == nil {
		b.reading.Lock()
		defer b.reading.Unlock()
		b.source.recycle()
		b.source, b.content = nil, nil
	}
}

type readerFunc func(p []byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
