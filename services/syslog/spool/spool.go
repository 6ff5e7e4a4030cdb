// Package spool stands between the handlers and one sink. Handlers post parcels and return; the spool's own goroutine,
// which alone uses the sink, commits all that waits as one batch and tries again until it succeeds.
//
// Each parcel's request stays open until its sinks have committed it, so the server's limits pause the senders of a
// sink that falls behind. A sink that fails holds a sender only for the records that would otherwise be nowhere.
package spool

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/sink"
)

// ErrClosed fails the requests whose parcels a spool gave up on, or got too late.
var ErrClosed = errors.New("the log server stopped before the records were stored")

var errAbandoned = errors.New("a sink is failing, and the records are left for their sender to repeat")

const (
	firstRetry = 50 * time.Millisecond
	lastRetry  = 2 * time.Second
	// patience is how long a failing sink holds the senders of records that are stored elsewhere. It outlasts a
	// database's restart, and ends well before a RELP sender repeats itself.
	patience = 30 * time.Second
	// repeatFor is how long a sink that acts on records is offered those that are stored elsewhere.
	repeatFor = 10 * time.Second
	// glance is how often the queue of a failing sink is looked through.
	glance = 50 * time.Millisecond
)

// A Spool feeds one sink. Any goroutine may use it.
type Spool struct {
	name   string
	queue  queue
	health health
	// keeps, forwards and acts are the sink's traits.
	keeps, forwards, acts atomic.Bool
	unparsed              *atomic.Uint64

	wake   chan struct{} // a parcel, an order or the end is waiting
	retry  chan struct{} // an order is waiting, which may mend a failed sink
	done   chan struct{}
	giveUp context.CancelFunc
	// watch runs lookAfter, since the spool's goroutine may be stuck in the sink.
	watch *time.Timer

	mu        sync.Mutex
	orders    orders
	interrupt context.CancelFunc // ends the latest attempt

	// These belong to the spool's goroutine until done is closed.
	sink     sink.Sink
	scratch  record.Record
	closeErr error
}

// orders are changes to the sink, which its goroutine makes between commits.
type orders struct {
	reopen      bool
	replacement sink.Sink
}

// Start takes over the sink. The spool adds to unparsed the records whose headers it does not understand.
func Start(name string, to sink.Sink, unparsed *atomic.Uint64, log zerolog.Logger) *Spool {
	ctx, cancel := context.WithCancel(context.Background())
	s := &Spool{
		name: name, unparsed: unparsed, giveUp: cancel, interrupt: func() {},
		wake: make(chan struct{}, 1), retry: make(chan struct{}, 1), done: make(chan struct{}),
	}
	// The burst is for a sink that fails and recovers by turns.
	s.health.log = log.With().Str("sink", name).Logger().Sample(&zerolog.BurstSampler{Burst: 10, Period: reminder})
	s.watch = time.AfterFunc(slowCommit, s.lookAfter)
	s.adopt(to)
	go s.run(ctx)
	return s
}

func (s *Spool) adopt(to sink.Sink) {
	traits := to.Traits()
	s.sink = to
	s.keeps.Store(traits.Keeps)
	s.forwards.Store(traits.Forwards)
	s.acts.Store(traits.Acts)
	if traits.Down != nil {
		s.health.fail(traits.Down)
	}
}

func (s *Spool) post(parcel Parcel) {
	if !s.queue.push(parcel) {
		parcel.receipt.fail(ErrClosed)
	}
	signal(s.wake)
}

// Stats is one sink's account, in records.
type Stats struct {
	// Stored were committed, and Backlog wait for that.
	Stored, Backlog uint64
	// Dropped were given up while the sink was failing. Another sink has each of them.
	Dropped uint64
	// Failures counts the attempts that failed.
	Failures uint64
	// Failing says that the latest attempt failed, or has gone unanswered for five seconds.
	Failing bool
}

// Stats never waits for the sink.
func (s *Spool) Stats() Stats {
	stats := s.queue.stats()
	stats.Failures, stats.Failing = s.health.failures.Load(), s.health.failing.Load()
	return stats
}

// Reopen has the sink reopened before its next commit.
func (s *Spool) Reopen() { s.order(func(o *orders) { o.reopen = true }) }

// Replace sends all that is not yet committed to another sink, and closes the old one.
func (s *Spool) Replace(with sink.Sink) {
	var unused sink.Sink
	s.order(func(o *orders) { unused, o.replacement = o.replacement, with })
	if unused != nil {
		s.report(unused.Close(), "cannot close the sink")
	}
}

func (s *Spool) order(change func(*orders)) {
	s.mu.Lock()
	change(&s.orders)
	s.mu.Unlock()
	signal(s.wake)
	signal(s.retry)
}

// Retire takes no more parcels, and has the sink closed once it has committed those that wait. It does not block.
func (s *Spool) Retire() {
	s.queue.close()
	signal(s.wake)
}

