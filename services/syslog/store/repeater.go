package store

import (
	"context"
	"database/sql"
	"sync"
)

type rowsSource interface {
	QueryContext(ctx context.Context, statement string, args ...any) (*sql.Rows, error)
}

// A repeater keeps its latest statement prepared, since a search runs the same one on many short ranges.
type repeater struct {
	db *sql.DB

	mu        sync.Mutex
	statement string
	prepared  *sql.Stmt
}

func (r *repeater) QueryContext(ctx context.Context, statement string, args ...any) (*sql.Rows, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if statement != r.statement {
		prepared, err := r.db.PrepareContext(ctx, statement)
		if err != nil {
			return nil, err
		}
		if r.prepared != nil {
			_ = r.prepared.Close() // rows that are still open keep it until they close
		}
		r.statement, r.prepared = statement, prepared
	}
	return r.prepared.QueryContext(ctx, args...)
}
