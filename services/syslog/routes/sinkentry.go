package routes

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/sink"
	"github.com/hsha-go/hsha/services/syslog/store"
)

// A sinkEntry is one [sink.NAME] of a routes file.
type sinkEntry struct {
	File, SQLite, Postgres string
	Command                words
	Format, Retain         string
}

// spec also returns the key that is at fault, or else the one that names the destination.
func (e *sinkEntry) spec(retain time.Duration) (spec sink.Spec, key string, err error) {
	if spec, key, err = e.destination(); err != nil {
		return spec, key, err
	}
	switch format := fold(e.Format); {
	case format != "" && spec.Kind == sink.Database:
		return spec, "format", errors.New("only a file or a command has a format")
	case format == "json":
		spec.Format = record.JSON
	case format != "" && format != "text":
		return spec, "format", fmt.Errorf("unknown format %q: want text or json", e.Format)
	}
	switch {
	case e.Retain != "" && spec.Kind != sink.Database:
		return spec, "retain", errors.New("only a database has retain; rotate a file and send SIGHUP")
	case e.Retain != "":
		if spec.Retain, err = record.ParseAge(e.Retain); err != nil {
			return spec, "retain", err
		}
	case spec.Kind == sink.Database:
		spec.Retain = retain
	}
	return spec, key, nil
}

func (e *sinkEntry) destination() (spec sink.Spec, key string, err error) {
	var given []string
	if e.File != "" {
		given, spec = append(given, "file"), sink.Spec{Kind: sink.File, Target: filepath.Clean(e.File)}
	}
	if len(e.Command) > 0 {
		given, spec = append(given, "command"), sink.Spec{Kind: sink.Command, Target: e.Command[0], Args: e.Command[1:]}
	}
	if e.SQLite != "" {
		given, spec = append(given, "sqlite"), Database(e.SQLite, 0).Spec
	}
	if e.Postgres != "" {
		given, spec = append(given, "postgres"), Database(strings.TrimSpace(e.Postgres), 0).Spec
	}
	switch {
	case len(given) == 0:
		return spec, "", errors.New("give one of file, command, sqlite and postgres")
	case len(given) > 1:
		return spec, given[1], fmt.Errorf("give %s or %s, not both", given[0], given[1])
	case given[0] == "postgres" && !store.IsPostgres(spec.Target):
		err = errors.New("want a URL such as postgres://user@host/database")
	case len(e.Command) == 1 && strings.Contains(spec.Target, " ") && !exists(spec.Target):
		err = errors.New(`there is no shell to split the command: list its words, as in ["lp", "-d", "office"]`)
	}
	return spec, given[0], err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Database is the sink for an SQLite path or a PostgreSQL URL.
func Database(location string, retain time.Duration) Sink {
	if !store.IsPostgres(location) {
		location = filepath.Clean(location)
	}
	return Sink{Name: "-db", Spec: sink.Spec{Kind: sink.Database, Target: location, Retain: retain}}
}
