package sink

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/store"
)

// databaseSink stores each batch in one transaction, which is always durable.
type databaseSink struct {
	spec Spec
	log  zerolog.Logger
	// store is nil until the database has been reached, and between one SQLite file and the next.
	store  *store.Store
	down   error
	expiry chore

	batch  []record.Record
	failed bool
	// inserted says that the batch is in the store, which may since have lost its name.
	inserted bool
	// doubt is set while the batch may have been stored by an attempt that failed.
	doubt *store.Unconfirmed
}

func openDatabase(ctx context.Context, spec Spec, log zerolog.Logger) (Sink, error) {
	s := &databaseSink{spec: spec, log: log}
	if s.down = s.open(ctx); s.down != nil && !store.IsOutage(s.down) {
		return nil, s.down
	}
	return s, nil
}

func (s *databaseSink) open(ctx context.Context) error {
	opened, err := store.Open(ctx, s.spec.Target)
	if err != nil {
		return err
	}
	if s.store = opened; s.spec.Retain > 0 {
		s.expiry.repeat(ctx, expiryInterval(s.spec.Retain, time.Minute), func(ctx context.Context) {
			deleted, err := opened.Prune(ctx, time.Now(), s.spec.Retain)
			s.reportDeletion(ctx, deleted, err)
		})
	}
	s.trim(ctx)
	return nil
}

func (s *databaseSink) trim(ctx context.Context) {
	if s.store != nil && s.spec.MaxSize > 0 {
		deleted, err := s.store.Trim(ctx, s.spec.MaxSize)
		s.reportDeletion(ctx, deleted, err)
	}
}

func (s *databaseSink) reportDeletion(ctx context.Context, deleted int64, err error) {
	if err != nil && ctx.Err() == nil {
		s.log.Error().Err(err).Msg("cannot delete old records")
	} else if deleted > 0 {
		s.log.Debug().Int64("records", deleted).Msg("deleted old records")
	}
}

func (s *databaseSink) Add(r *record.Record) { s.batch = append(s.batch, *r) }

func (s *databaseSink) Commit(ctx context.Context, _ bool) error {
	err := s.deliver(ctx)
	if s.failed = err != nil; s.failed {
		return err
	}
	s.inserted = false
	s.Discard()
	s.trim(ctx)
	return nil
}

// deliver looks at the database's name before it inserts, and again afterwards.
func (s *databaseSink) deliver(ctx context.Context) error {
	for {
		if s.store != nil && s.store.Moved() {
			if err := s.leaveFile(); err != nil {
				return err
			}
		}
		if s.inserted {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := s.insert(ctx); err != nil {
			return err
		}
		s.inserted = true
	}
}

func (s *databaseSink) insert(ctx context.Context) error {
	if s.store == nil {
		if err := s.open(ctx); err != nil {
			return err
		}
	}
	if s.doubt != nil {
		stored, err := s.store.Confirm(ctx, s.doubt)
		if err != nil {
			return err
		}
		if s.doubt = nil; stored {
			return nil
		}
	}
	err := s.store.Insert(ctx, s.batch)
	s.doubt, _ = errors.AsType[*store.Unconfirmed](err)
	return err
}

// leaveFile closes an SQLite file that has lost its name, once it holds all that was stored in it.
func (s *databaseSink) leaveFile() error {
	if err := s.store.Settle(); err != nil {
		return err
	}
	s.inserted = s.inserted && !s.store.Removed()
	s.log.Warn().Str("database", s.spec.Target).Msg("the database was moved or removed; opening a new one")
	err := s.Close()
	return errors.Join(err, os.MkdirAll(filepath.Dir(s.spec.Target), folderMode))
}

func (s *databaseSink) Discard() bool {
	untouched := s.doubt == nil && !s.inserted
	if untouched {
		clear(s.batch)
		s.batch = s.batch[:0]
	}
	return untouched
}

// Reopen also starts afresh with a PostgreSQL database that fails, which makes a missing table again.
func (s *databaseSink) Reopen() error {
	switch {
	case s.store != nil && s.store.Moved():
		if err := s.leaveFile(); err != nil {
			return err
		}
		return s.open(context.Background())
	case s.failed && store.IsPostgres(s.spec.Target):
		return s.Close()
	}
	return nil
}

func (s *databaseSink) Traits() Traits { return Traits{Keeps: true, Down: s.down} }

func (s *databaseSink) Close() error {
	if s.store == nil {
		return nil
	}
	s.expiry.stop()
	closing := s.store
	s.store = nil
	return closing.Close()
}
