package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/store"
)

// A logField is something to count records by. Its values are printable.
type logField struct {
	name   string
	append func(dst []byte, r *record.Record) []byte
}

var logFields = []logField{
	{"host", func(dst []byte, r *record.Record) []byte { return append(dst, r.Host...) }},
	{"app", func(dst []byte, r *record.Record) []byte { return append(dst, r.App...) }},
	{"severity", func(dst []byte, r *record.Record) []byte { return append(dst, r.Severity.String()...) }},
	{"facility", func(dst []byte, r *record.Record) []byte { return append(dst, r.Facility.String()...) }},
	{"peer", func(dst []byte, r *record.Record) []byte { return append(dst, r.Peer...) }},
}

func logFieldNames() string {
	var names []string
	for _, field := range logFields {
		names = append(names, field.name)
	}
	return strings.Join(names, ", ")
}

func parseLogFields(text string) (fields []logField, err error) {
	for name := range strings.SplitSeq(text, ",") {
		at := slices.IndexFunc(logFields, func(f logField) bool { return strings.EqualFold(f.name, strings.TrimSpace(name)) })
		if at < 0 {
			return nil, fmt.Errorf("want one or more of %s", logFieldNames())
		}
		fields = append(fields, logFields[at])
	}
	return fields, nil
}

// countLogs prints a line for each combination of the fields' values, the most frequent first.
func countLogs(ctx context.Context, cursor *store.Cursor, by []logField, asJSON bool, out io.Writer) error {
	counts := map[string]*int{} // by the values, each ended by LF
	var key []byte
	if err := cursor.Read(ctx, func(r *record.Record) error {
		key = key[:0]
		for _, field := range by {
			key = append(field.append(key, r), '\n')
		}
		count := counts[string(key)]
		if count == nil {
			count = new(int)
			counts[string(key)] = count
		}
		*count++
		return nil
	}); err != nil {
		return err
	}
	keys := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(*counts[b]-*counts[a], strings.Compare(a, b))
	})
	for _, key := range keys {
		values, line := strings.Split(key, "\n"), map[string]any{"count": *counts[key]}
		text := fmt.Sprintf("%*d", len(strconv.Itoa(*counts[keys[0]])), *counts[key])
		for i, field := range by {
			line[field.name] = values[i]
			text += "  " + cmp.Or(values[i], "-")
		}
		if !asJSON {
			fmt.Fprintln(out, text)
		} else if err := json.NewEncoder(out).Encode(line); err != nil {
			return err
		}
	}
	return nil
}
