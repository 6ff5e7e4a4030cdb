package hsha

import (
	"context"

	"github.com/hsha-go/hsha/io/transport"
)

// Stats is a server's counters since it started, and its gauges now.
type Stats = transport.Stats

// ConnInfo describes one open connection.
type ConnInfo = transport.ConnInfo

// Stats returns the counters as of each reactor's latest turn. It never waits for a reactor.
func (s *Server) Stats() Stats {
	if engine := s.started(); engine != nil {
		return engine.Stats()
	}
	return Stats{}
}

// Conns lists the open connections by ID. It asks each reactor, and fails if ctx ends before they answer.
func (s *Server) Conns(ctx context.Context) ([]ConnInfo, error) {
	if engine := s.started(); engine != nil {
		return engine.Conns(ctx)
	}
	return nil, nil
}
