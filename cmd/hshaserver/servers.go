package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/cmd/internal/admin"
	"github.com/hsha-go/hsha/cmd/internal/certs"
	"github.com/hsha-go/hsha/cmd/internal/sockets"
)

// servers runs the service in this process. Any goroutine may use it.
type servers struct {
	instance *instance
	host     *hsha.Server // the first to start, whose engine the others share
	certs    *certs.Reloader
	log      zerolog.Logger
	// failed gets the error of an engine that can serve no longer.
	failed chan error

	reloads  chan struct{}
	reloader context.CancelFunc
	reloaded chan struct{} // closed when the reloading goroutine has ended
}

// openServers opens the service and starts a server for each kind of socket in the set, but serves no socket yet.
func openServers(s *settings, set sockets.Set, process portion, log zerolog.Logger) (*servers, error) {
	g := &servers{log: log, failed: make(chan error, 1), reloads: make(chan struct{}, 1)}
	var err error
	if g.certs, err = s.loadCerts(log); err != nil {
		return nil, err
	}
	if g.instance, err = s.open(log); err != nil {
		return nil, err
	}
	s.addWebSocket(g.instance)
	g.startReloader()
	if err := g.start(s, set, process); err != nil {
		g.abandon(s)
		return nil, err
	}
	return g, nil
}

func (g *servers) start(s *settings, set sockets.Set, process portion) error {
	limits, err := s.share(process, g.instance.filePerConn)
	if err != nil {
		return usageError{err}
	}
	started := map[*hsha.Server]bool{}
	for _, socket := range set {
		server := g.instance.servers[socket.Kind]
		if server == nil {
			return usagef("%s cannot serve the %s socket %s", s.service.name, socket.Kind, socket.Bound)
		}
		if started[server] {
			continue
		}
		started[server], server.Host, server.Limits = true, g.host, limits
		if g.host == nil {
			g.host = server
		}
		if server.Inline = s.inline; s.origins["workers"] != fromDefault && !s.inline {
			server.Workers = s.workers
		}
		server.Reactors, server.Balance, server.Poller = s.reactors, s.balance, s.poller
		server.ProxyFrom, server.Logger, server.LogPayloads = s.proxyFrom, g.log, s.logLevel == zerolog.TraceLevel
		if g.certs != nil && !socket.Kind.IsPlain() {
			server.TLS = g.certs.Config()
		}
		if err := server.Start(); err != nil {
			return explainStart(s, err)
		}
	}
	return nil
}

// explainStart points at -poller, the one setting that can pass every check and still be refused by the kernel.
func explainStart(s *settings, err error) error {
	if s.poller == s.defaultPoller() {
		return err
	}
	return fmt.Errorf("%s: %w", s.named("poller"), err)
}

// abandon undoes openServers when the program cannot start after all.
func (g *servers) abandon(s *settings) {
	ctx, cancel := s.withGrace(context.Background())
	defer cancel()
	_ = g.Shutdown(ctx) // the reason for not starting is the one to report
}

// serve hands a duplicate of each socket to its server. If share is not nil, it wraps each listener.
// It returns once all are being served.
func (g *servers) serve(set sockets.Set, share func(sockets.Listener) sockets.Listener) error {
	for _, socket := range set {
		if err := add(g.instance.servers[socket.Kind], socket, share); err != nil {
			return err
		}
	}
	go returnMemoryAfterPeaks(func() int64 { return g.host.Stats().Buffered })
	go func() {
		if err := g.host.Wait(); !errors.Is(err, hsha.ErrServerClosed) {
			g.failed <- err
		}
	}()
	return nil
}

func add(server *hsha.Server, socket sockets.Socket, share func(sockets.Listener) sockets.Listener) error {
	if socket.Kind.IsPacket() {
		conn, err := socket.PacketConn()
		if err != nil {
			return err
		}
		return server.AddPacket(conn)
	}
	listener, err := socket.Listener()
	if err != nil {
		return err
	}
	if share != nil {
		listener = share(listener)
	}
	return server.Add(listener)
}

// Status gives the engine's statistics and the service's.
func (g *servers) Status() admin.Status {
	status := admin.Status{Stats: g.host.Stats(), Processes: 1}
	if g.instance.metrics != nil {
		status.Samples = g.instance.metrics()
	}
	return status
}

// Conns lists the engine's connections.
func (g *servers) Conns(ctx context.Context) (all []admin.Conn, err error) {
	conns, err := g.host.Conns(ctx)
	for _, conn := range conns {
		all = append(all, admin.Conn{ConnInfo: conn, Pid: os.Getpid()})
	}
	return all, err
}

// Reload has the files read again. It does not wait, so a hung disk cannot keep the program from its next signal.
func (g *servers) Reload() {
	select {
	case g.reloads <- struct{}{}:
	default: // one is already due
	}
}

func (g *servers) startReloader() {
	ctx, cancel := context.WithCancel(context.Background())
	g.reloader, g.reloaded = cancel, make(chan struct{})
	go func() {
		defer close(g.reloaded)
		for {
			select {
			case <-ctx.Done():
				return
			case <-g.reloads:
				g.reload()
			}
		}
	}()
}

func (g *servers) reload() {
	if g.certs != nil {
		g.certs.Reload()
	}
	if g.instance.reload != nil {
		if err := g.instance.reload(); err != nil {
			g.log.Error().Err(err).Msg("reload failed")
		}
	}
}

// Shutdown drains the servers and then closes the service, all within ctx.
func (g *servers) Shutdown(ctx context.Context) (err error) {
	if g.host != nil {
		err = g.host.Shutdown(ctx)
	}
	if g.reloader(); g.instance.close == nil {
		return err
	}
	select {
	case <-g.reloaded:
	case <-ctx.Done():
	}
	return errors.Join(err, g.instance.close(ctx))
}
