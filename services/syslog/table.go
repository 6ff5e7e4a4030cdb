package syslog

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hsha-go/hsha/services/syslog/routes"
	"github.com/hsha-go/hsha/services/syslog/sink"
	"github.com/hsha-go/hsha/services/syslog/store"
)

// A Conflict is the error for settings that cannot work together.
type Conflict struct{ error }

// Check returns the error that [Open] would for a mistake in the settings or the routes, and opens no sink.
func (c *Config) Check() error {
	_, err := c.table()
	return err
}

// table reads the routes file and adds the other settings to it.
func (c *Config) table() (table *routes.Table, err error) {
	table = &routes.Table{}
	if c.Routes != "" {
		if table, err = routes.Load(c.Routes, c.Retain); err != nil {
			return nil, err
		}
	}
	if c.Database != "" {
		err = table.SendAll(routes.Database(c.Database, c.Retain))
	} else if c.Routes == "" {
		err = table.SendAll(routes.Screen)
	}
	if err == nil {
		err = c.check(table)
	}
	if err != nil {
		return nil, &Conflict{err}
	}
	return table, nil
}

func (c *Config) check(table *routes.Table) error {
	if c.Retain > 0 && !slices.ContainsFunc(table.Sinks, func(s routes.Sink) bool { return s.Spec.Kind.Expires() }) {
		return errors.New("-retain needs a database, or a route to files with placeholders such as {date}")
	}
	// A sender must not be able to have its lines appended to these.
	ours := []string{c.Routes}
	for _, s := range table.Sinks {
		if s.Spec.Kind == sink.Database && !store.IsPostgres(s.Spec.Target) {
			ours = append(ours, store.Files(s.Spec.Target)...)
		}
	}
	for _, s := range table.Sinks {
		if s.Spec.Kind != sink.Files {
			continue
		}
		pattern, _ := sink.ParsePattern(s.Spec.Target) // Load has checked it
		if at := slices.IndexFunc(ours, pattern.Covers); at >= 0 {
			return s.Blame(fmt.Errorf("a sender could name %s: give the files a folder or an ending of their own", ours[at]))
		}
	}
	return nil
}
