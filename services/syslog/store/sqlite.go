package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

type sqlite struct{}

// applicationID is "hsha" in ASCII. It tells our files from other programs', whose user_version means something else.
const applicationID = 0x68736861

func openSQLite(path string, writable bool) (*Store, error) {
	files, err := findFiles(path, writable)
	if err != nil {
		return nil, fmt.Errorf("database: %w", err)
	}
	// A search reads few pages twice, so a larger cache would only cost it fresh memory.
	options := "mode=ro&_busy_timeout=10000&_pragma=cache_size(64)"
	if writable {
		options = "mode=rw&_busy_timeout=10000&_synchronous=FULL&_txlock=immediate&_pragma=journal_size_limit(16777216)"
		// Only a new file can be told to give space back.
		if info, err := files.database.file.Stat(); err == nil && info.Size() == 0 {
			options += "&_pragma=auto_vacuum(INCREMENTAL)"
		}
	}
	rooted := "/" + strings.TrimPrefix(filepath.ToSlash(files.path), "/") // as in file:///C:/logs.db
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: rooted, RawQuery: options}).String())
	if err != nil {
		files.close()
		return nil, err
	}
	// SQLite has one writer, and waiting for the connection is cheaper than waiting for its lock.
	db.SetMaxOpenConns(1)
	return &Store{name: path, db: db, dialect: sqlite{}, files: files, scans: &repeater{db: db}}, nil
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
	return err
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

func (sqlite) stamp(t time.Time) any { return t.UnixMicro() }
