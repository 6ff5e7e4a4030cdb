package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/internal/admin"
	"github.com/hsha-go/hsha/internal/certs"
	"github.com/hsha-go/hsha/internal/sockets"
)

// servers runs the service in this process. Any goroutine may use it.
type servers struct {
	instance *instance
	running  []*hsha.Server
	certs    *certs.Reloader
	log      zerolog.Logger
	// failed gets the error of a socket that can no longer be served.
	failed chan error

	reloads  chan struct{}
	reloader context.CancelFunc
	reloaded chan struct{} // closed when the reloading goroutine has ended
}

// openServers opens the service and starts a server for each kind of socket in the set, but serves no socket yet.
func openServers(s *settings, set sockets.Set, process portion, log zerolog.Logger) (*servers, error) {
	g := &servers{log: log, failed: make(chan error, len(set)), reloads: make(chan struct{}, 1)}
	var err error
	if s.tls.Cert != "" {
		if g.certs, err = certs.Load(s.tls, log); err != nil {
			file, _ := errors.AsType[*certs.FileError](err)
			return nil, usagef("%s: %w", s.named("tls-"+file.Role), err)
		}
	}
	if g.instance, err = s.open(log); err != nil {
		return nil, err
	}
	g.startReloader()
	if err := g.start(s, set, process); err != nil {
		g.abandon(s)
		return nil, err
	}
	return g, nil
}

func (g *servers) start(s *settings, set sockets.Set, process portion) error {
	for _, socket := range set {
		server := g.instance.servers[socket.Kind]
		if server == nil {
			return usagef("%s cannot serve the %s socket %s", s.service.name, socket.Kind, socket.Bound)
		}
		if !slices.Contains(g.running, server) {
			g.running = append(g.running, server)
		}
	}
	for i, server := range g.running {
		var err error
		if server.Limits, err = s.share(process, portion{i, len(g.running)}); err != nil {
			return usageError{err}
		}
		if server.Inline = s.inline; !s.inline {
			server.Workers = s.workers
		}
		server.Reactors, server.Balance, server.Poller = s.reactors, s.balance, s.poller
		server.ProxyFrom, server.Logger = s.proxyFrom, g.log
		if g.certs != nil {
			server.TLS = g.certs.Config()
		}
		if g.instance.filePerConn && s.limits.MaxConns == 0 {
			server.Limits.MaxConns = max(server.Limits.MaxConns/2, 1)
		}
		if g.instance.adjust != nil {
			if err := g.instance.adjust(server); err != nil {
				return err
			}
		}
		if err := server.Start(); err != nil {
			return explainStart(s, err)
		}
	}
	return nil
}

// explainStart points at -poller, the one setting that can pass every check and still be refused by the kernel.
func explainStart(s *settings, err error) error {
	if s.poller == hsha.Epoll {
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
		server := g.instance.servers[socket.Kind]
		if socket.Kind == sockets.Packet {
			conn, err := socket.PacketConn()
			if err != nil {
				return err
			}
			go func() { g.watch(socket, server.ServePacket(conn)) }()
			continue
		}
		listener, err := socket.Listener()
		if err != nil {
			return err
		}
		if share != nil {
			listener = share(listener)
		}
		go func() { g.watch(socket, server.Serve(listener)) }()
	}
	// A stop that overtook Serve would leave the connections in that socket's backlog unread.
	for g.Status().Listeners < len(set) {
		select {
		case err := <-g.failed:
			return err
		case <-time.After(100 * time.Microsecond):
		}
	}
	return nil
}

func (g *servers) watch(socket sockets.Socket, err error) {
	if !errors.Is(err, hsha.ErrServerClosed) {
		g.failed <- fmt.Errorf("serve %s: %w", socket.Bound, err)
	}
}

// Status sums the servers' statistics.
func (g *servers) Status() admin.Status {
	status := admin.Status{Processes: 1}
	for _, server := range g.running {
		stats := server.Stats()
		status.Add(&stats)
	}
	return status
}

// Conns lists the connections of all the servers.
func (g *servers) Conns(ctx context.Context) (all []admin.Conn, err error) {
	pid := os.Getpid()
	for _, server := range g.running {
		conns, err := server.Conns(ctx)
		if err != nil && !errors.Is(err, hsha.ErrServerClosed) {
			return nil, err
		}
		for _, conn := range conns {
			all = append(all, admin.Conn{ConnInfo: conn, Pid: pid})
		}
	}
	return all, nil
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

// Shutdown drains the servers together and then closes the service, all within ctx.
func (g *servers) Shutdown(ctx context.Context) error {
	failures := make([]error, len(g.running))
	var draining sync.WaitGroup
	for i, server := range g.running {
		draining.Go(func() { failures[i] = server.Shutdown(ctx) })
	}
	draining.Wait()
	g.reloader()
	if g.instance.close == nil {
		return errors.Join(failures...)
	}
	select {
	case <-g.reloaded:
	case <-ctx.Done():
	}
	return errors.Join(errors.Join(failures...), g.instance.close(ctx))
}
