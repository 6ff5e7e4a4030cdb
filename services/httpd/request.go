package httpd

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"

	"golang.org/x/net/http/httpguts"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
)

// A source gives the bytes of a request's frame, and then those of its streamed body.
type source struct {
	frame  []byte
	stream *hsha.Reply
	err    error // the stream's, which net/http hides if it comes among the trailers
}

func (s *source) Read(p []byte) (int, error) {
	if len(s.frame) > 0 {
		n := copy(p, s.frame)
		s.frame = s.frame[n:]
		return n, nil
	}
	if s.stream == nil {
		return 0, io.EOF
	}
	n, err := s.stream.Read(p)
	switch {
	case errors.Is(err, io.EOF):
		return n, err
	case errors.Is(err, codec.ErrTruncated):
		err = io.ErrUnexpectedEOF
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = os.ErrDeadlineExceeded // Bare, since handlers also assert that it is a net.Error.
	}
	s.err = err
	return n, err
}

// parse reads a frame that the framer has passed. The body is nil if the request has none.
func (s *requestStorage) parse(ctx context.Context, frame []byte) (*http.Request, *body, error) {
	// Written so, the copy stays on the stack. It is cheapest now, when it holds no pointer for the collector to note.
	s.request = *new(http.Request).WithContext(ctx)
	size := s.parseUsual(frame)
	switch {
	case size == 0:
		return parseAny(ctx, frame)
	case s.request.ContentLength == 0:
		return &s.request, nil, nil
	}
	b := &body{source: source{frame: frame[size:]}}
	b.attach(&s.request)
	return &s.request, b, nil
}

var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, maxChunkMetadata) }}

// parseAny leaves a request to net/http's parser.
func parseAny(ctx context.Context, frame []byte) (*http.Request, *body, error) {
	var head head
	_ = head.scan(frame) // The framer has passed it.
	b := &body{source: source{frame: frame[:head.size]}}
	reader := readers.Get().(*bufio.Reader)
	reader.Reset(&b.source)
	request, err := http.ReadRequest(reader)
	b.source.frame = frame[head.size:]
	if err == nil && head.chunked {
		b.chunks, b.ahead = request.Body, reader
	} else {
		reader.Reset(nil)
		readers.Put(reader)
	}
	if err != nil {
		return nil, nil, errHead
	}
	*request = *request.WithContext(ctx) // The body fills in the Trailer of this very one.
	expectation := request.Header.Get("Expect")
	if expectation != "" && !httpguts.HeaderValuesContainsToken([]string{expectation}, "100-continue") {
		return nil, nil, errExpectation
	}
	if request.ContentLength == 0 {
		return request, nil, nil
	}
	b.owesContinue = expectation != "" && head.http11
	b.attach(request)
	return request, b, nil
}
