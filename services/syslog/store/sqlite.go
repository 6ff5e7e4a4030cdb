package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/hsha-go/hsha/services/syslog/record"
)

type sqlite struct{}

// applicationID is "hsha" in ASCII. It tells our files from other programs', whose user_version means something else.
const applicationID = 0x68736861

func openSQLite(path string, writable bool) (*Store, error) {
	options := "mode=ro&_busy_timeout=10000"
	if writable {
		options = "_busy_timeout=10000&_synchronous=FULL&_txlock=immediate&_pragma=journal_size_limit(67108864)"
	}
	if err := checkFile(path, writable); err != nil {
		return nil, fmt.Errorf("database: %w", err)
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: absolute, RawQuery: options}).String())
	if err != nil {
		return nil, err
	}
	// SQLite has one writer, and waiting for the connection is cheaper than waiting for its lock.
	db.SetMaxOpenConns(1)
	return &Store{name: path, db: db, dialect: sqlite{}}, nil
}

// checkFile names the cause where SQLite would only say "unable to open", and keeps a new log from other users.
// It opens no file that exists: closing one would release the locks of this process's other connections to it.
func checkFile(path string, create bool) error {
	info, err := os.Stat(path)
	if create && errors.Is(err, os.ErrNotExist) {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o640)
		if err != nil {
			return err
		}
		return file.Close()
	}
	if err == nil && info.IsDir() {
		return fmt.Errorf("%s is a directory", path)
	}
	return err
}

// lockSchema has nothing to do, since a writer's transactions begin with the write lock.
func (sqlite) lockSchema(context.Context, *sql.Tx) error { return nil }

func (sqlite) version(ctx context.Context, tx *sql.Tx) (int, error) {
	var application, version, objects int
	err := tx.QueryRowContext(ctx, `SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`).Scan(&application, &version, &objects)
	if err == nil && (version < 0 || application != applicationID && (objects > 0 || version > 0)) {
		err = errors.New("it is another program's database")
	}
	return version, err
}

// tune turns on the write-ahead log, which lets readers in during a write. Changing to it does not wait for a lock,
// and servers that start together on a new file meet there.
func (sqlite) tune(ctx context.Context, db *sql.DB) (err error) {
	for range 500 {
		_, err = db.ExecContext(ctx, "PRAGMA journal_mode = WAL")
		if refusal, ok := errors.AsType[*driver.Error](err); !ok || refusal.Code() != codes.SQLITE_BUSY {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	if err != nil {
		return err
	}
	return keepLogFiles(ctx, db)
}

// keepLogFiles leaves the emptied -wal and -shm files at close. A reader needs them, and may not be able to make them.
func keepLogFiles(ctx context.Context, db *sql.DB) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	return conn.Raw(func(raw any) error {
		_, err := raw.(driver.FileControl).FileControlPersistWAL("main", 1)
		return err
	})
}

// rowsPerStatement shares the cost of running a statement.
const rowsPerStatement = 64

func (d sqlite) insert(ctx context.Context, db *sql.DB, records []record.Record) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	var statement *sql.Stmt // closed with the transaction
	var values []any
	for chunk := range slices.Chunk(records, rowsPerStatement) {
		if statement == nil || len(chunk) < rowsPerStatement {
			if statement, err = tx.PrepareContext(ctx, insertStatement(len(chunk))); err != nil {
				return err
			}
		}
		values = values[:0]
		for i := range chunk {
			values = appendRow(values, d, &chunk[i])
		}
		// The driver starts a goroutine for each statement that can be cancelled; the transaction's context suffices.
		if _, err := statement.ExecContext(context.WithoutCancel(ctx), values...); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// insertStatement says OR FAIL because the transaction is rolled back whole, so no statement needs its own journal.
func insertStatement(rows int) string {
	row := "(" + strings.Repeat("?,", len(columns)-1) + "?)"
	return "INSERT OR FAIL INTO records (" + strings.Join(columns, ",") + ") VALUES " +
		strings.Repeat(row+",", rows-1) + row
}

func (sqlite) stamp(t time.Time) any { return t.UnixMicro() }
