package transport

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/internal/logqueue"
	"github.com/hsha-go/hsha/internal/plaintext"
	"github.com/hsha-go/hsha/session"
	"github.com/hsha-go/hsha/workers"
)

// A logger builds lines where they arise and writes them elsewhere. Any goroutine may use it.
// What a peer can trigger is sampled, each kind by itself so that one cannot hide another.
type logger struct {
	all                                zerolog.Logger
	panics, closes, accepts, fullHouse zerolog.Logger
	queue                              logqueue.Queue
}

func newLogger(base zerolog.Logger) *logger {
	sampled := func(burst uint32, period time.Duration) zerolog.Logger {
		return base.Sample(&zerolog.BurstSampler{Burst: burst, Period: period})
	}
	l := &logger{
		all: base, panics: sampled(10, 10*time.Second), closes: sampled(10, 10*time.Second),
		accepts: sampled(1, 10*time.Second), fullHouse: sampled(1, time.Minute),
	}
	l.queue.OnDropped = func(count int) { base.Warn().Int("lines", count).Msg("log output fell behind; lines dropped") }
	return l
}

func (l *logger) write(event *zerolog.Event, c *Conn, message string) {
	if !event.Enabled() {
		return
	}
	if c != nil {
		event.Uint64("conn", c.id).Stringer("remote", c.RemoteAddr())
	}
	l.queue.Add(func() { event.Msg(message) })
}

func (l *logger) flush() { l.queue.Flush(100 * time.Millisecond) }

func (l *logger) opened(c *Conn) { l.write(l.all.Debug(), c, "connection opened") }

func (l *logger) closed(c *Conn, cause error) {
	event := l.all.Debug()
	if !event.Enabled() && worthAWarning(c, cause) {
		event = l.closes.Warn()
	}
	l.write(withError(event, cause), c, "connection closed")
}

// worthAWarning picks the closes that are the server's decision and cost the peer something.
func worthAWarning(c *Conn, cause error) bool {
	return errors.Is(cause, errHandshake) || c.session.CutShort() && (errors.Is(cause, session.ErrMemoryLimit) ||
		errors.Is(cause, session.ErrSlowReceiver) || errors.Is(cause, session.ErrWriteTimeout))
}

func (l *logger) acceptFailed(address net.Addr, err error) {
	l.write(l.accepts.Warn().Stringer("listen", address).Err(err), nil, "cannot accept; new connections wait")
}

func (l *logger) full(limit int) {
	l.write(l.fullHouse.Warn().Int("max_conns", limit), nil, "connection limit reached; new connections wait")
}

// withError escapes the text, which may quote a peer.
func withError(event *zerolog.Event, err error) *zerolog.Event {
	if event.Enabled() && err != nil {
		event.Str(zerolog.ErrorFieldName, plaintext.String(err.Error()))
	}
	return event
}

// traceFrames wraps the handler only if the level asks for it, so that it costs nothing otherwise.
func (l *logger) traceFrames(service *workers.Service) {
	const shownBytes = 256
	if !l.all.Trace().Enabled() {
		return
	}
	show := func(c workers.Conn, what string, frame []byte) {
		shown := plaintext.Append(nil, frame[:min(len(frame), shownBytes)])
		l.write(l.all.Trace().Int("size", len(frame)).Bytes("payload", shown), c.(*Conn), what)
	}
	handler := service.Handler
	service.Handler = func(ctx context.Context, c workers.Conn, request, reply []byte) ([]byte, error) {
		show(c, "request", request)
		reply, err := handler(ctx, c, request, reply)
		if reply != nil {
			show(c, "reply", reply)
		}
		return reply, err
	}
}

// requestFailed counts and logs a failure on the goroutine that met it.
func (e *Engine) requestFailed(conn workers.Conn, err error) {
	c := conn.(*Conn)
	if panicErr, ok := errors.AsType[*session.PanicError](err); ok {
		e.panicked(c, panicErr)
		return
	}
	if errors.Is(err, session.ErrBusy) {
		e.busy.Add(1)
	}
	e.log.write(withError(e.log.all.Debug(), err), c, "request failed")
}

func (e *Engine) panicked(c *Conn, err *session.PanicError) {
	if session.FirstReport(err) {
		e.panics.Add(1)
		e.log.write(withError(e.log.panics.Error(), err).Bytes("stack", err.Stack), c, "recovered from a panic")
	}
}
