package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// A ledger knows the size of a PostgreSQL database's records. PostgreSQL knows only that of its files, which deleting
// does not change. The ledger reads the size of each row once, oldest first, so it never takes the whole for larger
// than it is.
type ledger struct {
	stretches []stretch
	bytes     int64 // of them all
	readTo    int64 // the last id that has been counted
}

// A stretch is the rows that follow the one before it, which are deleted together.
type stretch struct{ lastID, bytes int64 }

const (
	// stretchesPerLimit bounds the ledger, and how far below the limit a deletion goes.
	stretchesPerLimit = 256
	// rowOverhead is a row's pointer and its entries in the two indexes.
	rowOverhead = 52
	// readingTime is how long one Trim may spend catching up with a database that it has not seen.
	readingTime = 250 * time.Millisecond
)

func (l *ledger) add(id, bytes, limit int64) {
	if last := len(l.stretches) - 1; last < 0 || l.stretches[last].bytes >= limit/stretchesPerLimit {
		l.stretches = append(l.stretches, stretch{})
	}
	last := &l.stretches[len(l.stretches)-1]
	last.lastID, last.bytes = id, last.bytes+bytes
	l.readTo, l.bytes = id, l.bytes+bytes
}

func (l *ledger) forgetOldest() { l.bytes, l.stretches = l.bytes-l.stretches[0].bytes, l.stretches[1:] }

// update forgets the rows that anybody has deleted from the front, and counts those that anybody has added.
func (l *ledger) update(ctx context.Context, conn *pgx.Conn, limit int64) error {
	var first, last int64
	const ends = "SELECT coalesce(min(id), 0), coalesce(max(id), 0) FROM records"
	if err := conn.QueryRow(ctx, ends).Scan(&first, &last); err != nil {
		return err
	}
	if last < l.readTo { // it was emptied, or made again
		*l = ledger{}
	}
	for len(l.stretches) > 0 && l.stretches[0].lastID < first {
		l.forgetOldest()
	}
	for end := time.Now().Add(readingTime); l.readTo < last && time.Now().Before(end); {
		const sizes = "SELECT id, pg_column_size(records.*) FROM records WHERE id > $1 ORDER BY id LIMIT $2"
		rows, _ := conn.Query(ctx, sizes, l.readTo, deleteStep) // ForEachRow has the error
		var id, bytes int64
		_, err := pgx.ForEachRow(rows, []any{&id, &bytes}, func() error {
			l.add(id, bytes+rowOverhead, limit)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *postgresWriter) trim(ctx context.Context, limit int64) (total int64, err error) {
	l := &w.ledger
	err = w.use(ctx, func(ctx context.Context, conn *pgx.Conn) error { return l.update(ctx, conn, limit) })
	for err == nil && l.bytes > limit {
		const step = "DELETE FROM records WHERE id IN (SELECT id FROM records WHERE id <= $2 ORDER BY id LIMIT $1)"
		var deleted int64
		if deleted, err = w.delete(ctx, step, deleteStep, l.stretches[0].lastID); err == nil && deleted < deleteStep {
			l.forgetOldest()
		}
		total += deleted
	}
	return total, err
}
