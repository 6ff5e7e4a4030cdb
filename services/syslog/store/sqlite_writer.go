package store

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/hsha-go/hsha/services/syslog/record"
)

var errFull = errors.New("the disk is full")

// isFull also takes a failed write, which is how SQLite reports a quota, and a full disk under its index of the log.
func isFull(err error) bool {
	refusal, ok := errors.AsType[*driver.Error](err)
	full := []int{codes.SQLITE_FULL, codes.SQLITE_IOERR_WRITE, codes.SQLITE_IOERR_SHMSIZE}
	return ok && slices.Contains(full, refusal.Code())
}

// quietPeriod is how long after its last change a database is made whole in its main file, so that it can be copied
// or taken to another disk.
const quietPeriod = 250 * time.Millisecond

// sqliteWriter changes an SQLite database. It cancels no statement, since the driver would then replace the
// connection by name, and the file may no longer be there.
type sqliteWriter struct {
	db      *sql.DB
	files   *files
	reserve reserve
	quiet   *time.Timer

	// mu is held for each change, so that nothing else uses up a spent reserve.
	mu     sync.Mutex
	closed bool
}

func (sqlite) newWriter(ctx context.Context, s *Store) (writer, error) {
	if err := keepLogFiles(ctx, s.db); err != nil {
		return nil, err
	}
	w := &sqliteWriter{db: s.db, files: s.files, reserve: reserve(s.files.path + reserveSuffix)}
	if _, err := measure(s.db); err != nil { // the first read makes the log's files
		return nil, err
	}
	if err := s.files.pinLogs(); err != nil {
		return nil, err
	}
	_ = w.reserve.keep(0) // on a full disk, each insert tries again
	w.quiet = time.AfterFunc(quietPeriod, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if !w.closed {
			_ = w.withReserve(func() error { return w.checkpoint("PASSIVE") }) // the records are safe in the log
		}
	})
	return w, nil
}

// rowsPerStatement shares the cost of running a statement.
const rowsPerStatement = 64

