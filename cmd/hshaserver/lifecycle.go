package main

import (
	"context"
	"errors"
	"os"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/cmd/internal/admin"
	"github.com/hsha-go/hsha/cmd/internal/sockets"
)

// A servingSide answers the service's sockets: it is this process's servers, or a master and its children.
type servingSide interface {
	admin.Source
	Reload()
	Shutdown(ctx context.Context) error
}

// A master keeps the serving processes running.
type master interface {
	servingSide
	Pids() []int
	StopRestarting()
}

// A program is the process that the user or a predecessor started, as opposed to a master's child.
type program struct {
	settings *settings
	signals  <-chan os.Signal
	log      zerolog.Logger
	lineage  lineage

	sockets        sockets.Set
	defaultAddress bool
	serving        servingSide
	master         master // nil in a single process
	failed         <-chan error
	endpoints      []*admin.Endpoint
	draining       atomic.Bool
}

// An ending is why the program stops serving.
type ending int

const (
	stopped ending = iota
	broken
	handedOver
)

// run serves until it is time to stop, stops, and returns the exit code.
func (p *program) run() int {
	defer p.settings.pidFile.release()
	switch p.serve() {
	case stopped:
		return p.heedSignalsDuring(p.stop, false)
	case broken:
		p.heedSignalsDuring(p.stop, false)
		return exitFailure
	default:
		code := p.heedSignalsDuring(p.retire, true)
		if !p.lineage.isInit() {
			return code
		}
		p.log.Info().Msg("staying as PID 1 to reap processes and forward signals")
		debug.FreeOSMemory()
		return p.lineage.Keep(p.signals)
	}
}

func (p *program) serve() ending {
	var pending *upgrade
	defer func() {
		if pending.abandon(); pending != nil {
			_ = p.settings.pidFile.claim() // only so that it is removed at the end
		}
	}()
	for {
		select {
		case sig := <-p.signals:
			switch {
			case sig == syscall.SIGHUP:
				p.reload()
			case sig != upgradeSignal:
				p.log.Info().Stringer("signal", sig).Msg("stopping")
				return stopped
			case pending == nil:
				p.log.Info().Msg("upgrading")
				pending = p.beginUpgrade()
			default:
				p.log.Warn().Msg("ignoring SIGUSR2: an upgrade is under way")
			}
		case <-pending.finished():
			outcome := pending
			if pending = nil; outcome.err == nil {
				p.log.Info().Int("successor", outcome.pid).Msg("handed over")
				return handedOver
			}
			outcome.err = errors.Join(outcome.err, p.settings.pidFile.claim()) // the successor may have got that far
			if p.sockets.Refuses() {
				p.log.Error().Err(outcome.err).Msg("stopping, as the successor was told to")
				return broken
			}
			p.log.Error().Err(outcome.err).Msg("upgrade failed; this process keeps serving")
		case err := <-p.failed:
			p.log.Error().Err(err).Msg("stopping")
			return broken
		}
	}
}

func (p *program) reload() {
	p.log.Info().Msg("reloading")
	p.serving.Reload()
}

// heedSignalsDuring runs a way of stopping, and ends its context when a second stop signal arrives.
// After a hand-over the first one is still to come.
func (p *program) heedSignalsDuring(stop func(context.Context) error, handedOver bool) (exitCode int) {
	ctx, force := context.WithCancel(context.Background())
	defer force()
	outcome := make(chan error)
	go func() { outcome <- stop(ctx) }()
	for told := !handedOver; ; {
		select {
		case err := <-outcome:
			return logStop(p.log, err)
		case sig := <-p.signals:
			if handedOver {
				p.lineage.Forward(sig.(syscall.Signal))
			}
			switch {
			case sig == syscall.SIGHUP:
				p.reload()
			case sig == upgradeSignal:
				if !handedOver || !p.lineage.isInit() {
					p.log.Warn().Msg("ignoring SIGUSR2: this process is stopping")
				}
			case told:
				p.log.Warn().Stringer("signal", sig).Msg("forcing the stop")
				force()
			default:
				told = true
			}
		}
	}
}

func logStop(log zerolog.Logger, err error) (exitCode int) {
	if err != nil {
		log.Error().Err(err).Msg("stopped with work undone")
		return exitFailure
	}
	log.Info().Msg("stopped")
	return 0
}

// stop ends the service. The endpoints answer to the last, so that a monitor sees the drain.
func (p *program) stop(forced context.Context) error {
	p.draining.Store(true)
	p.lineage.Stopping(p.settings.longestStop())
	select {
	case <-time.After(p.settings.drainDelay):
	case <-forced.Done():
	}
	p.sockets.Service().RefuseNew()
	p.release(p.sockets.Service())
	defer p.sockets.Endpoints().Unlink()
	return p.drain(forced)
}

// retire leaves the sockets to the successor and finishes with the connections that this process holds.
func (p *program) retire(forced context.Context) error {
	p.release(p.sockets)
	for _, endpoint := range p.endpoints {
		endpoint.Close()
	}
	return p.drain(forced)
}

// release closes the program's own descriptors, which would keep the sockets open after the servers closed theirs.
func (p *program) release(set sockets.Set) {
	if p.master != nil {
		p.master.StopRestarting()
	}
	set.Close()
}

func (p *program) drain(forced context.Context) error {
	ctx, cancel := p.settings.withGrace(forced)
	defer cancel()
	p.log.Info().Msg("draining")
	return p.serving.Shutdown(ctx)
}

// longestStop leaves some seconds for forcing what the grace has left undone.
func (s *settings) longestStop() time.Duration {
	const forcing, forEver = 5 * time.Second, 365 * 24 * time.Hour
	if s.grace == hsha.Off {
		return forEver
	}
	return min(s.drainDelay, forEver) + min(s.grace, forEver) + forcing
}

func (s *settings) withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.grace == hsha.Off {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, s.grace)
}
