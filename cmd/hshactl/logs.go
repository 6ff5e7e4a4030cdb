package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/store"
)

// followInterval is how often -follow looks for new records.
const followInterval = 200 * time.Millisecond

func runLogs(ctx context.Context, inv *invocation) error {
	location := inv.flags.String("db", "", "the server's SQLite `file`, or its postgres:// URL (default $HSHA_DB)")
	asJSON := inv.flags.Bool("json", false, "print each record as a line of JSON")
	follow := inv.flags.Bool("follow", false, "keep printing records as they arrive")
	query := declareLogFilters(inv.flags, time.Now())
	if err := inv.parse(); err != nil {
		return err
	}
	if *location == "" {
		*location = os.Getenv("HSHA_DB")
	}
	if *location == "" {
		return usagef("-db is required")
	}
	if !query.Until.IsZero() && query.Until.Before(query.Since) {
		return usagef("-until is earlier than -since")
	}
	logs, err := store.OpenReadOnly(ctx, *location)
	if err != nil {
		return err
	}
	defer func() { _ = logs.Close() }()

	formatter := record.Formatter{Format: record.ScreenFormat(inv.stdout)}
	if *asJSON {
		formatter.Format = record.JSON
	}
	out := bufio.NewWriterSize(inv.stdout, 64<<10)
	for cursor := logs.Find(*query); ; {
		err := cursor.Read(ctx, func(r *record.Record) error {
			_, err := out.Write(formatter.Append(out.AvailableBuffer(), r))
			return err
		})
		if flushErr := out.Flush(); flushErr != nil {
			return flushErr
		}
		if *follow && ctx.Err() != nil {
			return nil
		}
		if err != nil || !*follow {
			return err
		}
		time.Sleep(followInterval)
	}
}

func declareLogFilters(flags *flag.FlagSet, now time.Time) *store.Query {
	var query store.Query
	moment := func(name, usage string, into *time.Time) {
		flags.Func(name, usage, func(text string) (err error) {
			*into, err = parseMoment(text, now)
			return err
		})
	}
	set := func(name, usage string, into *record.Set, parse func([]string) (record.Set, error)) {
		flags.Func(name, usage, func(text string) error {
			more, err := parse(strings.Split(text, ","))
			*into |= more
			return err
		})
	}
	names := func(name, usage string, into *[]string) {
		flags.Func(name, usage, func(text string) error {
			for pattern := range strings.SplitSeq(text, ",") {
				*into = append(*into, strings.TrimSpace(pattern))
			}
			return nil
		})
	}
	moment("since", "only records from this `time` on: an age such as 15m or 2d, or 2027-01-31 [14:30[:00]]", &query.Since)
	moment("until", "only records before this `time`", &query.Until)
	set("severity", "only this `level` and worse, such as warning; =warning for that alone",
		&query.Severities, record.ParseSeverities)
	set("facility", "only these `facilities`, such as auth,authpriv", &query.Facilities, record.ParseFacilities)
	names("host", "only these `hosts`, such as 'web-*,db1'", &query.Hosts)
	names("app", "only these `programs`, such as 'sshd,postfix/*'", &query.Apps)
	flags.Func("text", "only messages that contain this `text` exactly", func(text string) error {
		if query.Text != "" {
			return errors.New("give -text once")
		}
		query.Text = text
		return nil
	})
	return &query
}

// parseMoment reads an age, or a time that is local unless it names a zone.
func parseMoment(text string, now time.Time) (time.Time, error) {
	if age, err := record.ParseAge(text); err == nil {
		return now.Add(-age), nil
	}
	stamp := strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, stamp, now.Location()); err == nil {
			return moment, nil
		}
	}
	return time.Time{}, fmt.Errorf("want an age such as 15m or 2d, or a time such as %q", now.Format("2006-01-02 15:04"))
}
