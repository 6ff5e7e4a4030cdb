package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

var (
	// ErrUnasked is documented by package hsha.
	ErrUnasked = errors.New("the back end sent an answer that nobody had asked for")
	errHungUp  = fmt.Errorf("the back end closed the connection: %w", io.EOF)
)

// A wire is one connection of a link, with the calls that it carries. The link's lock guards it.
type wire struct {
	link  *Link
	conn  *handler.Conn // nil until it is open
	line  line
	flush func()
	// flushing says that flush is on its way to the reactor.
	flushing bool
	ready    bool  // it has been greeted
	cause    error // why it has ended
	unasked  unasked
}

func (l *Link) dialSoon() {
	if !l.dialing {
		l.dialing = true
		go l.dial(time.Until(l.retryAt))
	}
}

func (l *Link) dial(after time.Duration) {
	select {
	case <-time.After(after):
	case <-l.ctx.Done():
	}
	w := &wire{link: l}
	w.flush = w.flushNow
	err := errGreetingExited
	defer func() { l.dialed(w, err) }()
	err = w.open()
}

func (l *Link) dialed(w *wire, err error) {
	var failures []failure
	l.mu.Lock()
	if err = cmp.Or(err, w.cause, w.unasked.unread()); err != nil {
		l.backOff = min(max(2*l.backOff, firstBackOff), lastBackOff)
		l.retryAt = time.Now().Add(l.backOff)
		failures = append(w.endLocked(err), l.failAll(&l.waiting, err)...)
	} else {
		l.wire, l.backOff, w.ready = w, 0, true
		l.waiting.moveTo(&w.line, l.recycle)
		w.flushSoon()
	}
	l.dialing, l.lastErr, l.attempts = false, err, l.attempts+1
	l.noteChange()
	l.mu.Unlock()
	l.tellAll(failures)
}

func (w *wire) open() error {
	l := w.link
	ctx, cancel := context.WithTimeout(l.ctx, l.config.Protocol.ReadTimeout)
	defer cancel()
	p := l.config.Protocol
	p.Inline, p.Duplex, p.Parallel, p.Hooks = true, true, 1, handoff.CloseHook
	p.RequestTimeout, p.MaxQueueWait = mono.Never, mono.Never
	p.Handler, p.OnError, p.OnClose = w.onAnswer, w.onError, w.onClose
	p.Calls = w
	conn, err := l.home.Dial(ctx, &p, l.config.Address)
	if err != nil {
		return err
	}
	l.mu.Lock()
	if w.conn, err = conn, cmp.Or(w.cause, l.ctx.Err()); err == nil {
		l.wires[w] = true
	}
	if l.mu.Unlock(); err != nil || l.config.Greeting == nil {
		return err
	}
	if err := w.greet(ctx); err != nil {
		return fmt.Errorf("greeting: %w", err)
	}
	return nil
}

// flushSoon has all the requests that are made until the reactor's next turn sent in one write.
func (w *wire) flushSoon() {
	if !w.flushing {
		w.flushing = true
		if !w.conn.Do(w.flush) {
			go w.end(fault.ErrServerClosed)
		}
	}
}

func (w *wire) flushNow() {
	w.link.mu.Lock()
	defer w.link.mu.Unlock()
	// Once the connection is closing, the requests are better left unsent: their callers then know that they were.
	if w.flushing = false; w.line.unsent > 0 && w.conn.Backlog().Flow() != handoff.Ended {
		if bytes := w.line.take(w.link.recycle); len(bytes.B) == 0 {
			bytes.Release()
		} else {
			w.link.counters.BytesWritten += uint64(len(bytes.B))
			_ = w.conn.SendBuffer(bytes, memory.Unlimited) // onClose follows a failure
		}
	}
}

// Drain is for [transport.Calls].
func (w *wire) Drain() (done bool) {
	l := w.link
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closing = cmp.Or(l.closing, fault.ErrServerClosed)
	return l.count((*call).listens, 1) == 0
}

// Awaited is for [transport.Calls].
func (w *wire) Awaited() int {
	w.link.mu.Lock()
	defer w.link.mu.Unlock()
	return w.line.count((*call).listens, memory.Unlimited)
}

// claim finds the call that an answer is for, and returns who is to get it. So many more have arrived with it.
func (w *wire) claim(tag codec.Tag, answer []byte, more int) (to receiver, wanted bool) {
	l := w.link
	l.mu.Lock()
	defer l.mu.Unlock()
	calls := &w.line.calls
	l.counters.BytesRead += uint64(len(answer))
	var c *call
	switch sent := calls.Len() - w.line.unsent; {
	case sent == 0:
	case l.config.Tagged:
		c = l.tags.find(tag)
	case more < sent || !w.ready: // else one of them is too many, and there is no telling which
		c = calls.At(0)
	}
	if c == nil || !c.sent {
		return to, w.keepForGreeting(answer)
	}
	to, c.receiver, c.answered = c.receiver, receiver{}, true
	for l.tags.release(c); calls.Len() > 0 && calls.At(0).answered; {
		l.recycle(calls.Pop())
	}
	if l.config.Tagged && calls.Len() > 2*len(l.tags.calls) { // behind one that is slow
		calls.Keep(func(c *call) bool { return !c.answered })
	}
	l.noteChange()
	return to, true
}

func (w *wire) onAnswer(ctx context.Context, _ *handler.Conn, answer, _ []byte) ([]byte, error) {
	to, wanted := w.claim(handler.Tag(ctx), answer, handler.Following(ctx))
	if !wanted {
		w.end(ErrUnasked)
	}
	if !to.listens() || w.link.tell(to, answer, nil) {
		handler.Woke(ctx)
	}
	return nil, nil
}

// onError lets an answer that is too large cost only its own call, where that is known.
func (w *wire) onError(_ *handler.Conn, err error, _, _ []byte) ([]byte, bool) {
	if errors.Is(err, codec.ErrFrameTooLarge) && !w.link.config.Tagged && w.isReady() {
		if to, wanted := w.claim(0, nil, 0); wanted {
			w.link.tell(to, nil, fmt.Errorf("call %s: answer: %w", w.link.config.Address, err))
			return nil, true
		}
	}
	if _, ours := errors.AsType[*fault.PanicError](err); !ours {
		err = fmt.Errorf("bad answer: %w", err)
	}
	w.end(err)
	return nil, true
}

func (w *wire) onClose(_ *handler.Conn, cause error) { w.end(cmp.Or(cause, errHungUp)) }

func (w *wire) end(cause error) {
	w.link.mu.Lock()
	failures := w.endLocked(cause)
	w.link.mu.Unlock()
	w.link.tellAll(failures)
}

func (w *wire) endLocked(cause error) (failures []failure) {
	l := w.link
	if onClose := l.config.OnClose; onClose != nil && w.ready && w.cause == nil {
		failures = append(failures, failure{receiver{done: func(_ []byte, err error) { onClose(err) }}, cause})
	}
	w.cause = cmp.Or(w.cause, cause)
	switch conn, cause := w.conn, w.cause; {
	case conn == nil:
	case errors.Is(cause, ErrClosed): // after the job that gave the last answer, or the back end would see a reset
		conn.Do(func() { conn.Abort(cause) })
	default:
		conn.Abort(cause)
	}
	if delete(l.wires, w); l.wire == w {
		l.wire = nil
	}
	return append(failures, l.failAll(&w.line, w.cause)...)
}
