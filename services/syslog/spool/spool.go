// Package spool stands between the handlers and one sink. Handlers post parcels and return; the spool's own goroutine,
// which alone uses the sink, commits all that waits as one batch and tries again until it succeeds.
//
// The queue needs no limit of its own. Each parcel's request stays open until its [Receipt] is complete, so the
// server's limits pause the senders of a sink that falls behind.
package spool

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/sink"
)

// ErrClosed fails the requests whose parcels a spool gave up on, or got too late.
var ErrClosed = errors.New("the log server stopped before the records were stored")

// A batch ends with the parcel that reaches either limit.
const (
	batchRecords = 8192
	batchBytes   = 1 << 20
)

const (
	firstRetry = 50 * time.Millisecond
	lastRetry  = 2 * time.Second
	// reminder is how often a lasting failure is logged again.
	reminder   = time.Minute
	slowCommit = 5 * time.Second
)

// A Spool feeds one sink. Any goroutine may use it.
type Spool struct {
	name   string
	log    zerolog.Logger
	wake   chan struct{} // a parcel, an order or the end is waiting
	retry  chan struct{} // an order is waiting, which may mend a failed sink
	done   chan struct{}
	giveUp context.CancelFunc

	mu       sync.Mutex
	waiting  []Parcel
	unstored int // records that were posted and are not committed
	closing  bool
	orders   orders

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

// Start takes over the sink.
func Start(name string, to sink.Sink, log zerolog.Logger) *Spool {
	ctx, cancel := context.WithCancel(context.Background())
	s := &Spool{
		name: name, log: log.With().Str("sink", name).Logger(), sink: to, giveUp: cancel,
		wake: make(chan struct{}, 1), retry: make(chan struct{}, 1), done: make(chan struct{}),
	}
	go s.run(ctx)
	return s
}

// Post queues a parcel. It never blocks.
func (s *Spool) Post(parcel Parcel) {
	s.mu.Lock()
	late := s.closing
	if !late {
		s.waiting = append(s.waiting, parcel)
		s.unstored += parcel.count
	}
	s.mu.Unlock()
	if late {
		parcel.Receipt.fail(ErrClosed)
	}
	signal(s.wake)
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
	s.mu.Lock()
	s.closing = true
	s.mu.Unlock()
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
	const patience = 500 * time.Millisecond
	var err error
	select {
	case <-s.done:
		err = s.closeErr
	case <-time.After(patience):
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unstored > 0 {
		err = errors.Join(fmt.Errorf("%d records were not stored", s.unstored), err)
	}
	if err != nil {
		return fmt.Errorf("sink %s: %w", s.name, err)
	}
	return nil
}

func (s *Spool) run(ctx context.Context) {
	defer close(s.done)
	var parcels []Parcel
	for closing := false; !closing; {
		<-s.wake
		s.mu.Lock()
		parcels, s.waiting, closing = s.waiting, parcels[:0], s.closing
		s.mu.Unlock()
		s.obey(nil)
		for rest := parcels; len(rest) > 0; {
			rest = rest[s.deliver(ctx, rest):]
		}
	}
	s.closeErr = s.sink.Close()
}

// deliver commits one batch from the front of parcels, settles its receipts and returns its length.
func (s *Spool) deliver(ctx context.Context, parcels []Parcel) int {
	var length, records, size int
	durable := false
	for ; length < len(parcels) && records < batchRecords && size < batchBytes; length++ {
		records += parcels[length].count
		size += len(parcels[length].messages)
		durable = durable || parcels[length].Receipt.answer != nil
	}
	batch := parcels[:length]
	defer clear(batch)
	if !s.commit(ctx, batch, durable) {
		for i := range batch {
			batch[i].Receipt.fail(ErrClosed)
		}
		return length
	}
	s.mu.Lock()
	s.unstored -= records
	s.mu.Unlock()
	for i := range batch {
		batch[i].recycle()
		batch[i].Receipt.committed()
	}
	return length
}

// commit tries until it succeeds or ctx ends.
func (s *Spool) commit(ctx context.Context, batch []Parcel, durable bool) bool {
	if ctx.Err() != nil {
		return false
	}
	s.fill(batch)
	var reported time.Time
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		err := s.attempt(ctx, batch, durable)
		if err == nil {
			if !reported.IsZero() {
				s.log.Info().Msg("the sink works again")
			}
			return true
		}
		if ctx.Err() == nil && time.Since(reported) >= reminder {
			reported = time.Now()
			s.log.Error().Err(err).Msg("the sink failed; its records are kept and their senders wait while it is retried")
		}
		select {
		case <-time.After(pause):
		case <-s.retry:
		case <-ctx.Done():
			return false
		}
	}
}

// attempt commits once. Once that has proved slow, a replacement cuts it short, since the old sink may never answer.
func (s *Spool) attempt(ctx context.Context, batch []Parcel, durable bool) error {
	s.obey(batch)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	finished := make(chan struct{})
	watch := time.AfterFunc(slowCommit, func() {
		s.log.Warn().Dur("for", slowCommit).Msg("the sink has not answered; its records are kept and their senders wait")
		s.cancelIfReplaced(cancel, finished)
	})
	defer close(finished)
	defer watch.Stop()
	return s.sink.Commit(ctx, durable)
}

func (s *Spool) cancelIfReplaced(cancel func(), finished <-chan struct{}) {
	for {
		s.mu.Lock()
		replaced := s.orders.replacement != nil
		s.mu.Unlock()
		if replaced {
			cancel()
			return
		}
		select {
		case <-s.retry:
		case <-finished:
			return
		}
	}
}

func (s *Spool) fill(batch []Parcel) {
	for i := range batch {
		batch[i].unpack(s.sink, &s.scratch)
	}
}

// obey carries out the waiting orders. The batch is what the sink has been given and has not committed.
func (s *Spool) obey(batch []Parcel) {
	s.mu.Lock()
	given := s.orders
	s.orders = orders{}
	s.mu.Unlock()
	if given.replacement != nil {
		s.report(s.sink.Close(), "cannot close the replaced sink")
		s.sink = given.replacement
		s.fill(batch)
	}
	if given.reopen {
		s.report(s.sink.Reopen(), "cannot reopen the sink")
	}
}

func (s *Spool) report(err error, what string) {
	if err != nil {
		s.log.Error().Err(err).Msg(what)
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
