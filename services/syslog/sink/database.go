package sink

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/store"
)

// databaseSink stores each batch in one transaction, which is always durable.
type databaseSink struct {
	store       *store.Store
	batch       []record.Record
	stopPruning context.CancelFunc
	pruning     sync.WaitGroup
}

func openDatabase(ctx context.Context, spec Spec, log zerolog.Logger) (Sink, error) {
	opened, err := store.Open(ctx, spec.Target)
	if err != nil {
		return nil, err
	}
	s := &databaseSink{store: opened}
	ctx, s.stopPruning = context.WithCancel(context.WithoutCancel(ctx))
	if spec.Retain > 0 {
		s.pruning.Go(func() { s.prune(ctx, spec.Retain, log) })
	}
	return s, nil
}

func (s *databaseSink) prune(ctx context.Context, retain time.Duration, log zerolog.Logger) {
	ticker := time.NewTicker(min(max(retain/10, time.Second), time.Minute))
	defer ticker.Stop()
	for ctx.Err() == nil {
		deleted, err := s.store.Prune(ctx, time.Now(), retain)
		if err != nil && ctx.Err() == nil {
			log.Error().Err(err).Msg("cannot delete old records")
		} else if deleted > 0 {
			log.Debug().Int64("records", deleted).Msg("deleted old records")
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func (s *databaseSink) Add(r *record.Record) { s.batch = append(s.batch, *r) }

func (s *databaseSink) Commit(ctx context.Context, _ bool) error {
	if err := s.store.Insert(ctx, s.batch); err != nil {
		return err
	}
	clear(s.batch)
	s.batch = s.batch[:0]
	return nil
}

func (*databaseSink) Reopen() error { return nil }

func (s *databaseSink) Close() error {
	s.stopPruning()
	s.pruning.Wait()
	return s.store.Close()
}
