package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

type postgres struct{}

func openPostgres(url string) (*Store, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 10*time.Second)
	// PgBouncer's transaction mode would lose a statement that is prepared under a name.
	if config.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	name := fmt.Sprintf("postgres://%s:%d/%s", config.Host, config.Port, config.Database)
	db := stdlib.OpenDB(*config)
	return &Store{name: name, db: db, dialect: postgres{}, scans: db}, nil
}

// IsOutage reports that an error came from a PostgreSQL server that is away or busy, and not from a wrong setting.
func IsOutage(err error) bool {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		// A lost connection, a read-only spell, a lack of resources, and a start or stop.
		return slices.ContainsFunc([]string{"08", "25", "53", "57"}, func(class string) bool {
			return strings.HasPrefix(refusal.Code, class)
		})
	}
	_, network := errors.AsType[*net.OpError](err)
	_, lookup := errors.AsType[*net.DNSError](err)
	return network || lookup || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, io.EOF) || errors.Is(err, driver.ErrBadConn) || errors.Is(err, pgconn.ErrConnClosed)
}

func (postgres) lockSchema(ctx context.Context, tx *sql.Tx) error {
	// In another encoding some record would be refused, and retried for ever.
	var encoding string
	if err := tx.QueryRowContext(ctx, "SHOW server_encoding").Scan(&encoding); err != nil {
		return err
	}
	if encoding != "UTF8" && encoding != "SQL_ASCII" {
		return fmt.Errorf("its encoding is %s: create it with UTF8", encoding)
	}
	// A server that vanishes in its turn loses it after a minute. Inserts use the locks from applicationID up.
	_, err := tx.ExecContext(ctx, fmt.Sprintf(
		"SET LOCAL idle_in_transaction_session_timeout = '1min'; SELECT pg_advisory_xact_lock(%d)", applicationID-1))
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

func (postgres) stamp(t time.Time) any { return t }
