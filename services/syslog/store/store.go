// Package store keeps records in SQLite or PostgreSQL and finds them again. Both hold the same table, "records", in
// which id is the order of arrival. Any goroutine may use a Store.
package store

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/hsha-go/hsha/services/syslog/record"
)

// A Store is an open database of records.
type Store struct {
	name    string
	db      *sql.DB
	dialect dialect
}

// A dialect is what differs between the databases. All other SQL is shared.
type dialect interface {
	queryDialect
	// migrations lists the scripts that each raise the schema's version by one. A released one never changes.
	migrations() []string
	// lockSchema keeps other servers from migrating until the transaction ends.
	lockSchema(ctx context.Context, tx *sql.Tx) error
	// version is 0 for a database that holds no log schema.
	version(ctx context.Context, tx *sql.Tx) (int, error)
	// tune makes the settings that stay with the database, once that is known to be ours.
	tune(ctx context.Context, db *sql.DB) error
	insert(ctx context.Context, db *sql.DB, records []record.Record) error
	// stamp is a time as the time columns hold it.
	stamp(t time.Time) any
}

// IsPostgres reports whether a location is a PostgreSQL URL. Any other is the path of an SQLite file.
func IsPostgres(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
}

// Open opens a database for writing. It creates the schema, or brings an older one up to date.
func Open(ctx context.Context, location string) (*Store, error) { return open(ctx, location, true) }

// OpenReadOnly opens a database that a server has made, and changes nothing in it.
func OpenReadOnly(ctx context.Context, location string) (*Store, error) {
	return open(ctx, location, false)
}

func open(ctx context.Context, location string, writable bool) (s *Store, err error) {
	if IsPostgres(location) {
		s, err = openPostgres(location)
	} else {
		s, err = openSQLite(location, writable)
	}
	if err != nil {
		return nil, err
	}
	if err := s.prepareSchema(ctx, writable); err != nil {
		_ = s.db.Close()
		return nil, s.named(err)
	}
	return s, nil
}

// Insert stores all of the records or none, in order. When it succeeds they are on disk.
func (s *Store) Insert(ctx context.Context, records []record.Record) error {
	return s.named(s.dialect.insert(ctx, s.db, records))
}

// Prune deletes the records that were received more than retain before now, and returns their number.
func (s *Store) Prune(ctx context.Context, now time.Time, retain time.Duration) (total int64, err error) {
	// Old records are at the front, so each step looks only there, and is short enough to let inserts through.
	// Passing over the future keeps a spell with a wrong clock from blocking the front.
	const step = `DELETE FROM records WHERE received < $1 AND id <=
		(SELECT max(id) FROM (SELECT id FROM records WHERE received <= $2 ORDER BY id LIMIT 20000) AS front)`
	for {
		result, err := s.db.ExecContext(ctx, step, s.dialect.stamp(now.Add(-retain)), s.dialect.stamp(now))
		if err != nil {
			return total, s.named(err)
		}
		deleted, err := result.RowsAffected()
		if deleted == 0 || err != nil {
			return total, s.named(err)
		}
		total += deleted
	}
}

// Close closes the database.
func (s *Store) Close() error { return s.named(s.db.Close()) }

// named says which database failed, without its password.
func (s *Store) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("database %s: %w", s.name, err)
}