func (w *sqliteWriter) insert(_ context.Context, records []record.Record) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.quiet.Reset(quietPeriod)
	tx, err := w.db.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	var statement *sql.Stmt // closed with the transaction
	var values []any
	for chunk := range slices.Chunk(records, rowsPerStatement) {
		if statement == nil || len(chunk) < rowsPerStatement {
			if statement, err = tx.Prepare(insertStatement(len(chunk))); err != nil {
				return err
			}
		}
		values = values[:0]
		for i := range chunk {
			values = appendRow(values, sqlite{}, &chunk[i])
		}
		if _, err := statement.Exec(values...); err != nil {
			return err
		}
	}
	if err := w.keepReserve(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// insertStatement says OR FAIL because the transaction is rolled back whole, so no statement needs its own journal.
func insertStatement(rows int) string {
	row := "(" + strings.Repeat("?,", len(columns)-1) + "?)"
	return "INSERT OR FAIL INTO records (" + strings.Join(columns, ",") + ") VALUES " +
		strings.Repeat(row+",", rows-1) + row
}

// A querier is a database or a transaction.
type querier interface {
	QueryRow(query string, args ...any) *sql.Row
}

// extent is how large a database is.
type extent struct{ pages, free, pageSize int64 }

func (e extent) used() int64 { return (e.pages - e.free) * e.pageSize }

func measure(q querier) (e extent, err error) {
	err = q.QueryRow("SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size").
		Scan(&e.pages, &e.free, &e.pageSize)
	return e, err
}

// keepReserve sets aside what the main file will grow by when it takes over the log.
func (w *sqliteWriter) keepReserve(q querier) error {
	e, err := measure(q)
	if err != nil {
		return err
	}
	info, err := w.files.database.file.Stat()
	if err != nil {
		return err
	}
	return w.reserve.keep(e.pages*e.pageSize - info.Size())
}

// withReserve runs work that leads to free space, a second time with the reserve's if the disk is full.
func (w *sqliteWriter) withReserve(work func() error) error {
	err := work()
	if isFull(err) {
		w.reserve.spend()
		if err = w.checkpoint("TRUNCATE"); err == nil {
			err = work()
			_ = w.checkpoint("TRUNCATE") // the next try begins with one
		}
		_ = w.keepReserve(w.db) // inserts fail until they can
	}
	return err
}

// checkpoint copies the log into the main file. It goes by descriptors, so it works after a move.
func (w *sqliteWriter) checkpoint(mode string) error {
	var busy, frames, copied int
	// SQLite waits for readers and writers, but not for another server's checkpoint.
	for range 200 {
		err := w.db.QueryRow("PRAGMA wal_checkpoint("+mode+")").Scan(&busy, &frames, &copied)
		if err != nil || frames >= 0 && copied == frames {
			return err
		}
		if frames >= 0 {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return errors.New("another program keeps its log from being copied into it")
}

func (w *sqliteWriter) emptyLog() error {
	if w.files.database.removed() {
		return nil
	}
	return w.withReserve(func() error { return w.checkpoint("TRUNCATE") })
}

func (w *sqliteWriter) settle() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.emptyLog()
}

// change runs one step of maintenance, but never on a file that somebody has put aside.
func (w *sqliteWriter) change(work func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.files.moved() {
		return nil
	}
	return w.withReserve(work)
}

// delete halves the step until the disk has room for it.
func (w *sqliteWriter) delete(_ context.Context, statement string, most int, args ...any) (deleted int64, err error) {
	for ; most > 0; most /= 2 {
		err = w.change(func() error {
			deleted, err = rowsAffected(w.db.Exec(statement, append([]any{most}, args...)...))
			return err
		})
		if !isFull(err) {
			break
		}
	}
	if deleted > 0 {
		w.quiet.Reset(quietPeriod)
	}
	return deleted, err
}

// shrink gives free pages back to the file system, unless they are few enough to be needed again soon.
func (w *sqliteWriter) shrink(ctx context.Context) error {
	e, err := measure(w.db)
	if err != nil || e.free <= e.pages/8 {
		return err
	}
	var incremental int
	if err := w.db.QueryRow("PRAGMA auto_vacuum").Scan(&incremental); err != nil {
		return err
	}
	if incremental == 0 {
		err = w.rebuild(e)
	} else {
		err = w.vacuum(ctx, e.free)
	}
	if err != nil {
		return err
	}
	return w.change(func() error {
		if err := w.checkpoint("TRUNCATE"); err != nil {
			return err
		}
		w.reserve.spend() // it may have grown with a burst
		_ = w.keepReserve(w.db)
		return nil
	})
}

func (w *sqliteWriter) vacuum(ctx context.Context, pages int64) error {
	for step := int64(2048); pages > 0 && ctx.Err() == nil; {
		err := w.change(func() error {
			// Each page is a step of the statement.
			rows, err := w.db.Query("PRAGMA incremental_vacuum(" + strconv.FormatInt(step, 10) + ")")
			if err != nil {
				return err
			}
			for rows.Next() {
			}
			return errors.Join(rows.Err(), rows.Close())
		})
		switch {
		case err == nil:
			pages -= step
		case isFull(err) && step > 1:
			step /= 2
		default:
			return err
		}
	}
	return nil
}

// rebuild is the only way to shrink a file that was made without incremental vacuuming, and turns that on. It stops
// inserts and needs room for a copy, so it waits until little is left. The free pages take new records meanwhile.
func (w *sqliteWriter) rebuild(e extent) error {
	const quickToCopy = 64 << 20
	if e.used() > quickToCopy || e.free < e.pages/2 {
		return nil
	}
	err := w.change(func() error {
		_, err := w.db.Exec("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
		return err
	})
	if isFull(err) {
		return nil
	}
	return err
}

func (w *sqliteWriter) size() (int64, error) {
	e, err := measure(w.db)
	return e.used(), err
}

func (w *sqliteWriter) close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.quiet.Stop()
	if w.closed {
		return nil
	}
	w.closed = true
	if !w.files.moved() {
		_ = w.withReserve(func() error { return w.checkpoint("PASSIVE") }) // the records are safe in the log
		return nil
	}
	// SQLite would leave the log of a moved file as it is.
	if err := w.emptyLog(); err != nil {
		return err
	}
	return w.files.unlinkLogs()
}
