package store

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/hsha-go/hsha/services/syslog/record"
)

type postgres struct{}

func openPostgres(url string) (*Store, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 10*time.Second)
	name := fmt.Sprintf("postgres://%s:%d/%s", config.Host, config.Port, config.Database)
	return &Store{name: name, db: stdlib.OpenDB(*config), dialect: postgres{}}, nil
}

// takeTurn makes the servers that share a database write one at a time. Otherwise ids would become visible out of
// order, and a follower would pass over the late ones. A server that vanishes in its turn loses it after a minute.
// An acknowledgement promises that the record is on disk, so a database's habit of not waiting for that is overruled.
var takeTurn = fmt.Sprintf(`SET LOCAL idle_in_transaction_session_timeout = '1min';
	SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';
	SELECT pg_advisory_xact_lock(%d)`, applicationID)

func (postgres) lockSchema(ctx context.Context, tx *sql.Tx) error {
	// In another encoding some record would be refused, and retried for ever.
	var encoding string
	if err := tx.QueryRowContext(ctx, "SHOW server_encoding").Scan(&encoding); err != nil {
		return err
	}
	if encoding != "UTF8" && encoding != "SQL_ASCII" {
		return fmt.Errorf("its encoding is %s: create it with UTF8", encoding)
	}
	_, err := tx.ExecContext(ctx, takeTurn)
	return err
}

func (postgres) version(ctx context.Context, tx *sql.Tx) (version int, err error) {
	var exists bool
	const find = `SELECT count(*) > 0 FROM pg_tables
		WHERE tablename = 'records_schema' AND schemaname = ANY (current_schemas(false))`
	if err = tx.QueryRowContext(ctx, find).Scan(&exists); exists {
		err = tx.QueryRowContext(ctx, "SELECT greatest(version, 0) FROM records_schema").Scan(&version)
	}
	return version, err
}

func (postgres) tune(context.Context, *sql.DB) error { return nil }

func (d postgres) insert(ctx context.Context, db *sql.DB, records []record.Record) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	var values []any
	rows := pgx.CopyFromSlice(len(records), func(i int) ([]any, error) {
		values = appendRow(values[:0], d, &records[i])
		return values, nil
	})
	return conn.Raw(func(driver any) error {
		return pgx.BeginFunc(ctx, driver.(*stdlib.Conn).Conn(), func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, takeTurn); err != nil {
				return err
			}
			_, err := tx.CopyFrom(ctx, pgx.Identifier{"records"}, columns, rows)
			return err
		})
	})
}

func (postgres) stamp(t time.Time) any { return t }
