// Package reactor is an event loop: descriptors with callbacks, timers, and functions posted from other goroutines.
// It knows when, never what. Its pollers need Linux: elsewhere [New] fails, unless it is given another.
//
// A [Loop] runs on one goroutine, locked to its thread. Only [Loop.Post] and [Loop.Stop] may be called from
// elsewhere; everything else is for callbacks, or for before [Loop.Run]. A callback must not block.
package reactor

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/internal/fifo"
	"github.com/hsha-go/hsha/internal/machine"
	"github.com/hsha-go/hsha/io/internal/sys"
	"github.com/hsha-go/hsha/io/poller"
	"github.com/hsha-go/hsha/wake"
)

// Options configures a Loop. The zero value is an epoll loop.
type Options struct {
	// Poller is owned by the loop from now on. If it has a method Wake(), that interrupts its Wait in place of
	// an eventfd. A method TiedToThread() says that it works only on the thread that first waited on it.
	Poller poller.Poller
	// Epoch is the zero of [Loop.Now]. The default is the time of New.
	Epoch time.Time
	// EndTurn is called after each turn's callbacks, to flush the work that they gathered. It returns how long to
	// keep polling before the loop sleeps.
	EndTurn func() (spin time.Duration)
}

// A Loop waits for events and calls their callbacks.
type Loop struct {
	poller  poller.Poller
	eventFD wake.EventFD
	signal  *wake.Signal
	posted  *wake.Queue[func()]
	endTurn func() time.Duration
	stopped atomic.Bool

	watches sys.Table[watch]
	ready   fifo.Queue[int32]
	timers  timerHeap

	epoch            time.Time
	now              time.Duration
	spin             time.Duration
	spun, spunInVain bool
	// busySince is the start of the current turn, or 0 while the loop waits.
	busySince   atomic.Int64
	parker      parker // nil if the poller is none
	park, slept bool
	parkedLast  bool // the last sleep was through Go's poller
}

type parker interface {
	Park(timeout time.Duration) ([]poller.Event, error)
}

// New returns a loop that holds descriptors until [Loop.Run] returns.
func New(options Options) (*Loop, error) {
	l := &Loop{poller: options.Poller, epoch: options.Epoch, endTurn: options.EndTurn}
	if l.epoch.IsZero() {
		l.epoch = time.Now()
	}
	if l.poller == nil {
		var err error
		if l.poller, err = poller.NewEpoll(); err != nil {
			return nil, err
		}
	}
	l.parker, _ = l.poller.(parker)
	if err := l.openSignal(); err != nil {
		l.release()
		return nil, err
	}
	l.posted = wake.NewQueue[func()](l.signal)
	return l, nil
}

func (l *Loop) openSignal() (err error) {
	if waker, ok := l.poller.(interface{ Wake() }); ok {
		l.signal = wake.NewSignal(waker.Wake)
		return nil
	}
	if l.eventFD, err = wake.NewEventFD(); err != nil {
		return err
	}
	l.signal = wake.NewSignal(l.eventFD.Ring)
	var callbacks Callbacks
	if !l.poller.EdgeTriggered() {
		callbacks.OnReadable = l.eventFD.Silence
	}
	return l.Watch(l.eventFD.FD(), Readable, callbacks)
}

// Run serves until [Loop.Stop], then runs what was posted and closes the loop's own descriptors. It fails only if
// the poller does. It may be called once.
func (l *Loop) Run() error {
	result := make(chan error)
	go l.runPinned(result)
	return <-result
}

func (l *Loop) runPinned(result chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	l.run(result)
}

func (l *Loop) run(result chan<- error) {
	finished := false
	defer func() {
		if finished {
			return
		}
		if value := recover(); value != nil {
			panic(value)
		}
		// A callback called runtime.Goexit.
		l.signal.Raise()
		if _, tied := l.poller.(interface{ TiedToThread() }); tied {
			l.run(result)
		} else {
			go l.runPinned(result)
		}
	}()
	var err error
	for err == nil && !l.stopped.Load() {
		err = l.turn()
	}
	l.posted.Close()
	l.RunPosted()
	l.release()
	finished = true
	result <- err
}

