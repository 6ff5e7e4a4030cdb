package crowd

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/hsha-go/hsha"
)

// UploadTime is how long a handler takes over an upload.
const UploadTime = 200 * time.Millisecond

// backEndTime is how long a deferred reply takes.
const backEndTime = 50 * time.Millisecond

var filler = bytes.Repeat([]byte("x"), 1<<20)

func appendFiller(dst []byte, size int) []byte {
	if size > len(filler) {
		return append(dst, bytes.Repeat(filler[:1], size)...)
	}
	return append(dst, filler[:size]...)
}

// Handler answers the lines "get N" and "later N" with N bytes, and "put DATA" with nothing, after [UploadTime].
func Handler(inline bool) hsha.Handler {
	return func(ctx context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
		verb, argument, _ := bytes.Cut(request, []byte(" "))
		answerAfter := func(wait time.Duration, size int) ([]byte, error) {
			deferred := hsha.Defer(ctx)
			time.AfterFunc(wait, func() { deferred.Done(filler[:size], nil) })
			return nil, nil
		}
		if string(verb) == "put" {
			if inline {
				return answerAfter(UploadTime, 0)
			}
			time.Sleep(UploadTime)
			return reply, nil
		}
		number, _, _ := bytes.Cut(argument, []byte(" "))
		size, err := strconv.Atoi(string(number))
		if string(verb) == "later" {
			return answerAfter(backEndTime, size)
		}
		return appendFiller(reply, size), err
	}
}

// HTTPHandler answers GET /N with N bytes, and a POST with nothing, after [UploadTime].
func HTTPHandler(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost {
		if _, err := io.Copy(io.Discard, r.Body); err == nil {
			time.Sleep(UploadTime)
		}
		return
	}
	size, err := strconv.Atoi(r.URL.Path[1:])
	w.Header().Set("Content-Length", strconv.Itoa(size))
	for ; size > 0 && err == nil; size -= 32 << 10 {
		_, err = w.Write(filler[:min(size, 32<<10)])
	}
}
