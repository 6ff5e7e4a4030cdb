package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/internal/mono"
	"github.com/hsha-go/hsha/session"
)

const (
	// forcePatience bounds a forced stop's wait for a reactor that user code is blocking.
	forcePatience = time.Second
	// lastMoment is what a forced stop gives to acknowledgements that are merely delayed, and to quick hooks.
	lastMoment = 250 * time.Millisecond
)

// A stopper is the state of an engine's stop. Any goroutine may use it.
type stopper struct {
	once  sync.Once
	begun chan struct{} // closed once the listeners are
	done  chan struct{} // closed once nothing runs
	// served counts the reactors that have no connections left but clients'.
	served atomic.Int64

	mu       sync.Mutex
	hooks    []func()
	hooked   map[*Protocol]bool // whose those are
	hooksRun bool
	failure  error
	// callers counts the calls of Shutdown and Close under way. Each hears of the losses, and the last clears them.
	callers int
	losses
}

// losses is what a stop has dropped.
type losses struct {
	cutOff  []string
	gaveUp  int
	whyLast error
	forced  census
}

// reactorStop is one reactor's part in it.
type reactorStop struct {
	begun, served, forced bool
	oneWayUntil           mono.Time
}

// Shutdown drains the server, and forces the rest when ctx ends. It fails if anything was dropped.
func (e *Engine) Shutdown(ctx context.Context) error {
	readFor := 5 * time.Second
	if deadline, ok := ctx.Deadline(); ok {
		readFor = time.Until(deadline) / 4 * 3
	}
	e.stop.enter()
	e.beginStop(readFor)
	var err error
	select {
	case <-e.stop.done:
	case <-ctx.Done():
		err = e.forceAndExplain(ctx.Err())
	}
	lost := e.stop.leave()
	if err == nil { // another call may have forced the stop
		err = lost.forced.asError(fault.ErrServerClosed)
	}
	return errors.Join(err, lost.byPace())
}

func (e *Engine) forceAndExplain(cause error) error {
	for start := time.Now(); time.Since(start) < lastMoment; time.Sleep(lastMoment / 25) {
		if left, err := e.onEach((*reactor).census); err != nil || left.requests+left.unsent > 0 || left.conns == 0 {
			break
		}
	}
	dropped, err := e.onEach((*reactor).force)
	switch e.log.flush(); {
	case err != nil:
		return fmt.Errorf("forced stop: a reactor is blocked: %w", cause)
	case dropped.conns > 0:
		return dropped.asError(cause)
	}
	select {
	case <-e.stop.done:
		return nil
	case <-time.After(lastMoment):
		if left, _ := e.onEach((*reactor).census); left.hooks > 0 {
			return fmt.Errorf("forced stop left %d hooks unfinished: %w", left.hooks, cause)
		}
		return fmt.Errorf("forced stop left hooks or callbacks unfinished: %w", cause)
	}
}

// Close closes everything now. The reactors stay until the last handler has returned and OnClose has run.
func (e *Engine) Close() {
	e.stop.enter()
	defer e.stop.leave()
	e.beginStop(0)
	_, _ = e.onEach((*reactor).force) // nothing more can be done about a blocked reactor
	e.log.flush()
}

// Wait returns once a stop has begun, with ErrServerClosed or the failure that caused it.
func (e *Engine) Wait() error {
	<-e.stop.begun
	e.stop.mu.Lock()
	defer e.stop.mu.Unlock()
	if e.stop.failure != nil {
		return e.stop.failure
	}
	return fault.ErrServerClosed
}

// beginStop stops the sub-reactors only after the first one has handed them its last connections.
func (e *Engine) beginStop(readFor time.Duration) {
	e.stop.once.Do(func() {
		oneWayUntil := time.Since(e.epoch) + readFor
		e.stop.mu.Lock()
		hooks := e.stop.hooks
		e.stop.hooksRun = true
		e.stop.mu.Unlock()
		go func() {
			for _, hook := range hooks {
				e.runHook(hook)
			}
			// The drivers' descriptors go last, so that nothing can join a backlog after it has been emptied.
			originals, _ := ask(context.Background(), e.main(), e.main().takeOriginals)
			var closing sync.WaitGroup
			for _, original := range originals {
				closing.Go(func() { _ = original.Close() })
			}
			closing.Wait()
			_, _ = ask(context.Background(), e.main(), e.main().stopListening)
			for _, r := range e.reactors {
				r.loop.Post(func() { r.drain(oneWayUntil) })
			}
			close(e.stop.begun)
		}()
	})
}

// runHook waits for a hook on a goroutine of its own, which the user's code may end.
func (e *Engine) runHook(hook func()) {
	ended := make(chan struct{})
	go func() {
		returned := false
		defer close(ended)
		defer func() {
			if !returned {
				e.log.panicked(nil, fault.NewPanicError(recover()))
			}
		}()
		hook()
		returned = true
	}()
	<-ended
}

// A census is what connections hold.
type census struct {
	conns                         int // that hold any of the next three
	requests, unsent, undelivered int
	hooks                         int
}

