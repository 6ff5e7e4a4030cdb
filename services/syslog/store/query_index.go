package store

import (
	"context"
	"database/sql"
	"fmt"
	"time"
)

// The search indexes hold nothing that the records do not, and every search is right without them. So they are no
// part of the schema's version, and a failure to write them, as on a full disk, stops nothing.

// hasIndexes goes by the one that is dropped with the records' table.
func (s *Store) hasIndexes(ctx context.Context) (found bool) {
	return s.db.QueryRowContext(ctx, s.dialect.hasIndex(), "records_doubtful").Scan(&found) == nil && found
}

// prepareIndexes makes the indexes if they are missing. It spends a short while on the names of old records, and
// leaves the rest to later inserts.
func (s *Store) prepareIndexes(ctx context.Context) {
	if !s.hasIndexes(ctx) {
		_ = s.writer.upkeep(ctx, func(ctx context.Context, tx *sql.Tx) error {
			// The index comes first: of servers that start together, all but one fail there.
			_, err := tx.ExecContext(ctx, fmt.Sprintf(`CREATE INDEX records_doubtful ON records (received) WHERE %s;
				DROP TABLE IF EXISTS records_names;
				CREATE TABLE records_names (span %s PRIMARY KEY, hosts bytea NOT NULL, apps bytea NOT NULL)`,
				isDoubtful, s.dialect.rowKey()))
			return err
		})
	}
	s.unindexed.Store(pageIDs)
	for end := time.Now().Add(2 * time.Second); s.indexNames(ctx, 0) && time.Now().Before(end); {
	}
}

// indexNames follows an insert. Now and then it lists the names of one span, and reports whether it did.
func (s *Store) indexNames(ctx context.Context, stored int) (listed bool) {
	if s.unindexed.Add(int64(stored)) < pageIDs {
		return false
	}
	err := s.writer.upkeep(ctx, func(ctx context.Context, tx *sql.Tx) error {
		span, found, err := nextSpan(ctx, tx)
		if listed = found; !found || err != nil {
			return err
		}
		return listSpan(ctx, tx, span)
	})
	if listed = listed && err == nil; !listed {
		s.unindexed.Store(0)
	}
	return listed
}

// forgetNames is for records that became visible late, when another server may have listed their span without them.
func (s *Store) forgetNames(ctx context.Context) error {
	if !s.hasIndexes(ctx) {
		return nil
	}
	s.unindexed.Store(pageIDs)
	return s.writer.upkeep(ctx, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "DELETE FROM records_names")
		return err
	})
}

// nextSpan drops the rows of spans whose records are gone, and finds a complete span with no row. Those with one are
// neighbours, and grow first towards the newest records, then towards the oldest.
func nextSpan(ctx context.Context, tx *sql.Tx) (span int64, found bool, err error) {
	var firstID, lastID int64
	const ids = "SELECT coalesce((SELECT min(id) FROM records), 0), coalesce((SELECT max(id) FROM records), 0)"
	if err := tx.QueryRowContext(ctx, ids).Scan(&firstID, &lastID); err != nil {
		return 0, false, err
	}
	oldest, newest := firstID/spanIDs, (lastID+1)/spanIDs-1
	const drop = "DELETE FROM records_names WHERE span < $1 OR span > $2"
	if _, err := tx.ExecContext(ctx, drop, oldest, newest); err != nil {
		return 0, false, err
	}
	var low, high sql.NullInt64
	const spans = "SELECT (SELECT min(span) FROM records_names), (SELECT max(span) FROM records_names)"
	switch err = tx.QueryRowContext(ctx, spans).Scan(&low, &high); {
	case !high.Valid:
		span = newest
	case high.Int64 < newest:
		span = high.Int64 + 1
	default:
		span = low.Int64 - 1
	}
	return span, span >= oldest, err
}

func listSpan(ctx context.Context, tx *sql.Tx, span int64) error {
	// One text for each block costs far less than a row for each record, or than sorting them in SQL.
	const names = "string_agg(CASE WHEN octet_length(%[1]s) > 255 THEN '" + tooLong + "' ELSE %[1]s END, '\n')"
	statement := "SELECT " + fmt.Sprintf(names, "host") + ", " + fmt.Sprintf(names, "app") +
		" FROM records WHERE id >= $1 AND id <= $2"
	hosts, apps := map[string]*blockSet{}, map[string]*blockSet{}
	for block := range 64 {
		var blockHosts, blockApps sql.NullString
		ids := blockRange(span, block)
		if err := tx.QueryRowContext(ctx, statement, ids.first, ids.last).Scan(&blockHosts, &blockApps); err != nil {
			return err
		}
		noteNames(hosts, blockHosts.String, block)
		noteNames(apps, blockApps.String, block)
	}
	_, err := tx.ExecContext(ctx, "INSERT INTO records_names VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
		span, []byte(listNames(hosts)), []byte(listNames(apps)))
	return err
}

// An upkeeper runs a transaction that adds to the indexes, under the same care as an insert.
type upkeeper interface {
	upkeep(ctx context.Context, work func(context.Context, *sql.Tx) error) error
}

func (w *sqliteWriter) upkeep(ctx context.Context, work func(context.Context, *sql.Tx) error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.quiet.Reset(quietPeriod)
	if w.files.moved() {
		return nil // nothing is added to a file that somebody has put aside
	}
	return transact(context.WithoutCancel(ctx), w.db, func(ctx context.Context, tx *sql.Tx) error {
		if err := work(ctx, tx); err != nil {
			return err
		}
		return w.keepReserve(tx)
	})
}

func (w *postgresWriter) upkeep(ctx context.Context, work func(context.Context, *sql.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, w.timeout)
	defer cancel()
	return transact(ctx, w.db, work)
}

func transact(ctx context.Context, db *sql.DB, work func(context.Context, *sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := work(ctx, tx); err != nil {
		return err
	}
	return tx.Commit()
}
