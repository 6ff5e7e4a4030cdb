package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/hsha-go/hsha/internal/plaintext"
	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/store"
)

// logsOptions says which database to read, and how to show the matches.
type logsOptions struct {
	location              string
	asJSON, follow, chart bool
	last                  int // negative for all
	countBy               []logField
}

func (o *logsOptions) declare(flags *flag.FlagSet) {
	flags.StringVar(&o.location, "db", "", "the server's SQLite `file`, or its postgres:// URL (default $HSHA_DB)")
	flags.BoolVar(&o.asJSON, "json", false, "print each record, count or bar as a line of JSON")
	flags.BoolVar(&o.follow, "follow", false, "keep printing records as they arrive; with -last 0, only those")
	flags.BoolVar(&o.chart, "chart", false, "draw the number of matches over time as bars")
	o.last = -1
	flags.Func("last", "only the last `N` matches", func(text string) (err error) {
		if o.last, err = strconv.Atoi(text); err != nil || o.last < 0 {
			return errors.New("want a number of records, such as 100")
		}
		return nil
	})
	flags.Func("count", "count the matches by these `fields`: "+logFieldNames(), func(text string) (err error) {
		o.countBy, err = parseLogFields(text)
		return err
	})
}

func (o *logsOptions) check() error {
	switch o.location = cmp.Or(o.location, os.Getenv("HSHA_DB")); {
	case o.location == "":
		return usagef("-db is required")
	case o.follow && (o.chart || o.countBy != nil) || o.chart && o.countBy != nil:
		return usagef("give only one of -follow, -count and -chart")
	}
	return nil
}

func runLogs(ctx context.Context, inv *invocation) error {
	var options logsOptions
	var filters logFilters
	options.declare(inv.flags)
	filters.declare(inv.flags)
	if err := inv.parse(); err != nil {
		return err
	}
	if err := options.check(); err != nil {
		return err
	}
	query, err := filters.query(time.Now())
	if err != nil {
		return usageError{err}
	}
	logs, err := store.OpenReadOnly(ctx, options.location)
	if err != nil {
		return err
	}
	defer func() { _ = logs.Close() }()
	cursor := logs.Find(query)
	if options.last >= 0 {
		if err := cursor.Tail(ctx, options.last); err != nil {
			return err
		}
	}

	out := bufio.NewWriterSize(inv.stdout, 64<<10)
	switch {
	case options.countBy != nil:
		err = countLogs(ctx, cursor, options.countBy, options.asJSON, out)
	case options.chart:
		chart := newLogChart(query, time.Now())
		if err = cursor.Read(ctx, chart.add); err == nil {
			chart.print(out, options.asJSON, terminalWidth(inv.stdout))
		}
	default:
		err = printLogs(ctx, inv, cursor, &options, out)
	}
	return cmp.Or(out.Flush(), err)
}

func printLogs(ctx context.Context, inv *invocation, cursor *store.Cursor, o *logsOptions, out *bufio.Writer) error {
	formatter := record.Formatter{Format: record.ScreenFormat(inv.stdout)}
	if o.asJSON {
		formatter.Format = record.JSON
	}
	visit := func(r *record.Record) error {
		_, err := out.Write(formatter.Append(out.AvailableBuffer(), r))
		return err
	}
	if !o.follow {
		return cursor.Read(ctx, visit)
	}
	wasAway := false
	return cursor.Follow(ctx, visit, func(away error) error {
		err := out.Flush()
		if away != nil && !wasAway {
			fmt.Fprintf(inv.stderr, "hshactl logs: %s; waiting for it\n", plaintext.String(away.Error()))
		} else if away == nil && wasAway {
			fmt.Fprintln(inv.stderr, "hshactl logs: the database is back")
		}
		wasAway = away != nil
		return err
	})
}