// Finished reports that a retired spool has closed its sink.
func (s *Spool) Finished() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// Close retires the spool and waits for it. If ctx ends first it gives up, and says how many records that cost.
func (s *Spool) Close(ctx context.Context) error {
	s.Retire()
	select {
	case <-s.done:
	case <-ctx.Done():
	}
	s.giveUp()
	// A write to a stalled terminal or disk cannot be interrupted, so the goroutine may have to be left behind.
	const lastWait = 500 * time.Millisecond
	var err error
	select {
	case <-s.done:
		err = s.closeErr
	case <-time.After(lastWait):
		if s.forwards.Load() {
			err = errors.New("the next server has not taken all that was sent to it")
		}
	}
	stats := s.queue.stats()
	s.health.tellDrops(stats.Dropped, true)
	if stats.Backlog > 0 {
		err = errors.Join(fmt.Errorf("%d records were not stored", stats.Backlog), err)
	}
	if err != nil {
		return fmt.Errorf("sink %s: %w", s.name, err)
	}
	return nil
}

func (s *Spool) run(ctx context.Context) {
	defer close(s.done)
	defer s.watch.Stop()
	for {
		s.obey(nil)
		switch batch, durable, ended := s.queue.nextBatch(); {
		case ended:
			s.closeErr = s.sink.Close()
			return
		case len(batch) == 0:
			<-s.wake
		default:
			s.finishBatch(ctx.Err() == nil && s.commit(ctx, batch, durable))
		}
	}
}

func (s *Spool) finishBatch(committed bool) {
	batch := s.queue.finishBatch(committed)
	defer clear(batch)
	for i := range batch {
		switch p := &batch[i]; {
		case p.released:
		case committed:
			p.recycle()
			p.receipt.committed(p.Sink, s.keeps.Load())
		default:
			p.receipt.fail(ErrClosed)
		}
	}
}

// commit tries until nothing is left of the batch or ctx ends.
func (s *Spool) commit(ctx context.Context, batch []Parcel, durable bool) bool {
	s.unparsed.Add(s.fill(batch))
	for pause := firstRetry; len(batch) > 0; pause = min(2*pause, lastRetry) {
		err := s.attempt(ctx, durable)
		if err == nil {
			s.watch.Stop()
			if s.health.failing.Load() {
				s.queue.relieve(false)
				s.health.tellDrops(s.queue.stats().Dropped, true)
			}
			s.health.succeed()
			break
		}
		if ctx.Err() != nil {
			return false
		}
		s.health.fail(err)
		s.watch.Reset(0)
		select {
		case <-time.After(pause):
		case <-s.retry:
		case <-ctx.Done():
			return false
		}
		s.obey(batch)
		batch = s.thinBatch()
	}
	return true
}

func (s *Spool) attempt(ctx context.Context, durable bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.mu.Lock()
	s.interrupt = cancel
	s.mu.Unlock()
	if s.health.begin(); s.health.failing.Load() {
		s.watch.Reset(glance)
	} else {
		s.watch.Reset(slowCommit)
	}
	return s.sink.Commit(ctx, durable)
}

// thinBatch takes out of a failed batch what need not be tried again.
func (s *Spool) thinBatch() []Parcel {
	expired := func(p *Parcel) bool {
		return s.acts.Load() && time.Since(p.Origin.Received) > repeatFor && p.storedElsewhere()
	}
	batch, discarded := s.queue.thinBatch(expired, s.sink.Discard)
	if discarded {
		s.fill(batch)
		s.health.tellDrops(s.queue.stats().Dropped, false)
	}
	return batch
}

// lookAfter runs for as long as the sink is failing and has records.
func (s *Spool) lookAfter() {
	began := time.Now()
	outage, refused := s.health.assess()
	if !s.health.failing.Load() {
		if outage > 0 {
			s.watch.Reset(slowCommit - outage) // this run was meant for an earlier attempt
		}
		return
	}
	s.mu.Lock()
	if s.orders.replacement != nil {
		s.interrupt() // the old sink may never answer
	}
	s.mu.Unlock()
	busy := s.queue.relieve(outage >= patience || refused && s.acts.Load())
	s.health.tellDrops(s.queue.stats().Dropped, false)
	if busy {
		const restRatio = 20 // a long queue must not cost a core
		s.watch.Reset(max(glance, restRatio*time.Since(began)))
	}
}

func (s *Spool) fill(batch []Parcel) (unparsed uint64) {
	for i := range batch {
		unparsed += batch[i].unpack(s.sink, &s.scratch)
	}
	return unparsed
}

// obey carries out the waiting orders. The batch is what the sink has been given and has not committed.
func (s *Spool) obey(batch []Parcel) {
	s.mu.Lock()
	given := s.orders
	s.orders = orders{}
	s.mu.Unlock()
	if given.replacement != nil {
		s.report(s.sink.Close(), "cannot close the replaced sink")
		s.health.reset()
		s.adopt(given.replacement)
		s.fill(batch)
	}
	if given.reopen {
		s.report(s.sink.Reopen(), "cannot reopen the sink")
	}
}

func (s *Spool) report(err error, what string) {
	if err != nil {
		s.health.log.Error().Err(err).Msg(what)
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