func (l *Loop) turn() error {
	if err := l.wait(); err != nil {
		return err
	}
	l.serveReady()
	l.runTimers()
	l.RunPosted()
	if l.endTurn != nil {
		l.spin = l.endTurn()
	}
	return nil
}

func (l *Loop) wait() error {
	l.busySince.Store(0)
	events, err := l.poll()
	l.now = l.clock()
	l.busySince.Store(int64(max(l.now, 1)))
	for _, event := range events {
		l.Again(int(event.FD), event.Events)
	}
	return err
}

func (l *Loop) poll() ([]poller.Event, error) {
	l.spun, l.spunInVain, l.slept = false, false, false
	if l.ready.Len() > 0 || l.signal.Raised() {
		return l.poller.Wait(0)
	}
	if l.spin > 0 {
		l.spun = true
		for end := l.clock() + l.spin; l.clock() < end; machine.YieldCPU() {
			if events, err := l.poller.Wait(0); len(events) > 0 || err != nil || l.signal.Raised() {
				return events, err
			}
		}
		l.spunInVain = true
	}
	timeout := l.untilNextTimer()
	if timeout == 0 || !l.signal.Sleep() || l.stopped.Load() {
		return l.poller.Wait(0)
	}
	defer l.signal.Woke()
	if l.slept = true; l.park {
		l.parkedLast = true
		return l.parker.Park(timeout)
	}
	if l.parkedLast {
		// The thread that watched Go's poller left it to wake us, and other goroutines' sockets would wait 10 ms for
		// the runtime to notice. Any new goroutine sends a thread back there.
		l.parkedLast = false
		go func() {}()
	}
	return l.poller.Wait(timeout)
}

// RunPosted lowers the signal and calls the functions posted so far. The loop does so once per turn; an EndTurn that
// drains its own queues a second time calls it first.
func (l *Loop) RunPosted() {
	l.signal.Lower()
	l.posted.Drain(func(f *func()) { (*f)() })
}

func (l *Loop) release() {
	l.busySince.Store(0)
	l.poller.Close()
	if l.eventFD != nil {
		l.eventFD.Close()
	}
}

func (l *Loop) clock() time.Duration { return time.Since(l.epoch) }

// Post has the loop call f, after the functions posted before. Any goroutine may call it.
// It reports false, and f never runs, once the loop has stopped.
func (l *Loop) Post(f func()) bool { return l.posted.Post(f) }

// Stop makes Run return after the current turn. Any goroutine may call it.
func (l *Loop) Stop() {
	l.stopped.Store(true)
	l.signal.Raise()
}

// Now is the monotonic time since the epoch, as of the start of this turn.
func (l *Loop) Now() time.Duration { return l.now }

// Lingered reports whether the loop polled before this turn, as EndTurn asked, and whether it then had to sleep.
func (l *Loop) Lingered() (spun, inVain bool) { return l.spun, l.spunInVain }

// SetParking says whether other goroutines wait for sockets or timers while the loop sleeps. It then sleeps through
// Go's own poller, so that they are served at once even with no P to spare. It reports whether it will.
func (l *Loop) SetParking(park bool) bool {
	l.park = park && l.parker != nil
	return l.park
}

// Slept reports whether the loop slept before this turn.
func (l *Loop) Slept() bool { return l.slept }

// Signal wakes the loop. A [wake.Queue] built on it should be drained in [Options.EndTurn].
func (l *Loop) Signal() *wake.Signal { return l.signal }

// Stalled is how long the current turn has lasted, or 0 while the loop waits. Any goroutine may call it.
func (l *Loop) Stalled() time.Duration {
	if since := l.busySince.Load(); since != 0 {
		return max(l.clock()-time.Duration(since), 0)
	}
	return 0
}
