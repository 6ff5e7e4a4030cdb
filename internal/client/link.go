package client

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
	"github.com/hsha-go/hsha/internal/stats"
	"github.com/hsha-go/hsha/io/transport"
)

const (
	// reviewPeriod is how often unanswered calls are looked at. That costs less than watching each one's context.
	reviewPeriod = 10 * time.Millisecond
	// longestStep keeps a pause of our own, such as the process's, from counting against the back end.
	longestStep  = 20 * reviewPeriod
	firstBackOff = 10 * time.Millisecond
	lastBackOff  = time.Second
	framingRoom  = 32
)

// ErrClosed is the cause of a failure after Close.
var ErrClosed = fmt.Errorf("client closed: %w", net.ErrClosed)

// Config is a client's settings.
type Config struct {
	Address  string
	Tagged   bool
	Greeting func(ctx context.Context, call func(request []byte) ([]byte, error)) error
	OnClose  func(cause error)
	Checker  codec.Checker // or nil
	// Protocol has the codec, TLS and limits. Its RequestTimeout is that of a call.
	Protocol transport.Protocol
}

// A Link is a client on one reactor. It has at most one connection, and dials when calls need one.
// Any goroutine may use it.
type Link struct {
	config   Config
	home     transport.Home
	ctx      context.Context // ends at Close
	cancel   context.CancelFunc
	reviewer *time.Timer
	panics   atomic.Uint64

	mu       sync.Mutex
	wire     *wire // ready for calls, or nil
	wires    map[*wire]bool
	waiting  line // for a wire
	tags     tags
	free     []*call
	counters stats.Counters
	// now is the time spent under review, as of reviewedAt.
	now        time.Duration
	reviewedAt time.Time
	// changed is closed when calls have left, for those that wait for room or for the end.
	changed chan struct{}

	closing            error // why calls are refused
	reviewing, dialing bool
	attempts           int // to dial, that have ended
	backOff            time.Duration
	retryAt            time.Time
	lastErr            error
}

// NewLink returns a link that has not dialled yet.
func NewLink(config Config, home transport.Home) *Link {
	l := &Link{config: config, home: home, wires: map[*wire]bool{}}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	return l
}

// Connect returns once the link has a connection, or the next attempt has failed.
func (l *Link) Connect(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closing != nil {
		return l.closing
	}
	if l.forgetEndedWire(); l.wire != nil {
		return nil
	}
	l.dialSoon()
	for attempt := l.attempts; l.attempts == attempt; {
		if err := l.awaitChange(ctx); err != nil {
			return err
		}
	}
	return l.lastErr
}

func (l *Link) forgetEndedWire() {
	if l.wire != nil && l.wire.conn.Backlog().Flow() == handoff.Ended {
		l.wire = nil
	}
}

// Call sends a request and waits for its answer, which it appends to reply.
func (l *Link) Call(ctx context.Context, request, reply []byte) ([]byte, error) {
	return l.call(ctx, request, reply, nil)
}

// call uses the given wire, if any, whether or not that is ready.
func (l *Link) call(ctx context.Context, request, reply []byte, on *wire) ([]byte, error) {
	w := waiters.Get().(*waiter)
	defer waiters.Put(w)
	w.reply = reply
	c, err := l.send(ctx, request, receiver{waiter: w}, on)
	if err == nil {
		err = l.await(ctx, c, w)
	}
	reply, w.reply = w.reply, nil
	return reply, err
}

func (l *Link) await(ctx context.Context, c *call, w *waiter) error {
	if _, own := handler.ConnOf(ctx); own {
		return <-w.outcome // the review sees the context end
	}
	select {
	case err := <-w.outcome:
		return err
	case <-ctx.Done():
	}
	var failures []failure
	if l.mu.Lock(); c.waiter == w {
		failures = c.fail(l.config.Address, ctx.Err(), nil)
	}
	l.mu.Unlock()
	l.tellAll(failures)
	return <-w.outcome
}

// Go sends a request, and has its outcome given to done or, if that is nil, to reply.
func (l *Link) Go(ctx context.Context, request []byte, done func([]byte, error), reply *handler.Reply) {
	to := receiver{done: done, reply: reply}
	if _, err := l.send(ctx, request, to, nil); err != nil {
		l.tell(to, nil, err)
	}
}

