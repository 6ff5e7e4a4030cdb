package hsha

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"runtime"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/io/transport"
	"github.com/hsha-go/hsha/session"
	"github.com/hsha-go/hsha/workers"
)

// largestFrame is what MaxFrame's Off means: offsets within a frame take 32 bits.
const largestFrame = math.MaxInt32 - codec.MaxOverhead

// config checks the settings and gives them to the engine in its own terms.
func (s *Server) config() (transport.Config, error) {
	limits, err := s.Limits.Resolved()
	if err = cmp.Or(s.check(), err); err != nil {
		return transport.Config{}, err
	}
	config := transport.Config{
		Service:     s.service(limits),
		Workers:     cmp.Or(s.Workers, DefaultWorkers),
		Reactors:    max(s.Reactors, 1),
		HashBalance: s.Balance == Hash,
		Poller:      string(cmp.Or(s.Poller, Epoll)),
		MaxConns:    sizeOr(limits.MaxConns, math.MaxInt),
		MaxMemory:   sizeOr(limits.MaxMemory, math.MaxInt),
		CancelAtEOF: s.CancelAtEOF,
		TLS:         s.TLS,
		ProxyFrom:   s.ProxyFrom,
		Logger:      s.Logger,
	}
	config.Session = session.Config{
		Codec:        config.Service.Codec,
		MaxFrame:     min(sizeOr(limits.MaxFrame, config.MaxMemory/framesPerMemory), largestFrame),
		MaxPending:   sizeOr(limits.MaxPending, math.MaxInt),
		Parallel:     max(s.Parallel, 1),
		Inline:       s.Inline,
		OneWay:       s.OneWay,
		ExactArrival: limits.MaxQueueWait != Off,
		IdleTimeout:  timeout(limits.IdleTimeout),
		ReadTimeout:  timeout(limits.ReadTimeout),
		WriteTimeout: timeout(limits.WriteTimeout),
	}
	if reflect.ValueOf(s.Logger).IsZero() {
		config.Logger = zerolog.New(os.Stderr).Level(zerolog.WarnLevel).With().Timestamp().Logger()
	}
	if procs := config.Workers + config.Reactors + 1; s.ReserveProcs && runtime.GOMAXPROCS(0) < procs {
		runtime.GOMAXPROCS(procs)
	}
	return config, nil
}

func sizeOr(limit, whenOff int) int {
	if limit == Off {
		return whenOff
	}
	return limit
}

func timeout(limit time.Duration) time.Duration { return max(limit, 0) }

func (s *Server) check() error {
	switch {
	case s.Handler == nil:
		return errors.New("hsha: Server.Handler is nil")
	case s.Workers < 0 || s.Parallel < 0 || s.Reactors < 0:
		return errors.New("hsha: Server.Workers, Parallel and Reactors cannot be negative")
	case s.Inline && (s.Parallel > 1 || s.ReserveProcs):
		return errors.New("hsha: Server.Parallel and ReserveProcs need the pool, which Inline does without")
	case s.Balance != "" && s.Balance != RoundRobin && s.Balance != Hash:
		return fmt.Errorf("hsha: Server.Balance is %q: want %s or %s", s.Balance, RoundRobin, Hash)
	case s.TLS != nil && len(s.TLS.Certificates) == 0 && s.TLS.GetCertificate == nil && s.TLS.GetConfigForClient == nil:
		return errors.New("hsha: Server.TLS has no certificate")
	}
	return nil
}

func outer(c workers.Conn) *Conn { return (*Conn)(c.(*transport.Conn)) }

// service adapts the user's functions to the engine, which cannot name Conn.
func (s *Server) service(limits Limits) workers.Service {
	const streamWindow = 512 << 10
	handler := s.Handler
	service := workers.Service{
		Handler: func(ctx context.Context, c workers.Conn, request, reply []byte) ([]byte, error) {
			return handler(ctx, outer(c), request, reply)
		},
		Codec:          s.Codec,
		RequestTimeout: timeout(limits.RequestTimeout),
		MaxQueueWait:   timeout(limits.MaxQueueWait),
		StreamWindow:   min(streamWindow, sizeOr(limits.MaxPending, math.MaxInt)/2+1),
	}
	if s.Codec == nil {
		service.Codec = codec.Lines()
	}
	if s.OnOpen != nil {
		service.OnOpen = func(ctx context.Context, c workers.Conn) error { return s.OnOpen(ctx, outer(c)) }
	}
	if s.OnDrain != nil {
		service.OnDrain = func(ctx context.Context, c workers.Conn) { s.OnDrain(ctx, outer(c)) }
	}
	if s.OnClose != nil {
		service.OnClose = func(c workers.Conn, cause error) { s.OnClose(outer(c), cause) }
	}
	if s.OnError != nil {
		service.OnError = func(c workers.Conn, err error, request, reply []byte) ([]byte, bool) {
			return s.OnError(outer(c), err, request, reply)
		}
	}
	return service
}
