package store

import (
	"context"
	"time"

	"github.com/hsha-go/hsha/services/syslog/record"
)

// followInterval is how often a follower looks for new records.
const followInterval = 200 * time.Millisecond

// Follow is Read until ctx ends, which is no error. It outlasts an outage of PostgreSQL, and goes on in the file that
// takes the place of an SQLite database. After each look it calls looked, with the cause if the database is away.
func (c *Cursor) Follow(ctx context.Context, visit func(*record.Record) error, looked func(away error) error) error {
	callers := c.store
	closeOwn := func() {
		if c.store != callers {
			_ = c.store.Close() // it was only read
		}
	}
	defer closeOwn()
	for ctx.Err() == nil {
		// The successor is opened first: once it exists, nothing more is written to the old file.
		var next *Store
		var away error
		if c.store.Moved() {
			next, away = OpenReadOnly(ctx, c.store.name)
		}
		var visitErr error
		err := c.Read(ctx, func(r *record.Record) error {
			visitErr = visit(r)
			return visitErr
		})
		if next != nil {
			closeOwn()
			*c = *next.Find(c.query)
		}
		switch {
		case ctx.Err() != nil:
		case visitErr != nil || err != nil && !IsOutage(err):
			return err
		case err != nil:
			away = err
		}
		if err := looked(away); err != nil {
			return err
		}
		select {
		case <-time.After(followInterval):
		case <-ctx.Done():
		}
	}
	return nil
}