func (c *census) add(o census) {
	*c = census{c.conns + o.conns, c.requests + o.requests, c.unsent + o.unsent, c.undelivered + o.undelivered,
		c.hooks + o.hooks}
}

// asError is nil if the census, taken as the stop was forced, is empty.
func (c *census) asError(cause error) error {
	if c.conns == 0 {
		return nil
	}
	return fmt.Errorf("forced stop dropped %d unanswered requests and %d bytes of replies on %d connections: %w",
		c.requests, c.unsent+c.undelivered, c.conns, cause)
}

// onEach sums the results of f on every reactor, once the stop has reached it.
func (e *Engine) onEach(f func(*reactor) census) (total census, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), forcePatience)
	defer cancel()
	select {
	case <-e.stop.begun:
	case <-ctx.Done():
	}
	for _, r := range e.reactors {
		each, askErr := ask(ctx, r, func() census { return f(r) })
		total.add(each)
		err = errors.Join(err, askErr)
	}
	return total, err
}

func (e *Engine) finishAfter(reactors *sync.WaitGroup) {
	reactors.Wait()
	e.pool.Stop()
	e.net.Wait()
	<-e.stop.begun
	e.log.flush()
	close(e.stop.done)
}

// noteClose is told of each close during an orderly stop.
func (s *stopper) noteClose(c *handler.Conn, ending session.Ending) {
	if !ending.CutOff && !gaveUpOn(ending) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if ending.CutOff {
		s.cutOff = append(s.cutOff, c.RemoteAddr().String())
	} else {
		s.gaveUp, s.whyLast = s.gaveUp+1, ending.Cause
	}
}

func (s *stopper) noteForced(dropped census) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forced.add(dropped)
}

func (s *stopper) enter() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.callers++
}

func (s *stopper) leave() losses {
	s.mu.Lock()
	defer s.mu.Unlock()
	lost := s.losses
	if s.callers--; s.callers == 0 {
		s.losses = losses{}
	}
	return lost
}

// byPace reports what was lost because peers were too fast or too slow.
func (l *losses) byPace() (err error) {
	const mostNamed = 10
	if len(l.cutOff) > 0 {
		err = fmt.Errorf("the stop cut off %d senders that were ahead of the server, and lost what they had queued: %s",
			len(l.cutOff), strings.Join(l.cutOff[:min(len(l.cutOff), mostNamed)], ", "))
	}
	if l.gaveUp > 0 {
		err = errors.Join(err, fmt.Errorf("the stop dropped what %d connections were owed: %w", l.gaveUp, l.whyLast))
	}
	return err
}

func (r *reactor) takeOriginals() (originals []io.Closer) {
	originals, r.listeners.originals, r.listeners.closed = r.listeners.originals, nil, true
	return originals
}

func (r *reactor) stopListening() (none struct{}) {
	for _, l := range r.listeners.open {
		l.Stop()
	}
	r.listeners.open, r.counters.Listeners = nil, 0
	return none
}

func (r *reactor) drain(oneWayUntil mono.Time) {
	r.stop.begun, r.stop.oneWayUntil = true, oneWayUntil
	for c := range r.conns.all() {
		c.Touch()
		c.session.Stop(r.now(), oneWayUntil)
	}
}

func (r *reactor) census() (total census) {
	for c := range r.conns.all() {
		load, queues := c.session.Load(), c.queues()
		each := census{requests: load.Requests, unsent: load.Unsent, undelivered: queues.Undelivered, hooks: load.Hooks}
		if c.session.Phase() == session.Opening {
			each.undelivered = 0
		} else if t := c.tls(); t != nil { // close_notify is no reply
			each.undelivered = max(each.undelivered-t.Goodbye(), 0)
		}
		if calls := c.endpoint.protocol.Calls; calls != nil {
			each.requests += calls.Awaited()
		}
		if tunnel := c.endpoint.HalfOpen && c.session.Phase() < session.Lingering; tunnel ||
			each.requests+each.unsent+each.undelivered > 0 {
			each.conns = 1
		}
		total.add(each)
	}
	return total
}

func (r *reactor) force() census {
	dropped := r.census()
	if !r.stop.forced {
		r.engine.stop.noteForced(dropped)
	}
	for c := range r.conns.all() {
		if !c.released && c.endpoint.OneWay {
			load := c.session.Load()
			cutOff := c.session.Ending().CutOff || load.Paused || c.queues().Unread > 0
			r.engine.stop.noteClose(&c.handle, session.Ending{CutOff: cutOff})
		}
	}
	r.stop.begun, r.stop.forced = true, true
	for c := range r.conns.all() {
		c.abort(fault.ErrServerClosed)
		c.release()
	}
	r.counters.publish()
	return dropped
}

// fail stops the engine after this reactor's poller has failed.
func (r *reactor) fail(err error) {
	stop := &r.engine.stop
	stop.mu.Lock()
	stop.failure = errors.Join(stop.failure, err)
	stop.mu.Unlock()
	for _, original := range r.takeOriginals() {
		_ = original.Close()
	}
	r.stopListening()
	r.force()
	r.engine.Close()
}
