package routes

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/sink"
	"github.com/hsha-go/hsha/services/syslog/store"
	"github.com/hsha-go/hsha/services/syslog/uplink"
)

// A sinkEntry is one [sink.NAME] of a routes file.
type sinkEntry struct {
	File, SQLite, Postgres, Forward string
	Command                         words
	Format, Retain                  string
	Timeout                         string
	MaxSize                         string `toml:"max-size"`
	MaxFiles                        *int   `toml:"max-files"`
	CA                              string `toml:"tls-ca"`
	Cert                            string `toml:"tls-cert"`
	Key                             string `toml:"tls-key"`
}

// spec also returns the key that is at fault, or else the one that names the destination.
func (e *sinkEntry) spec(retain time.Duration) (spec sink.Spec, key string, err error) {
	if spec, key, err = e.destination(); err != nil {
		return spec, key, err
	}
	switch format := fold(e.Format); {
	case format != "" && (spec.Kind == sink.Database || spec.Kind == sink.Forward):
		return spec, "format", errors.New("only a file or a command has a format")
	case format == "json":
		spec.Format = record.JSON
	case format != "" && format != "text":
		return spec, "format", fmt.Errorf("unknown format %q: want text or json", e.Format)
	}
	if spec.Kind.Expires() {
		spec.Retain = retain
	}
	if faulty, err := e.limit(&spec); err != nil {
		return spec, faulty, err
	}
	if faulty, err := e.secure(&spec.Next); err != nil {
		return spec, faulty, err
	}
	return spec, key, nil
}

// secure gives the next server the entry's certificates, or returns the key at fault.
func (e *sinkEntry) secure(next *uplink.Target) (key string, err error) {
	switch {
	case e.Cert != "":
		key = "tls-cert"
	case e.Key != "":
		key = "tls-key"
	case e.CA != "":
		key = "tls-ca"
	default:
		return "", nil
	}
	if !next.TLS {
		return key, fmt.Errorf("%s is for a forward to relp+tls:HOST:PORT or tcp+tls:HOST:PORT", key)
	}
	if (e.Cert == "") != (e.Key == "") {
		return key, errors.New("give both tls-cert and tls-key, or neither")
	}
	next.CA, next.Cert, next.Key = e.CA, e.Cert, e.Key
	_, err = next.LoadTLS()
	return "", err
}

// limit sets the limits that the entry gives, or returns the key at fault.
func (e *sinkEntry) limit(spec *sink.Spec) (key string, err error) {
	if e.Retain != "" {
		if !spec.Kind.Expires() {
			return "retain", errors.New("only a database has retain, or a file with placeholders such as {date}")
		}
		if spec.Retain, err = record.ParseAge(e.Retain); err != nil {
			return "retain", err
		}
	}
	if e.MaxSize != "" {
		if spec.Kind != sink.Database {
			return "max-size", errors.New("only a database has max-size")
		}
		size, err := humanize.ParseBytes(strings.TrimSpace(e.MaxSize))
		// The library would read 1,5GB as 15 GB.
		if err != nil || size < humanize.MiByte || size > math.MaxInt64 || strings.Contains(e.MaxSize, ",") {
			return "max-size", fmt.Errorf("%q is not a size of at least 1MiB, such as 500MB or 20GiB", e.MaxSize)
		}
		spec.MaxSize = int64(size)
	}
	if e.MaxFiles != nil {
		if spec.MaxFiles = *e.MaxFiles; spec.Kind != sink.Files || spec.MaxFiles < 1 {
			return "max-files", errors.New("max-files is a positive number, for a file with placeholders such as {host}")
		}
	}
	if e.Timeout != "" {
		waits := spec.Kind == sink.Command || spec.Next.RELP
		if spec.Timeout, err = record.ParseAge(e.Timeout); err == nil && (!waits || spec.Timeout == 0) {
			err = errors.New("timeout is a time above zero, for a command or a forward by RELP")
		}
	}
	return "timeout", err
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
	if e.Forward != "" {
		given, spec = append(given, "forward"), sink.Spec{Kind: sink.Forward}
		spec.Next, err = uplink.ParseTarget(e.Forward)
	}
	switch {
	case len(given) == 0:
		return spec, "", errors.New("give one of file, command, sqlite, postgres and forward")
	case len(given) > 1:
		return spec, given[1], fmt.Errorf("give %s or %s, not both", given[0], given[1])
	case spec.Kind == sink.File && sink.IsPattern(spec.Target):
		spec.Kind = sink.Files
		_, err = sink.ParsePattern(spec.Target)
	case given[0] == "sqlite" && sink.IsPattern(spec.Target):
		err = errors.New("only a file can have placeholders")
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
