package httpd

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/hsha-go/hsha"
)

// errRequestTimeout is the job's failure, which the server logs and counts.
var errRequestTimeout = fmt.Errorf("httpd: the handler outlasted RequestTimeout: %w", context.DeadlineExceeded)

// checkTime fails the response if it has outlasted the server's RequestTimeout or the handler's own deadline.
func (w *response) checkTime() {
	switch err := w.ctx.job.Err(); {
	case w.err != nil:
	case err != nil && errors.Is(err, context.DeadlineExceeded):
		w.err = http.ErrHandlerTimeout
	case w.stream.Load().overdue():
		w.err = os.ErrDeadlineExceeded
	}
}

// finish completes the response once the handler has returned, and gives the job's result.
func (w *response) finish() ([]byte, error) {
	if w.late.cancel(); w.stage == hijacked {
		return nil, nil
	}
	silent := w.stage == unstarted
	w.begin()
	if w.checkTime(); w.err != nil {
		if !errors.Is(w.err, http.ErrHandlerTimeout) {
			return w.abort()
		}
		w.timeOut()
		return nil, errRequestTimeout
	}
	unsent := w.stage == headOpen
	if w.body != nil && w.body.streams() && !w.body.settle(unsent) {
		w.closing = true
		if err := w.body.failure(); err != nil && silent {
			// An empty 200 would tell the client that its upload had arrived.
			refusal := refusalFor(err)
			w.status = refusal.status
			return w.conclude(refusal.appendResponse(w.out[:0]), hsha.ErrClose)
		}
	}
	if unsent {
		w.measure()
		w.closeHead(nil)
	}
	if w.hasBody() && w.length >= 0 && w.written != w.length {
		w.closing, w.aborted = true, true // Nothing else tells the client that the rest is not coming.
	}
	w.frameBody(0)
	if w.framing == byChunks {
		w.out = append(w.appendTrailers(append(w.out, "0\r\n"...)), crlf...)
	}
	if w.closing {
		return w.conclude(w.out, hsha.ErrClose)
	}
	return w.conclude(w.out, nil)
}

// abort closes the connection in place of whatever is unsent, and gives the job's result.
func (w *response) abort() ([]byte, error) {
	if w.cut(); w.framing == byClose {
		w.ctx.conn.Abort() // An orderly close would pass for the body's end.
	}
	return w.conclude(nil, hsha.ErrClose)
}

// fail is abort for a job that is about to fail, which closes the connection with that cause.
func (w *response) fail() {
	// A stream that the failure finds open is reset, which is for where HTTP's framing cannot tell the client.
	if w.cut(); w.framing != byClose && w.stage != hijacked {
		_, _ = w.conclude(nil, nil)
	}
}

func (w *response) cut() {
	if w.aborted = true; w.stage < headClosed {
		w.status, w.written = 0, 0
	}
}

// timeOut readies the response for errRequestTimeout, which the client sees as 503 unless it has had another status.
func (w *response) timeOut() {
	if w.stage >= headClosed {
		w.fail()
		return
	}
	w.status, w.written = http.StatusServiceUnavailable, 0
	if !w.followed && w.ctx.service.standIn.stopping.Load() {
		w.needStream().open(w.ctx.job) // answerFailure cannot tell that this response is the last.
	}
	if w.body != nil {
		w.body.withdrawContinue()
	}
	// This ends a stream. Without one, the server asks answerFailure, and the connection can go on.
	_, _ = w.conclude(endFailure(appendStatusLine(nil, true, w.status), false), nil)
}

// conclude hands the last bytes to the stream, if there is one, and returns what the job must.
func (w *response) conclude(last []byte, err error) ([]byte, error) {
	if reply := w.stream.Load().opened(); reply != nil {
		reply.Done(last, err)
		return nil, err
	}
	return last, err
}

// detach gives up the worker's buffers.
func (w *response) detach() {
	w.out, w.ready, w.err = nil, 0, errFinished
	w.stream.Load().endAt(time.Time{}, nil)
	if w.body != nil {
		w.body.detach()
	}
}
