package store

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/hsha-go/hsha/services/syslog/record"
)

// A Query selects records. Every field that is set must match.
type Query struct {
	// Since and Until bound the record's own time. Until is exclusive.
	Since, Until time.Time
	// Severities and Facilities list those wanted.
	Severities, Facilities record.Set
	// Hosts and Apps list names of which one must match, in any letter case, with * for any characters.
	Hosts, Apps []string
	// Text must occur in the message exactly.
	Text string
}

// A Cursor reads a query's records in the order of arrival, and remembers how far it has read.
type Cursor struct {
	store *Store
	query Query
	after int64 // the id up to which all has been read
}

// Find returns a cursor at the start of the database.
func (s *Store) Find(query Query) *Cursor { return &Cursor{store: s, query: query} }

// A page's records are read before any is visited, so that a stalled reader, such as a pager, holds no snapshot:
// that would keep the writer from reusing its log. These bound a page.
const (
	pageIDs   = 4096
	pageBytes = 4 << 20
)

// Read visits the matches that have been stored since the last call. It stops at visit's first error.
// A record's bytes are valid only during its visit.
func (c *Cursor) Read(ctx context.Context, visit func(*record.Record) error) error {
	first, last, err := c.unread(ctx)
	if err != nil {
		return c.store.named(err)
	}
	var p page
	for c.after = max(c.after, first-1); c.after < last; {
		if err := c.readPage(ctx, min(c.after+pageIDs, last), &p); err != nil {
			return c.store.named(err)
		}
		for i := range p.records {
			if err := visit(&p.records[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// unread bounds the ids that are worth reading. At the start, the index on time narrows them.
func (c *Cursor) unread(ctx context.Context) (first, last int64, err error) {
	var least, most sql.NullInt64
	var where conditions
	statement := "SELECT (SELECT min(id) FROM records), (SELECT max(id) FROM records)"
	if c.addPeriod(&where); c.after == 0 && len(where.terms) > 0 {
		// Adding 0 keeps the planner from walking the whole table in id order to find each end.
		statement = "SELECT min(id + 0), max(id + 0) FROM records WHERE " + where.String()
	} else {
		where.values = nil
	}
	err = c.store.db.QueryRowContext(ctx, statement, where.values...).Scan(&least, &most)
	return least.Int64, most.Int64, err
}

// readPage reads the matches with ids up to last, or as many as fit, and moves the cursor past them.
func (c *Cursor) readPage(ctx context.Context, last int64, into *page) error {
	into.records, into.text = into.records[:0], into.text[:0]
	where := c.matching(last)
	statement := "SELECT id, " + strings.Join(columns, ", ") + " FROM records WHERE " + where.String() + " ORDER BY id"
	rows, err := c.store.db.QueryContext(ctx, statement, where.values...)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		id, err := into.scan(rows)
		if err != nil {
			return err
		}
		if len(into.text) >= pageBytes {
			c.after = id
			return nil
		}
	}
	if err := rows.Err(); err != nil {
		return err
	}
	c.after = last
	return nil
}

func (c *Cursor) matching(last int64) *conditions {
	where, query, dialect := &conditions{}, &c.query, c.store.dialect
	where.add("id > " + where.bind(c.after) + " AND id <= " + where.bind(last))
	c.addPeriod(where)
	where.addSet("severity", query.Severities)
	where.addSet("facility", query.Facilities)
	where.addNames("host "+dialect.like(), query.Hosts)
	where.addNames("app "+dialect.like(), query.Apps)
	if query.Text != "" {
		where.add(dialect.position() + "(message, " + where.bind(asText(query.Text)) + ") > 0")
	}
	return where
}

func (c *Cursor) addPeriod(where *conditions) {
	if !c.query.Since.IsZero() {
		where.add("time >= " + where.bind(c.store.dialect.stamp(c.query.Since)))
	}
	if !c.query.Until.IsZero() {
		where.add("time < " + where.bind(c.store.dialect.stamp(c.query.Until)))
	}
}

// conditions builds a WHERE clause. Users' text enters it only through bind.
type conditions struct {
	terms  []string
	values []any
}

func (w *conditions) String() string  { return strings.Join(w.terms, " AND ") }
func (w *conditions) add(term string) { w.terms = append(w.terms, term) }

func (w *conditions) bind(value any) (placeholder string) {
	w.values = append(w.values, value)
	return fmt.Sprintf("$%d", len(w.values))
}

func (w *conditions) addSet(column string, set record.Set) {
	if set != 0 {
		w.add(fmt.Sprintf("(%d >> %s) & 1 = 1", set, column))
	}
}

var starsToLike = strings.NewReplacer(`*`, `%`, `%`, `\%`, `_`, `\_`, `\`, `\\`)

func (w *conditions) addNames(columnLike string, patterns []string) {
	var choices []string
	for _, pattern := range patterns {
		choices = append(choices, columnLike+" "+w.bind(starsToLike.Replace(asText(pattern)))+` ESCAPE '\'`)
	}
	if len(choices) > 0 {
		w.add("(" + strings.Join(choices, " OR ") + ")")
	}
}
