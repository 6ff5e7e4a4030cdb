package store

import (
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/hsha-go/hsha/internal/plaintext"
	"github.com/hsha-go/hsha/services/syslog/record"
)

// columns are those that an insert fills, in the order of appendRow and page.scan.
var columns = []string{
	"time", "received", "facility", "severity", "flags", "peer", "host", "app", "pid", "msgid", "data", "message", "raw",
}

// appendRow appends a record's values. A text column cannot hold NUL or invalid UTF-8, so such a message is stored
// twice: with those bytes replaced, for queries, and exactly, in raw.
func appendRow(values []any, d dialect, r *record.Record) []any {
	message, raw := string(r.Message), any(nil)
	if !record.IsText(r.Message) {
		message, raw = asText(message), r.Message
	}
	return append(values, d.stamp(r.Time), d.stamp(r.Received), int64(r.Facility), int64(r.Severity), int64(r.Flags),
		string(r.Peer), string(r.Host), string(r.App), string(r.PID), string(r.MsgID), string(r.Data), message, raw)
}

func asText(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}

// A page is records that were read together. Their bytes share one buffer, which the next page reuses.
type page struct {
	records []record.Record
	text    []byte
}

// scan appends a row of the id and the columns, and returns the id.
func (p *page) scan(rows *sql.Rows) (id int64, err error) {
	var row struct {
		id, time, received, facility, severity, flags integerColumn
		peer, host, app, pid, msgID, data, message    string
		raw                                           []byte
	}
	if err := rows.Scan(&row.id, &row.time, &row.received, &row.facility, &row.severity, &row.flags,
		&row.peer, &row.host, &row.app, &row.pid, &row.msgID, &row.data, &row.message, &row.raw); err != nil {
		return 0, err
	}
	if row.raw != nil {
		row.message = string(row.raw)
	}
	// A record's names are printable, but other programs can write to the table too.
	name := func(text string) []byte { return p.keep(plaintext.String(text)) }
	p.records = append(p.records, record.Record{
		Time: time.UnixMicro(int64(row.time)), Received: time.UnixMicro(int64(row.received)),
		Facility: record.Facility(row.facility), Severity: record.Severity(row.severity), Flags: record.Flags(row.flags),
		Peer: name(row.peer), Host: name(row.host), App: name(row.app), PID: name(row.pid), MsgID: name(row.msgID),
		Data: p.keep(row.data), Message: p.keep(row.message),
	})
	return int64(row.id), nil
}

func (p *page) keep(text string) []byte {
	p.text = append(p.text, text...)
	return p.text[len(p.text)-len(text):]
}

// An integerColumn reads a number, or either dialect's stamp as microseconds. The library would go through text.
type integerColumn int64

func (c *integerColumn) Scan(value any) error {
	switch value := value.(type) {
	case int64:
		*c = integerColumn(value)
	case time.Time:
		*c = integerColumn(value.UnixMicro())
	default:
		return fmt.Errorf("want a number or a time, not a %T", value)
	}
	return nil
}
