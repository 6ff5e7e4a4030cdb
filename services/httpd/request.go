package httpd

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
)

// A source feeds net/http's parser with a request's frame, and then with its streamed body.
type source struct {
	reader *bufio.Reader // reads from the source itself
	frame  []byte
	stream *hsha.Reply
	err    error // the stream's, which net/http hides if it comes among the trailers
}

var sources = sync.Pool{New: func() any { return &source{reader: bufio.NewReaderSize(nil, maxChunkMetadata)} }}

func openSource(frame []byte) *source {
	s := sources.Get().(*source)
	s.frame = frame
	s.reader.Reset(s)
	return s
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
	if errors.Is(err, codec.ErrTruncated) {
		err = io.ErrUnexpectedEOF
	}
	if !errors.Is(err, io.EOF) {
		s.err = err
	}
	return n, err
}

func (s *source) exhausted() bool { return len(s.frame) == 0 && s.reader.Buffered() == 0 }

func (s *source) recycle() {
	s.frame = nil
	sources.Put(s)
}

// parseRequest reads a frame that the framer has passed. The body is nil if the request has none.
func parseRequest(job context.Context, frame []byte) (*http.Request, *body, error) {
	source := openSource(frame)
	request, err := http.ReadRequest(source.reader)
	var expectsContinue bool
	if err != nil {
		err = errHead
	} else {
		expectsContinue, err = checkRequest(request)
	}
	if err != nil || request.ContentLength == 0 {
		source.recycle()
		return request, nil, err
	}
	b := &body{content: request.Body, source: source}
	b.unread.Store(request.ContentLength)
	if source.exhausted() {
		b.stream = hsha.Defer(job)
		b.owesContinue = expectsContinue
		source.frame, source.stream = nil, b.stream
	}
	request.Body = b
	return request, b, nil
}

// checkRequest does what net/http's server does after its parser.
func checkRequest(request *http.Request) (expectsContinue bool, err error) {
	if !httpguts.ValidHostHeader(request.Host) {
		return false, errHost
	}
	for _, expectation := range request.Header["Expect"] {
		if strings.EqualFold(expectation, "100-continue") {
			expectsContinue = request.ProtoAtLeast(1, 1)
		} else if expectation != "" {
			return false, errExpectation
		}
	}
	return expectsContinue, nil
}
