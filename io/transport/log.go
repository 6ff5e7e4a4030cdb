package transport

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/logqueue"
	"github.com/hsha-go/hsha/internal/plaintext"
	"github.com/hsha-go/hsha/session"
)

// A logger builds lines where they arise and writes them elsewhere, and counts failures. Any goroutine may use it.
// What a peer can trigger is sampled, each kind by itself so that one cannot hide another.
type logger struct {
	all                                             zerolog.Logger
	stacks, failures, closes, accepts, crowd, drops zerolog.Logger
	queue                                           logqueue.Queue
	busy, panics, timeouts                          atomic.Uint64
}

func newLogger(base zerolog.Logger) *logger {
	sampled := func(burst uint32, period time.Duration) zerolog.Logger {
		return base.Sample(&zerolog.BurstSampler{Burst: burst, Period: period})
	}
	l := &logger{
		all: base, stacks: sampled(10, 10*time.Second), failures: sampled(10, 10*time.Second),
		closes: sampled(10, 10*time.Second), accepts: sampled(1, 10*time.Second), crowd: sampled(1, time.Minute),
		drops: sampled(1, 10*time.Second),
	}
	l.queue.OnDropped = func(count int) { base.Warn().Int("lines", count).Msg("log output fell behind; lines dropped") }
	return l
}

func (l *logger) write(event *zerolog.Event, c *handler.Conn, message string) {
	if !event.Enabled() {
		return
	}
	if c != nil {
		event.Uint64("conn", c.ID()).Stringer("remote", c.RemoteAddr())
	}
	l.queue.Add(func() { event.Msg(message) })
}

func (l *logger) flush() { l.queue.Flush(100 * time.Millisecond) }

// warnIf gives a warning if it is worth one and the sample allows, and else a debug line.
func (l *logger) warnIf(worthIt bool, sampled *zerolog.Logger) *zerolog.Event {
	if worthIt {
		if event := sampled.Warn(); event.Enabled() {
			return event
		}
	}
	return l.all.Debug()
}

func (l *logger) opened(c *handler.Conn) { l.write(l.all.Debug(), c, "connection opened") }

// closed warns of the closes that are the server's decision and cost the peer something.
func (l *logger) closed(c *handler.Conn, ending session.Ending) {
	ours := errors.Is(ending.Cause, fault.ErrHandshake) || errors.Is(ending.Cause, fault.ErrTooManyFromIP) ||
		gaveUpOn(ending) || errors.Is(ending.Cause, fault.ErrMemoryLimit)
	l.write(withError(l.warnIf(ours, &l.closes), ending.Cause), c, "connection closed")
}

func (l *logger) acceptFailed(address net.Addr, err error) {
	l.write(l.accepts.Warn().Stringer("listen", address).Err(err), nil, "cannot accept; new connections wait")
}

func (l *logger) full(limit int) {
	l.write(l.crowd.Warn().Int("max_conns", limit), nil, "connection limit reached; new connections wait")
}

func (l *logger) dropped(address net.Addr, total uint64, reason string) {
	l.write(l.drops.Warn().Stringer("listen", address).Uint64("total", total).Str("reason", reason), nil,
		"datagrams dropped")
}

// withError escapes the text, which may quote a peer.
func withError(event *zerolog.Event, err error) *zerolog.Event {
	if event.Enabled() && err != nil {
		event.Str(zerolog.ErrorFieldName, plaintext.String(err.Error()))
	}
	return event
}

// tracePayloads wraps the handler, so that it costs nothing where it is not asked for.
func (l *logger) tracePayloads(p *handler.Protocol) {
	const shownBytes = 256
	show := func(c *handler.Conn, what string, frame []byte) {
		shown := plaintext.Append(nil, frame[:min(len(frame), shownBytes)])
		l.write(l.all.Trace().Int("size", len(frame)).Bytes("payload", shown), c, what)
	}
	handle := p.Handler
	p.Handler = func(ctx context.Context, c *handler.Conn, request, reply []byte) ([]byte, error) {
		show(c, "request", request)
		reply, err := handle(ctx, c, request, reply)
		if reply != nil {
			show(c, "reply", reply)
		}
		return reply, err
	}
}

// requestFailed counts and logs a failure on the goroutine that met it.
func (l *logger) requestFailed(c *handler.Conn, err error, closes bool) {
	if panicErr, ok := errors.AsType[*fault.PanicError](err); ok {
		l.panicked(c, panicErr)
		return
	}
	timedOut := errors.Is(err, context.DeadlineExceeded)
	if timedOut {
		l.timeouts.Add(1)
	} else if errors.Is(err, fault.ErrBusy) {
		l.busy.Add(1)
	}
	l.write(withError(l.warnIf(closes && !followsClose(c, err) || timedOut, &l.failures), err), c, "request failed")
}

// followsClose reports a failure that is no news. On an open connection, the same errors are the handler's own.
func followsClose(c *handler.Conn, err error) bool {
	return (errors.Is(err, context.Canceled) || errors.Is(err, net.ErrClosed)) &&
		(c.Backlog().Flow() == handoff.Ended || c.Context().Err() != nil)
}

func (l *logger) panicked(c *handler.Conn, err *fault.PanicError) {
	if fault.FirstReport(err) {
		l.panics.Add(1)
		l.write(withError(l.stacks.Error(), err).Bytes("stack", err.Stack), c, "recovered from a panic")
	}
}

// gaveUpOn reports whether the server dropped something because of the peer's pace.
func gaveUpOn(ending session.Ending) bool {
	return ending.Dropped && (errors.Is(ending.Cause, fault.ErrMemoryLimit) ||
		errors.Is(ending.Cause, fault.ErrSlowReceiver) || errors.Is(ending.Cause, fault.ErrWriteTimeout) ||
		errors.Is(ending.Cause, syscall.ETIMEDOUT))
}
