// Package store keeps records in SQLite or PostgreSQL and finds them again. Both hold the same table, "records", in
// which id is the order of arrival. Any goroutine may use a Store.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/services/syslog/record"
)

// A Store is an open database of records.
type Store struct {
	name    string
	db      *sql.DB
	dialect dialect
	files   *files
	scans   rowsSource
	writer  writer // nil if the store is read-only

	unindexed atomic.Int64 // the records stored since the search indexes were last seen to be complete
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
	newWriter(ctx context.Context, s *Store) (writer, error)
	// stamp is a time as the time columns hold it.
	stamp(t time.Time) any
}

// A writer changes a database whose schema is up to date.
type writer interface {
	upkeeper
	insert(ctx context.Context, records []record.Record) error
	// delete runs a statement whose first parameter is the most rows to delete, which it may lower.
	delete(ctx context.Context, statement string, most int, args ...any) (deleted int64, err error)
	trim(ctx context.Context, size int64) (deleted int64, err error)
	// shrink gives unused space back to the disk.
	shrink(ctx context.Context) error
	settle() error
	close() error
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
		if writable {
			defer lockFolder(location)()
		}
		s, err = openSQLite(location, writable)
	}
	if err != nil {
		return nil, err
	}
	if err = s.prepareSchema(ctx, writable); err == nil && writable {
		s.writer, err = s.dialect.newWriter(ctx, s)
	}
	if err != nil {
		_ = s.Close()
		return nil, s.named(err)
	}
	if writable {
		s.prepareIndexes(ctx)
	}
	return s, nil
}

// Insert stores all of the records or none, in order. When it succeeds they are on disk. After an error that is not
// [*Unconfirmed], they are not in the database.
func (s *Store) Insert(ctx context.Context, records []record.Record) error {
	err := s.writer.insert(ctx, records)
	if err == nil {
		s.indexNames(ctx, len(records))
	}
	return s.named(err)
}

// Moved reports that the location no longer leads to this SQLite database.
func (s *Store) Moved() bool { return s.files.moved() }

// Removed reports that this SQLite database has no name at all, so what it holds ends with it.
func (s *Store) Removed() bool { return s.files != nil && s.files.database.removed() }

// Settle puts all that an SQLite database holds into its main file, wherever that is now.
func (s *Store) Settle() error { return s.named(s.writer.settle()) }

// Close closes the database, and leaves a moved one whole.
func (s *Store) Close() (err error) {
	if s.writer != nil {
		err = s.writer.close()
	}
	defer s.files.close()
	return s.named(errors.Join(err, s.db.Close()))
}

// named says which database failed, without its password.
func (s *Store) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("database %s: %w", s.name, err)
}
