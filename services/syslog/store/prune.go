package store

import (
	"context"
	"database/sql"
	"time"
)

// deleteStep is the most rows that one statement deletes, which is short enough to let inserts through.
const deleteStep = 20_000

// Prune deletes the records that were received more than retain before now, and returns their number.
func (s *Store) Prune(ctx context.Context, now time.Time, retain time.Duration) (total int64, err error) {
	// Old records are at the front, so each step looks only there.
	// Passing over the future keeps a spell with a wrong clock from blocking the front.
	const step = `DELETE FROM records WHERE received < $2 AND id <=
		(SELECT max(id) FROM (SELECT id FROM records WHERE received <= $3 ORDER BY id LIMIT $1) AS front)`
	for ctx.Err() == nil {
		deleted, err := s.writer.delete(ctx, step, deleteStep, s.dialect.stamp(now.Add(-retain)), s.dialect.stamp(now))
		if err != nil {
			return total, s.named(err)
		}
		if deleted == 0 {
			return total, s.named(s.writer.shrink(ctx))
		}
		total += deleted
	}
	return total, ctx.Err()
}

// Trim deletes the oldest records until the rest take at most size bytes, and returns their number. One goroutine at
// a time may call it.
func (s *Store) Trim(ctx context.Context, size int64) (int64, error) {
	deleted, err := s.writer.trim(ctx, size)
	return deleted, s.named(err)
}

func (w *sqliteWriter) trim(ctx context.Context, size int64) (total int64, err error) {
	const step = "DELETE FROM records WHERE id IN (SELECT id FROM records ORDER BY id LIMIT $1)"
	used, err := w.size()
	if err != nil || used <= size {
		return 0, err
	}
	// Going a little under the limit spares the next inserts a transaction.
	goal := size - min(size/32, 8<<20)
	for rows := int64(16); used > goal && ctx.Err() == nil; {
		deleted, err := w.delete(ctx, step, int(rows))
		if err != nil || deleted == 0 {
			return total, err
		}
		total += deleted
		before := used
		if used, err = w.size(); err != nil {
			return total, err
		}
		// The rows just deleted are the only hint at the size of the next.
		rows = min(4*rows, deleteStep, (used-goal)*deleted/max(before-used, 1)+1)
	}
	return total, w.shrink(ctx)
}

func rowsAffected(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
