package handler

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/internal/mono"
	"github.com/hsha-go/hsha/internal/weakchan"
)

const (
	// timeoutSlack is the part of the timeout by which a context may end late, so that one timer serves many.
	timeoutSlack = 32
	// mostSlack matters after a change of protocol, when the timeout may be far longer than an earlier request's.
	mostSlack = time.Second
)

// A watchlist ends the contexts of one connection that something waits on.
//
// A context outlasts its handler, so its channel has to be closed at the timeout. Keeping each one until then would
// cost memory in proportion to the request rate, so the list holds them weakly.
type watchlist struct {
	conn    *Conn
	endedAt atomic.Int64 // when the connection's contexts were cancelled, or Never

	mu       sync.Mutex
	done     chan struct{} // of the contexts that have no timeout
	channels []timedChannel
	alarms   map[*alarm]struct{}
	timer    *time.Timer
	timerDue mono.Time
}

type timedChannel struct {
	weak weakchan.Pointer
	due  mono.Time
}

// An alarm keeps a context alive until it ends: to call a function then, or because its timeout may move.
type alarm struct {
	ctx  *requestContext
	call func()
}

// endedUnwatched serves every connection that closed before anything waited on it.
var endedUnwatched = &watchlist{}

func (c *Conn) watched() *watchlist {
	for {
		old := c.watchlist.Load()
		if old != nil && old != endedUnwatched {
			return old
		}
		fresh := &watchlist{conn: c, timerDue: mono.Never}
		if old == nil {
			fresh.endedAt.Store(int64(mono.Never))
		}
		c.watchlist.CompareAndSwap(old, fresh)
	}
}

func (c *Conn) endedAt() mono.Time {
	if w := c.watchlist.Load(); w != nil {
		return mono.Time(w.endedAt.Load())
	}
	return mono.Never
}

// Cancel ends the contexts of the connection's handlers, present and future. It reports whether any may be waited on.
func (c *Conn) Cancel() (watched bool) {
	if c.watchlist.CompareAndSwap(nil, endedUnwatched) {
		return false
	}
	w := c.watchlist.Load()
	if watched = w.endedAt.CompareAndSwap(int64(mono.Never), int64(c.now())); watched {
		w.sweep()
	}
	return watched
}

func closeOnce(c chan struct{}) {
	select {
	case <-c:
	default:
		if c != nil {
			close(c)
		}
	}
}

func (w *watchlist) channelOf(ctx *requestContext) chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.channelLocked(ctx)
}

func (w *watchlist) channelLocked(ctx *requestContext) chan struct{} {
	if ctx.from().due == mono.Never {
		if w.done == nil {
			if w.done = make(chan struct{}); w.conn.endedAt() != mono.Never {
				close(w.done)
			}
		}
		return w.done
	}
	state := ctx.used()
	if state.done == nil {
		state.done = make(chan struct{})
		w.watchChannel(ctx)
	}
	return state.done
}

// watchChannel has the context's channel closed at its timeout, unless an alarm is there to do so.
func (w *watchlist) watchChannel(ctx *requestContext) {
	state := ctx.used()
	state.mu.Lock()
	due, err := ctx.checkLocked(state)
	s := state.streamer.Load()
	moves := s != nil && s.renewal != nil
	state.mu.Unlock()
	switch {
	case err != nil:
		closeOnce(state.done)
	case !moves:
		if len(w.channels) == cap(w.channels) {
			w.channels = slices.DeleteFunc(w.channels, func(c timedChannel) bool { return c.weak.Chan() == nil })
			w.channels = slices.Grow(w.channels, len(w.channels))
		}
		state.weak = weakchan.Make(state.done)
		w.channels = append(w.channels, timedChannel{state.weak, due})
		w.sweepBy(due)
	}
}

func (w *watchlist) closeChannelOf(ctx *requestContext) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if ctx.from().due == mono.Never {
		closeOnce(w.done)
	} else {
		closeOnce(ctx.used().done)
	}
}

func (w *watchlist) setAlarm(ctx *requestContext, call func()) (stop func() bool) {
	a := &alarm{ctx: ctx, call: call}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.addAlarm(a)
	return func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		_, set := w.alarms[a]
		delete(w.alarms, a)
		return set
	}
}

func (w *watchlist) addAlarm(a *alarm) {
	if w.alarms == nil {
		w.alarms = map[*alarm]struct{}{}
	}
	w.alarms[a] = struct{}{}
	w.sweepBy(w.ring(a))
}

// ring sounds an alarm whose context has ended, or else returns when to look at it again.
func (w *watchlist) ring(a *alarm) (next mono.Time) {
	due, err := a.ctx.check()
	if err == nil {
		if due == mono.Never && a.ctx.from().due != mono.Never { // its stream waits for the peer
			return mono.Later(w.conn.now(), w.conn.endpoint.Load().RequestTimeout)
		}
		return due
	}
	delete(w.alarms, a)
	if closeOnce(a.ctx.used().done); a.call != nil {
		go a.call()
	}
	return mono.Never
}

// letTimeoutMove takes the context of a reply that begins to stream off the fixed schedule.
func (w *watchlist) letTimeoutMove(s *streamer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	state := s.reply.ctx.used()
	state.mu.Lock()
	s.renewal = &alarm{ctx: s.reply.ctx}
	state.mu.Unlock()
	for i, c := range slices.Backward(w.channels) {
		if state.done == nil {
			break
		} else if c.weak == state.weak {
			w.channels = slices.Delete(w.channels, i, i+1)
			break
		}
	}
	w.addAlarm(s.renewal)
}

// fixTimeout undoes letTimeoutMove when the reply is done.
func (w *watchlist) fixTimeout(s *streamer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	state := s.reply.ctx.used()
	state.mu.Lock()
	delete(w.alarms, s.renewal)
	s.renewal = nil
	state.mu.Unlock()
	if state.done != nil {
		w.watchChannel(s.reply.ctx)
	}
}

func (w *watchlist) sweepBy(due mono.Time) {
	if due >= w.timerDue {
		return
	}
	wait := due - w.conn.now()
	if w.timerDue = due; w.timer == nil {
		w.timer = time.AfterFunc(wait, w.sweep)
	} else {
		w.timer.Reset(wait)
	}
}

// sweep ends the contexts whose time has come, which is all of them once the connection has closed.
func (w *watchlist) sweep() {
	w.mu.Lock()
	defer w.mu.Unlock()
	now, next, ended := w.conn.now(), mono.Never, w.conn.endedAt() != mono.Never
	if ended {
		closeOnce(w.done)
	}
	w.channels = slices.DeleteFunc(w.channels, func(c timedChannel) bool {
		done := c.weak.Chan()
		if done != nil && !ended && now < c.due {
			next = min(next, c.due)
			return false
		}
		closeOnce(done)
		return true
	})
	if len(w.channels) == 0 {
		w.channels = nil
	}
	for a := range w.alarms {
		next = min(next, w.ring(a))
	}
	if w.timerDue = mono.Never; next != mono.Never {
		w.sweepBy(max(next, now+min(w.conn.endpoint.Load().RequestTimeout/timeoutSlack, mostSlack)))
	} else if w.timer != nil {
		w.timer.Stop()
	}
}
