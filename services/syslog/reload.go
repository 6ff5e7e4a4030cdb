package syslog

import (
	"context"
	"slices"

	"github.com/hsha-go/hsha/services/syslog/routes"
	"github.com/hsha-go/hsha/services/syslog/sink"
	"github.com/hsha-go/hsha/services/syslog/spool"
)

// routing is a table with a running spool for each of its sinks.
type routing struct {
	table  *routes.Table
	spools []*spool.Spool
}

// openNewSinks opens all of the table's sinks that are not open yet, or none. Its result is nil at the others' places.
func (s *Service) openNewSinks(ctx context.Context, table *routes.Table) ([]sink.Sink, error) {
	opened := make([]sink.Sink, len(table.Sinks))
	for i, wanted := range table.Sinks {
		if s.routing.table.Index(wanted.Spec) >= 0 {
			continue
		}
		var err error
		log := s.config.Logger.With().Str("sink", wanted.Name).Logger()
		if opened[i], err = sink.Open(ctx, wanted.Spec, s.config.Screen, log); err != nil {
			for _, unused := range opened[:i] {
				if unused != nil {
					_ = unused.Close() // nothing was written to it
				}
			}
			return nil, wanted.Blame(err)
		}
	}
	return opened, nil
}

// switchTo puts the table in force. A sink that is unchanged keeps its spool, and so its order. So does one that kept
// only its name: that is how the records waiting for a broken sink are sent elsewhere.
func (s *Service) switchTo(table *routes.Table, opened []sink.Sink) {
	old := s.routing
	next := routing{table: table, spools: make([]*spool.Spool, len(table.Sinks))}
	for i, wanted := range table.Sinks {
		namesake := slices.IndexFunc(old.table.Sinks, func(was routes.Sink) bool {
			return was.Name == wanted.Name && table.Index(was.Spec) < 0
		})
		switch {
		case opened[i] == nil:
			next.spools[i] = old.spools[old.table.Index(wanted.Spec)]
		case namesake >= 0:
			next.spools[i] = old.spools[namesake]
			next.spools[i].Replace(opened[i])
		default:
			next.spools[i] = spool.Start(wanted.Name, opened[i], &s.unparsed, s.config.Logger)
		}
	}
	s.mu.Lock()
	s.routing = next
	s.mu.Unlock()

	s.retired = slices.DeleteFunc(s.retired, (*spool.Spool).Finished)
	for _, queue := range old.spools {
		if !slices.Contains(next.spools, queue) {
			queue.Retire()
			s.retired = append(s.retired, queue)
		}
	}
}