func (l *Link) send(ctx context.Context, request []byte, to receiver, on *wire) (*call, error) {
	_, own := handler.ConnOf(ctx)
	if !own && ctx.Err() != nil {
		return nil, notSent(l.config.Address, ctx.Err())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if on == nil {
		if err := l.admit(ctx, to.waiter != nil); err != nil {
			return nil, notSent(l.config.Address, err)
		}
		on = l.wire
	} else if !l.wires[on] {
		return nil, notSent(l.config.Address, on.cause)
	}
	line := &l.waiting
	if on != nil {
		line = &on.line
	}
	if own || to.waiter != nil || l.config.Protocol.RequestTimeout != mono.Never || ctx.Done() != nil {
		l.startReviewing()
	}
	c := l.newCall()
	frame, err := l.config.Protocol.Codec.Encode(line.spare(len(request)+framingRoom), request, c.tag)
	if err == nil && l.config.Checker != nil {
		err = l.config.Checker.CheckFrame(frame)
	}
	if err != nil {
		l.recycle(c)
		return nil, notSent(l.config.Address, err)
	}
	c.ctx, c.receiver, c.since = ctx, to, l.now
	l.counters.Requests++
	if line.add(c, frame); on != nil {
		on.flushSoon()
	} else {
		l.dialSoon()
	}
	return c, nil
}

// admit waits for room, if the caller can wait. One that cannot is given more.
func (l *Link) admit(ctx context.Context, canWait bool) error {
	for {
		l.forgetEndedWire()
		held := l.waiting.size()
		if l.wire != nil {
			held = l.wire.line.size() + l.wire.conn.Backlog().Bytes()
		}
		switch {
		case l.closing != nil:
			return l.closing
		case !canWait && l.wire == nil && time.Now().Before(l.retryAt):
			return l.lastErr
		case held < l.config.Protocol.MaxPending || !canWait && held < l.home.Engine().MaxMemory()/4:
			return nil
		case !canWait:
			return fmt.Errorf("%w: %d bytes of calls are waiting", fault.ErrBusy, held)
		}
		if err := l.awaitChange(ctx); err != nil {
			return err
		}
	}
}

// awaitChange gives up the lock meanwhile.
func (l *Link) awaitChange(ctx context.Context) error {
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	l.startReviewing()
	changed := l.changed
	l.mu.Unlock()
	defer l.mu.Lock()
	if err := handler.Detach(ctx); err != nil {
		return err
	}
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *Link) noteChange() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

func (l *Link) newCall() (c *call) {
	if last := len(l.free) - 1; last >= 0 {
		c, l.free = l.free[last], l.free[:last]
	} else {
		c = new(call)
	}
	if l.config.Tagged {
		l.tags.assign(c)
	}
	return c
}

func (l *Link) recycle(c *call) {
	const mostFree = 16384
	l.tags.release(c)
	if *c = (call{}); len(l.free) < mostFree {
		l.free = append(l.free, c)
	}
}

// failAll empties a line.
func (l *Link) failAll(from *line, cause error) (failures []failure) {
	for from.calls.Len() > 0 {
		c := from.calls.Pop()
		failures = c.fail(l.config.Address, cause, failures)
		l.recycle(c)
	}
	from.bytes.Release()
	*from = line{}
	l.noteChange()
	return failures
}

// count is how many calls are wanted, up to limit.
func (l *Link) count(wanted func(*call) bool, limit int) int {
	count := l.waiting.count(wanted, limit)
	for w := range l.wires {
		count += w.line.count(wanted, limit-count)
	}
	return count
}

// Counters describes the link.
func (l *Link) Counters() stats.Counters {
	l.mu.Lock()
	defer l.mu.Unlock()
	counters := l.counters
	counters.Panics = l.panics.Load()
	counters.Conns, counters.Queued = len(l.wires), l.count((*call).unanswered, memory.Unlimited)
	return counters
}

// Shutdown takes no more calls, and waits until those that have been made have their outcomes, or ctx ends.
func (l *Link) Shutdown(ctx context.Context) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.closing = ErrClosed; err == nil && l.count((*call).listens, 1) > 0; {
		err = l.awaitChange(ctx)
	}
	if err != nil {
		dropped := l.count((*call).listens, memory.Unlimited)
		return fmt.Errorf("%d calls to %s were unanswered: %w", dropped, l.config.Address, err)
	}
	return nil
}

// Close fails the calls that are left.
func (l *Link) Close() {
	l.cancel()
	l.mu.Lock()
	l.closing = ErrClosed
	failures := l.failAll(&l.waiting, ErrClosed)
	for w := range l.wires {
		failures = append(failures, w.endLocked(ErrClosed)...)
	}
	l.mu.Unlock()
	l.tellAll(failures)
}
