package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/hsha-go/hsha/services/syslog/record"
)

// postgresWriter changes a PostgreSQL database.
type postgresWriter struct {
	db *sql.DB
	// timeout is how long one change may take before its connection is given up.
	timeout time.Duration
	ledger  ledger
}

func (postgres) newWriter(_ context.Context, s *Store) (writer, error) {
	return &postgresWriter{db: s.db, timeout: 15 * time.Second}, nil
}

// use lends a connection for a limited time, and keeps none that has failed: it may lead to a server that has become
// a standby, while its name has moved on to the new primary.
func (w *postgresWriter) use(ctx context.Context, work func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, w.timeout)
	defer cancel()
	conn, err := w.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	rawErr := conn.Raw(func(raw any) error {
		if err = work(ctx, raw.(*stdlib.Conn).Conn()); err != nil {
			return driver.ErrBadConn
		}
		return nil
	})
	if err == nil {
		return rawErr
	}
	return err
}

// takeTurn makes the servers that share a database write one at a time. Otherwise ids would become visible out of
// order, and a follower would pass over the late ones. A back end that froze in its turn cannot be made to let go;
// once its writer must have given up, the turns move to the next lock.
//
// An acknowledgement promises that the record is on disk, so a database's habit of not waiting for that is overruled.
func (w *postgresWriter) takeTurn() string {
	return fmt.Sprintf(`SET LOCAL idle_in_transaction_session_timeout = %[2]d; SET LOCAL lock_timeout = %[2]d;
		SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';
		SELECT CASE WHEN NOT pg_try_advisory_xact_lock(%[1]d) THEN pg_advisory_xact_lock(%[1]d + (
			SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
			WHERE locktype = 'advisory' AND granted AND classid = 0 AND objid BETWEEN %[1]d AND %[1]d + 999
				AND datname = current_database() AND xact_start < now() - %[2]d * interval '1 ms')) END`,
		applicationID, w.timeout.Milliseconds())
}

// Unconfirmed is the error of an insert whose commit was sent but not answered. [Store.Confirm] finds its outcome.
type Unconfirmed struct {
	error

	// Another server may give the same transaction and row ids to others after a failover, but hardly the same time.
	transaction, lastID int64
	lastReceived        time.Time
}

func (u *Unconfirmed) Unwrap() error { return u.error }

func (w *postgresWriter) insert(ctx context.Context, records []record.Record) error {
	if len(records) == 0 {
		return nil
	}
	var values []any
	rows := pgx.CopyFromSlice(len(records), func(i int) ([]any, error) {
		values = appendRow(values[:0], postgres{}, &records[i])
		return values, nil
	})
	return w.use(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		if _, err := conn.Exec(ctx, "BEGIN; "+w.takeTurn()); err != nil {
			return err
		}
		if _, err := conn.CopyFrom(ctx, pgx.Identifier{"records"}, columns, rows); err != nil {
			return err
		}
		var doubt Unconfirmed
		const last = "SELECT txid_current() % (1::bigint << 32), id, received FROM records ORDER BY id DESC LIMIT 1"
		if err := conn.QueryRow(ctx, last).Scan(&doubt.transaction, &doubt.lastID, &doubt.lastReceived); err != nil {
			return err
		}
		if _, doubt.error = conn.Exec(ctx, "COMMIT"); doubt.error != nil {
			return &doubt
		}
		return nil
	})
}

// Confirm reports whether the records of a failed insert were stored after all. It fails until that is decided.
func (s *Store) Confirm(ctx context.Context, doubt *Unconfirmed) (stored bool, err error) {
	err = s.writer.(*postgresWriter).use(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		var running bool
		const activity = "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE backend_xid::text::bigint = $1)"
		if err := conn.QueryRow(ctx, activity, doubt.transaction).Scan(&running); err != nil {
			return err
		}
		if running {
			return errors.New("its last commit is still under way")
		}
		const row = "SELECT EXISTS (SELECT FROM records WHERE id = $1 AND received = $2)"
		return conn.QueryRow(ctx, row, doubt.lastID, doubt.lastReceived).Scan(&stored)
	})
	if stored && err == nil {
		err = s.forgetNames(ctx)
	}
	return stored, s.named(err)
}

func (w *postgresWriter) delete(ctx context.Context, statement string, most int, args ...any) (n int64, err error) {
	err = w.use(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		tag, err := conn.Exec(ctx, statement, append([]any{most}, args...)...)
		n = tag.RowsAffected()
		return err
	})
	return n, err
}

// Space is the business of PostgreSQL's own vacuuming.
func (*postgresWriter) shrink(context.Context) error { return nil }
func (*postgresWriter) settle() error                { return nil }
func (*postgresWriter) close() error                 { return nil }
