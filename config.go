package hsha

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"runtime"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/mono"
	"github.com/hsha-go/hsha/io/transport"
)

// largestFrame is what MaxFrame's Off means: offsets within a frame take 32 bits.
const largestFrame = math.MaxInt32 - codec.MaxOverhead

// The engine has one way to say that a limit is off: the largest value.

func size(limit int) int {
	if limit == Off {
		return math.MaxInt
	}
	return limit
}

func timeout(limit time.Duration) time.Duration {
	if limit == Off {
		return mono.Never
	}
	return limit
}

// prepare checks the settings, and returns the limits that are in force. The host is nil for an engine of its own.
func (s *Server) prepare(host *transport.Engine) (Limits, error) {
	if s.Prepare != nil {
		if err := s.Prepare(s); err != nil {
			return Limits{}, err
		}
	}
	limits := s.Limits
	if host != nil {
		limits.MaxMemory = host.MaxMemory()
	}
	if s.TLS != nil || s.poller() == Net { // a goroutine and its buffer take about as much
		limits.MaxConns = cmp.Or(limits.MaxConns, defaultMaxConns(tlsConnMemory))
	}
	limits, err := limits.Resolved()
	return limits, cmp.Or(s.check(), err)
}

func (s *Server) check() error {
	switch {
	case s.Workers < Off || s.Parallel < 0 || s.Reactors < 0:
		return errors.New("hsha: Server.Workers, Parallel and Reactors cannot be negative")
	case s.Inline && (s.Parallel > 1 || s.ReserveProcs):
		return errors.New("hsha: Server.Parallel and ReserveProcs need the pool, which Inline does without")
	case s.Workers == Off && s.ReserveProcs:
		return errors.New("hsha: Server.ReserveProcs needs a number of Workers")
	case s.Balance != "" && s.Balance != RoundRobin && s.Balance != Hash:
		return fmt.Errorf("hsha: Server.Balance is %q: want %s or %s", s.Balance, RoundRobin, Hash)
	case hidesStateful(s.Codec):
		return fmt.Errorf("hsha: Server.Codec, a %T, embeds a Stateful codec and has no NewDecoder of its own: "+
			"use codec.Wrap", s.Codec)
	}
	return nil
}

// checkCertificate is for a configuration that is to accept connections.
func checkCertificate(config *tls.Config) error {
	if config != nil && len(config.Certificates) == 0 && config.GetCertificate == nil && config.GetConfigForClient == nil {
		return errors.New("hsha: Server.TLS has no certificate")
	}
	return nil
}

func (s *Server) poller() Poller {
	if runtime.GOOS != "linux" {
		return cmp.Or(s.Poller, Net)
	}
	return cmp.Or(s.Poller, Epoll)
}

func (s *Server) engineConfig(limits Limits) transport.Config {
	config := transport.Config{
		Workers:       size(cmp.Or(s.Workers, DefaultWorkers)),
		Reactors:      max(s.Reactors, 1),
		HashBalance:   s.Balance == Hash,
		Poller:        string(s.poller()),
		MaxConns:      size(limits.MaxConns),
		MaxConnsPerIP: size(limits.MaxConnsPerIP),
		MaxMemory:     size(limits.MaxMemory),
		Logger:        s.Logger,
	}
	if reflect.ValueOf(s.Logger).IsZero() {
		config.Logger = zerolog.New(os.Stderr).Level(zerolog.WarnLevel).With().Timestamp().Logger()
	}
	if s.ReserveProcs {
		runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), config.Workers+config.Reactors+1))
	}
	return config
}

func (s *Server) newProtocol(limits Limits) *transport.Protocol {
	p := &transport.Protocol{
		TLS: s.TLS, ProxyFrom: s.ProxyFrom, CancelAtEOF: s.CancelAtEOF, LogPayloads: s.LogPayloads, OnShutdown: s.OnShutdown,
	}
	p.Config = handoff.Config{
		Codec:          withOwnPrefixes(s.Codec),
		MaxFrame:       min(size(limits.MaxFrame), size(limits.MaxMemory)/framesPerMemory, largestFrame),
		MaxPending:     min(size(limits.MaxPending), math.MaxInt/4),
		Parallel:       max(s.Parallel, 1),
		Inline:         s.Inline,
		Unordered:      s.Unordered,
		OneWay:         s.OneWay,
		MaxQueueWait:   timeout(limits.MaxQueueWait),
		RequestTimeout: timeout(limits.RequestTimeout),
		IdleTimeout:    timeout(limits.IdleTimeout),
		ReadTimeout:    timeout(limits.ReadTimeout),
		WriteTimeout:   timeout(limits.WriteTimeout),
	}
	if s.Codec == nil {
		p.Codec = codec.Lines()
	}
	if strict, ok := within[codec.Strict](s.Codec); ok {
		p.Strict = strict.Strict()
	}
	p.BaseContext = context.WithoutCancel(cmp.Or(s.BaseContext, context.Background()))
	s.adaptFunctions(&p.Protocol)
	return p
}

// adaptFunctions gives the user's functions to the engine, which cannot name Conn.
func (s *Server) adaptFunctions(p *handler.Protocol) {
	if handle := s.Handler; handle != nil {
		p.Handler = func(ctx context.Context, c *handler.Conn, request, reply []byte) ([]byte, error) {
			return handle(ctx, (*Conn)(c), request, reply)
		}
	}
	if s.OnOpen != nil {
		p.Hooks |= handoff.OpenHook
		p.OnOpen = func(ctx context.Context, c *handler.Conn) error { return s.OnOpen(ctx, (*Conn)(c)) }
	}
	if s.OnDrain != nil {
		p.Hooks |= handoff.DrainHook
		p.OnDrain = func(ctx context.Context, c *handler.Conn) { s.OnDrain(ctx, (*Conn)(c)) }
	}
	if s.OnClose != nil {
		p.Hooks |= handoff.CloseHook
		p.OnClose = func(c *handler.Conn, cause error) { s.OnClose((*Conn)(c), cause) }
	}
	if s.OnFarewell != nil {
		p.Farewell = true
		p.OnFarewell = func(c *handler.Conn, cause error) []byte { return s.OnFarewell((*Conn)(c), cause) }
	}
	if s.OnError != nil {
		p.OnError = func(c *handler.Conn, err error, request, reply []byte) ([]byte, bool) {
			return s.OnError((*Conn)(c), err, request, reply)
		}
	}
}
