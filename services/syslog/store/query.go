package store

import (
	"context"
	"database/sql"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hsha-go/hsha/services/syslog/record"
)

// A Query selects records. Every field that is set must match.
type Query struct {
	// Since and Until bound the record's own time, or its arrival if that time is doubtful. Until is exclusive.
	Since, Until time.Time
	// Severities and Facilities list those wanted.
	Severities, Facilities record.Set
	// Hosts and Apps are patterns, as [record.ParseNames] reads them.
	Hosts, Apps []string
	// Peers selects by the sender's address.
	Peers record.Peers
	// Text must occur in the message or the structured data. It may begin in the tag, as "sshd[7]: Failed" does.
	Text string
	// IgnoreCase applies to Text.
	IgnoreCase bool
	// Pattern must match in the message or the structured data.
	Pattern *regexp.Regexp
}

// Covers reports whether a time is within the query's period.
func (q *Query) Covers(t time.Time) bool {
	return (q.Since.IsZero() || !t.Before(q.Since)) && (q.Until.IsZero() || t.Before(q.Until))
}

// A Cursor reads a query's records in the order of arrival, and remembers how far it has read.
type Cursor struct {
	store   *Store
	query   Query
	filter  filter
	invalid error

	after  int64     // the id up to which all has been read
	chosen []idRange // by Tail, and yet to be read
}

// An idRange includes both its ends.
type idRange struct{ first, last int64 }

// Find returns a cursor at the start of the database.
func (s *Store) Find(query Query) *Cursor {
	c := &Cursor{store: s, query: query}
	c.filter, c.invalid = newFilter(query, s.dialect)
	return c
}

// A page's records are read before any is visited, so that a stalled reader, such as a pager, holds no snapshot:
// that would keep the writer from reusing its log. These bound a page.
const (
	pageIDs   = 4096
	pageBytes = 4 << 20
)

// Read visits the matches that have been stored since the last call. It stops at visit's first error.
// A record's bytes are valid only during its visit.
func (c *Cursor) Read(ctx context.Context, visit func(*record.Record) error) error {
	var p page
	if len(c.chosen) > 0 {
		for ; len(c.chosen) > 0; c.chosen = c.chosen[1:] {
			if err := c.readRange(ctx, c.chosen[0], &p, visit); err != nil {
				return err
			}
		}
		return nil
	}
	unread, err := c.unread(ctx)
	if err != nil {
		return err
	}
	for ids := range c.store.candidates(ctx, &c.filter, unread, false) {
		if err := c.readRange(ctx, ids, &p, visit); err != nil {
			return err
		}
	}
	c.after = max(c.after, unread.last)
	return nil
}

// Tail makes the next Read visit only the last matches, as many as count. Later ones go on from there.
func (c *Cursor) Tail(ctx context.Context, count int) error {
	unread, err := c.unread(ctx)
	if err != nil {
		return err
	}
	chosen := []idRange{{unread.last + 1, unread.last}} // empty, but reading it moves the cursor to the end
	var p page
	for ids := range c.store.candidates(ctx, &c.filter, unread, true) {
		if count == 0 {
			break
		}
		var found idRange
		err := c.scan(ctx, ids, "DESC", &p, func(id int64) bool {
			found = idRange{id, max(found.last, id)}
			p.clear()
			count--
			return count > 0
		})
		if err != nil {
			return err
		}
		if found.last > 0 {
			chosen = append(chosen, found)
		}
	}
	slices.Reverse(chosen)
	c.chosen = chosen
	return nil
}

// unread bounds the ids that are worth reading. At the start, the indexes on time narrow them.
func (c *Cursor) unread(ctx context.Context) (idRange, error) {
	if c.invalid != nil {
		return idRange{}, c.invalid
	}
	var where conditions
	statement := "SELECT (SELECT min(id) FROM records), (SELECT max(id) FROM records)"
	if c.after == 0 && c.filter.hasPeriod() {
		own, arrival := c.filter.period(&where)
		// Adding 0 keeps the planner from walking the whole table in id order to find each end.
		const ends = "SELECT min(id + 0) AS low, max(id + 0) AS high FROM records WHERE "
		statement = "SELECT min(low), max(high) FROM (" + ends + own + " UNION ALL " + ends + arrival + ") AS ends"
	}
	var least, most sql.NullInt64
	err := c.store.db.QueryRowContext(ctx, statement, where.values...).Scan(&least, &most)
	return idRange{max(least.Int64, c.after+1), most.Int64}, c.store.named(err)
}

func (c *Cursor) readRange(ctx context.Context, ids idRange, p *page, visit func(*record.Record) error) error {
	for c.after = max(c.after, ids.first-1); c.after < ids.last; {
		p.clear()
		end := ids.last
		err := c.scan(ctx, idRange{c.after + 1, ids.last}, "ASC", p, func(id int64) bool {
			if len(p.text) >= pageBytes {
				end = id
			}
			return len(p.text) < pageBytes
		})
		if err != nil {
			return err
		}
		c.after = end
		for i := range p.records {
			if err := visit(&p.records[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// scan adds the matches to a page, and calls added after each until it returns false.
func (c *Cursor) scan(ctx context.Context, ids idRange, order string, into *page, added func(id int64) bool) error {
	where := c.filter.conditions(ids)
	statement := "SELECT id, " + strings.Join(columns, ", ") + " FROM records WHERE " + where.String() +
		" ORDER BY id " + order
	rows, err := c.store.scans.QueryContext(ctx, statement, where.values...)
	if err != nil {
		return c.store.named(err)
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		records, text := len(into.records), len(into.text)
		id, err := into.scan(rows)
		if err != nil {
			return c.store.named(err)
		}
		if !c.filter.matches(&into.records[records]) {
			into.records, into.text = into.records[:records], into.text[:text]
		} else if !added(id) {
			return nil
		}
	}
	return c.store.named(rows.Err())
}

func (p *page) clear() { p.records, p.text = p.records[:0], p.text[:0] }
