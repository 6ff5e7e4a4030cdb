package main

import (
	"net/http"
	"os"
	"slices"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/cmd/internal/admin"
	"github.com/hsha-go/hsha/cmd/internal/sockets"
	"github.com/hsha-go/hsha/cmd/internal/version"
)

// startProgram opens the sockets, starts serving them, and announces that it does.
func startProgram(s *settings, line lineage, signals <-chan os.Signal, log zerolog.Logger) (*program, error) {
	p := &program{settings: s, signals: signals, log: log, lineage: line}
	if err := p.openSockets(); err != nil {
		return nil, err
	}
	err := s.pidFile.claim()
	if err != nil {
		err = usagef("%s: %w", s.named("pid-file"), err)
	} else {
		err = p.startServing()
	}
	if err != nil {
		if !line.launched() {
			p.sockets.Unlink()
			s.pidFile.release()
		}
		return nil, err
	}
	p.lineage.Ready()
	p.announce()
	return p, nil
}

func (p *program) openSockets() (err error) {
	s := p.settings
	var have sockets.Set
	if p.lineage.launched() {
		have = p.lineage.inheritedSockets()
	} else if have, err = sockets.Activated(append(listenKinds(), sockets.Admin, sockets.Debug)); err != nil {
		return err
	}
	activated := have.Only(func(socket sockets.Socket) bool { return socket.Activated })
	for _, socket := range activated.Only(func(socket sockets.Socket) bool { return socket.Kind == sockets.Debug }) {
		if _, err := parseLocalEndpoint(socket.Bound); err != nil {
			return usagef("the socket %s from systemd cannot be -debug: %w", socket.Bound, err)
		}
	}
	wanted := slices.Clone(s.listen)
	if p.defaultAddress = len(wanted) == 0 && len(activated.Service()) == 0; p.defaultAddress {
		wanted = append(wanted, sockets.Address{Kind: sockets.Stream, Place: defaultListen})
	}
	if s.admin != "" {
		wanted = append(wanted, sockets.Address{Kind: sockets.Admin, Place: s.admin})
	}
	if s.debug != "" {
		wanted = append(wanted, sockets.Address{Kind: sockets.Debug, Place: s.debug})
	}
	p.sockets, err = sockets.Open(wanted, have)
	return err
}

// startServing accepts from no socket until all that can fail has been tried, so a failed upgrade costs no client.
func (p *program) startServing() error {
	s, set := p.settings, p.sockets.Service()
	listeners := make([]sockets.Listener, len(p.sockets.Endpoints()))
	for i, socket := range p.sockets.Endpoints() {
		var err error
		if listeners[i], err = socket.Listener(); err != nil {
			return err
		}
	}
	if s.processes > 1 {
		master, err := startMaster(s.processes, set, p.log)
		if err != nil {
			return err
		}
		p.serving, p.master = master, master
	} else {
		local, err := openServers(s, set, portion{0, 1}, p.log)
		if err != nil {
			return err
		}
		if err := local.serve(set, nil); err != nil {
			local.abandon(s)
			return err
		}
		p.serving, p.failed = local, local.failed
	}
	for i, socket := range p.sockets.Endpoints() {
		p.endpoints = append(p.endpoints, admin.Serve(listeners[i], p.handler(socket.Kind), p.log))
	}
	return nil
}

func (p *program) handler(kind sockets.Kind) http.Handler {
	if kind == sockets.Debug {
		return admin.Debugging(p.serving)
	}
	return admin.Monitoring(p.serving, admin.About{
		Version: version.String(), Service: p.settings.service.name, Draining: p.draining.Load,
	})
}

func (p *program) announce() {
	s := p.settings
	for _, socket := range p.sockets {
		line := p.log.Info().Str("kind", string(socket.Kind)).Str("addr", socket.Bound)
		if p.defaultAddress && socket.Kind.IsService() {
			line.Str("hint", "only this machine can connect; use -listen :8888 to open it up")
		}
		line.Msg("listening")
	}
	if s.origins["balance"] != fromDefault && s.reactors == 1 {
		p.log.Warn().Msg("-balance does nothing unless -reactors is above 1")
	}
	if s.limits.MaxQueueWait > 0 && s.inline {
		p.log.Warn().Msg("-max-queue-wait does nothing with -inline, which has no queue")
	}
	line := p.log.Info().Str("service", s.service.name).Str("version", version.String()).
		Str("poller", string(s.poller)).Int("reactors", s.reactors)
	if s.inline {
		line.Bool("inline", true)
	} else if s.origins["workers"] != fromDefault {
		line.Int("workers", s.workers)
	}
	if p.master != nil {
		line.Ints("children", p.master.Pids())
	}
	if s.tls.Cert != "" {
		line.Bool("tls", true)
	}
	line.Msg("ready")
}
