package store

import (
	"context"
	"errors"
	"fmt"
)

// Times are microseconds since 1970. AUTOINCREMENT keeps ids rising after pruning has emptied the table, on which a
// follower depends.
func (sqlite) migrations() []string {
	return []string{fmt.Sprintf(`
		CREATE TABLE records (
			id INTEGER PRIMARY KEY AUTOINCREMENT,
			time INTEGER NOT NULL, received INTEGER NOT NULL,
			facility INTEGER NOT NULL, severity INTEGER NOT NULL, flags INTEGER NOT NULL,
			peer TEXT NOT NULL, host TEXT NOT NULL, app TEXT NOT NULL, pid TEXT NOT NULL, msgid TEXT NOT NULL,
			data TEXT NOT NULL, message TEXT NOT NULL, raw BLOB
		);
		CREATE INDEX records_time ON records (time);
		PRAGMA application_id = %d;
		PRAGMA user_version = 1;`, applicationID)}
}

func (postgres) migrations() []string {
	return []string{`
		CREATE TABLE records (
			id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
			time timestamptz NOT NULL, received timestamptz NOT NULL,
			facility smallint NOT NULL, severity smallint NOT NULL, flags smallint NOT NULL,
			peer text NOT NULL, host text NOT NULL, app text NOT NULL, pid text NOT NULL, msgid text NOT NULL,
			data text NOT NULL, message text NOT NULL, raw bytea
		);
		CREATE INDEX records_time ON records (time);
		CREATE TABLE records_schema (version integer NOT NULL);
		INSERT INTO records_schema VALUES (1);`}
}

func (s *Store) prepareSchema(ctx context.Context, writable bool) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if writable {
		if err := s.dialect.lockSchema(ctx, tx); err != nil {
			return err
		}
	}
	version, err := s.dialect.version(ctx, tx)
	switch newest := len(s.dialect.migrations()); {
	case err != nil:
		return err
	case version > newest:
		return fmt.Errorf("its schema is version %d, and this program knows only up to %d: upgrade it", version, newest)
	case !writable && version == 0:
		return errors.New("it is not a log database")
	case !writable:
		return nil
	}
	for _, script := range s.dialect.migrations()[version:] {
		if _, err := tx.ExecContext(ctx, script); err != nil {
			return fmt.Errorf("create the schema: %w", err)
		}
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	return s.dialect.tune(ctx, s.db)
}
