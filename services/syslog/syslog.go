// Package syslog is a log server: it takes records from many machines over TCP, TLS, UDP and RELP, and routes each to
// the screen, files, commands, databases or other servers.
//
// A record's way runs through the packages below this one. The reactor cuts the input into runs of messages (framing).
// A worker's handler chooses each message's sinks (routes), posts it to their queues (spool) and defers its reply.
// Each queue's goroutine parses (record) and commits (sink, store, uplink) whatever waits, and then completes the
// replies, which acknowledges RELP and lets paused senders go on.
package syslog

import (
	"context"
	"errors"
	"io"
	"os"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/services/syslog/routes"
	"github.com/hsha-go/hsha/services/syslog/spool"
)

// Config says where records go. With neither Database nor Routes, they go to the screen.
type Config struct {
	// Database is an SQLite path or a PostgreSQL URL that gets every record.
	Database string
	// Routes is the path of a routes file.
	Routes string
	// Retain is how long databases, and files that are named by a pattern, keep a record, unless the routes file says
	// otherwise. Zero means for ever.
	Retain time.Duration
	// Screen is where the screen sink writes. The default is standard output.
	Screen io.Writer
	// Logger is told of failing sinks. The zero value writes warnings and errors to standard error.
	Logger zerolog.Logger
}

// A Service is the routes and open sinks that the servers of one log server share. Any goroutine may use it.
type Service struct {
	config Config

	changing sync.Mutex     // held by Reload and Close
	retired  []*spool.Spool // dropped by a reload, and perhaps still committing
	closed   bool

	// mu is held for reading from choosing a request's sinks until it is posted, so no spool retires in between.
	mu      sync.RWMutex
	routing routing

	received, unparsed, unrouted atomic.Uint64
}

// Open reads the routes and opens their sinks.
func Open(ctx context.Context, config Config) (*Service, error) {
	if config.Screen == nil {
		config.Screen = os.Stdout
	}
	if reflect.ValueOf(config.Logger).IsZero() {
		config.Logger = zerolog.New(os.Stderr).Level(zerolog.WarnLevel).With().Timestamp().Logger()
	}
	s := &Service{config: config, routing: routing{table: &routes.Table{}}}
	if err := s.Reload(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// Reload reopens files and reads the routes again. If that fails, the old routes stay in force.
func (s *Service) Reload(ctx context.Context) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.closed {
		return spool.ErrClosed
	}
	for _, queue := range s.spools() {
		queue.Reopen()
	}
	table, err := s.config.table()
	if err != nil {
		return err
	}
	opened, err := s.openNewSinks(ctx, table)
	if err != nil {
		return err
	}
	s.switchTo(table, opened)
	return nil
}

// Close waits until the sinks have committed all that they were given, and closes them. Call it after the servers'
// Shutdown. If ctx ends first, the error says how many records each sink lost; none of those was acknowledged.
func (s *Service) Close(ctx context.Context) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.closed = true
	spools := s.spools()
	errs := make([]error, len(spools))
	var closing sync.WaitGroup
	for i, queue := range spools {
		closing.Go(func() { errs[i] = queue.Close(ctx) })
	}
	closing.Wait()
	return errors.Join(errs...)
}

func (s *Service) spools() []*spool.Spool { return slices.Concat(s.routing.spools, s.retired) }
