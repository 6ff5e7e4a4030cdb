package syslog

import "github.com/hsha-go/hsha/services/syslog/spool"

// Stats is the service's account of records since it was opened.
type Stats struct {
	Received uint64
	// Unrouted went to no sink. Unparsed went to some, with a header that was not understood.
	Unrouted, Unparsed uint64
	// Sinks has each sink of the routes in force, by name.
	Sinks map[string]spool.Stats
}

// Stats never waits for a sink.
func (s *Service) Stats() Stats {
	stats := Stats{
		Received: s.received.Load(), Unrouted: s.unrouted.Load(), Unparsed: s.unparsed.Load(),
		Sinks: map[string]spool.Stats{},
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	for i, queue := range s.routing.spools {
		stats.Sinks[s.routing.table.Sinks[i].Name] = queue.Stats()
	}
	return stats
}
