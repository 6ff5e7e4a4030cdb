package transport

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/hsha-go/hsha/io/socket"
	"github.com/hsha-go/hsha/session"
)

const (
	// requestGrace is how long a stop waits for a new connection's first request, or the rest of one that is
	// arriving. Its client cannot tell our close from a lost request.
	requestGrace = 250 * time.Millisecond
	// oneWayPause is the silence after which a one-way peer is taken to have sent all that it had.
	oneWayPause   = 50 * time.Millisecond
	holdoutPeriod = 10 * time.Millisecond
	// forcePatience bounds a forced stop's wait for a reactor that user code is blocking.
	forcePatience = time.Second
)

// Shutdown drains the server, and forces the rest when ctx ends.
func (e *Engine) Shutdown(ctx context.Context) error {
	readFor := 5 * time.Second
	if deadline, ok := ctx.Deadline(); ok {
		readFor = time.Until(deadline) / 2
	}
	e.beginStop(readFor)
	select {
	case <-e.done:
		return nil
	case <-ctx.Done():
	}
	dropped, err := e.force()
	if err != nil {
		return fmt.Errorf("forced stop: a reactor is blocked: %w", ctx.Err())
	}
	if dropped.conns == 0 {
		return nil
	}
	return fmt.Errorf("forced stop dropped %d unanswered requests and %d bytes of replies on %d connections: %w",
		dropped.requests, dropped.bytes, dropped.conns, ctx.Err())
}

// Close closes everything now. The reactors stay until the last handler has returned and OnClose has run.
func (e *Engine) Close() {
	e.beginStop(0)
	_, _ = e.force() // nothing more can be done about a blocked reactor
}

// beginStop drains the sub-reactors only after the main one has handed them its last connections.
func (e *Engine) beginStop(readFor time.Duration) {
	e.stopOnce.Do(func() {
		readUntil := time.Since(e.epoch) + readFor
		go func() {
			originals, _ := ask(context.Background(), e.main, e.main.stopListening)
			for _, original := range originals {
				_ = original.Close()
			}
			for _, h := range e.hubs {
				h.loop.Post(func() { h.drain(readUntil) })
			}
			close(e.stopping)
		}()
	})
}

type dropCount struct{ conns, requests, bytes int }

func (e *Engine) force() (total dropCount, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), forcePatience)
	defer cancel()
	select {
	case <-e.stopping:
	case <-ctx.Done():
	}
	for _, h := range e.hubs {
		dropped, askErr := ask(ctx, h, h.force)
		if askErr != nil {
			err = askErr
		}
		total = dropCount{total.conns + dropped.conns, total.requests + dropped.requests, total.bytes + dropped.bytes}
	}
	e.log.flush()
	return total, err
}

func (e *Engine) finishAfter(reactors *sync.WaitGroup) {
	reactors.Wait()
	if e.pool != nil {
		e.pool.Stop()
	}
	<-e.stopping
	e.log.flush()
	close(e.done)
}

// awaitStop is how every Serve call ends.
func (e *Engine) awaitStop() error {
	<-e.stopping
	if failure := e.failure.Load(); failure != nil {
		return *failure
	}
	return session.ErrServerClosed
}

// A source is a listener or a packet socket.
type source interface {
	// stop takes in what the kernel has queued, and then no more. It returns the user's object, to be closed.
	stop() io.Closer
}

func (h *hub) stopListening() (originals []io.Closer) {
	for _, s := range h.sources {
		originals = append(originals, s.stop())
	}
	h.sources, h.deafToNew = nil, true
	return originals
}

func (h *hub) drain(readUntil session.Time) {
	h.draining = true
	if !h.env.OneWay {
		readUntil = min(readUntil, h.now()+requestGrace)
	}
	holdouts := slices.Clone(h.conns)
	var retry func()
	retry = func() {
		holdouts = slices.DeleteFunc(holdouts, func(c *Conn) bool {
			if h.now() < readUntil && c.expectsInput() || c.firstRequestUnread() {
				return false
			}
			c.drain()
			return true
		})
		if len(holdouts) > 0 {
			h.loop.After(holdoutPeriod, retry)
		}
	}
	retry()
}

func (c *Conn) expectsInput() bool {
	silence := c.site.hub.now() - c.session.Active()
	switch {
	case c.session.State() != session.Open:
		return false
	case c.site.env.OneWay && (c.is(inputWaiting) || silence < oneWayPause):
		return true
	}
	return (!c.is(heard) || c.session.MidFrame()) && silence < requestGrace
}

// firstRequestUnread finds the connection that only looks silent, because the reactor was too busy to get to it.
func (c *Conn) firstRequestUnread() bool {
	return !c.is(heard) && !c.opening() && c.session.State() == session.Open && c.onSocket() &&
		socket.Unread(int(c.fd)) > 0
}

func (c *Conn) onSocket() bool {
	return !c.site.packets && c.site.hub.engine.config.Poller != memoryPoller
}

func (c *Conn) drain() {
	h := c.site.hub
	c.touch()
	c.abandonOpening(session.ErrServerClosed)
	if c.site.env.OneWay && c.onSocket() && c.session.State() == session.Open {
		// The peer's next write fails, which is the only way to tell it. What has arrived is still read, to its end.
		c.set(inputCut)
		socket.CloseBoth(int(c.fd))
		return
	}
	c.session.Drain(h.now())
}

func (h *hub) force() (dropped dropCount) {
	h.draining, h.forced = true, true
	for _, c := range slices.Clone(h.conns) {
		if load := c.session.Load(); load.Requests > 0 || load.Unsent > 0 {
			dropped = dropCount{dropped.conns + 1, dropped.requests + load.Requests, dropped.bytes + load.Unsent}
		}
		c.abort(session.ErrServerClosed)
		c.closeSocket()
	}
	h.publishStats()
	return dropped
}
