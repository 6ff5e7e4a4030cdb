package store

import (
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/hsha-go/hsha/services/syslog/record"
)

// columns are those that an insert fills, in the order of appendRow and scanRow.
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

// scanRow reads the id and the columns.
func scanRow(rows *sql.Rows, id *int64, r *record.Record) error {
	var facility, severity, flags int64
	var raw []byte
	err := rows.Scan(id, (*stampColumn)(&r.Time), (*stampColumn)(&r.Received), &facility, &severity, &flags,
		&r.Peer, &r.Host, &r.App, &r.PID, &r.MsgID, &r.Data, &r.Message, &raw)
	r.Facility, r.Severity, r.Flags = record.Facility(facility), record.Severity(severity), record.Flags(flags)
	if raw != nil {
		r.Message = raw
	}
	return err
}

// A stampColumn reads what either dialect's stamp wrote.
type stampColumn time.Time

func (c *stampColumn) Scan(value any) error {
	switch value := value.(type) {
	case int64:
		*c = stampColumn(time.UnixMicro(value))
	case time.Time:
		*c = stampColumn(value)
	default:
		return fmt.Errorf("a time column holds a %T", value)
	}
	return nil
}
