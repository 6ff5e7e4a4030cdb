package main

import (
	"os"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/cmd/internal/process"
	"github.com/hsha-go/hsha/cmd/internal/supervisor"
)

// mastersLead lets a master that has had the same signal turn new clients away before its children stop accepting.
const mastersLead = 500 * time.Millisecond

// runChild is the life of one of a master's serving processes.
func runChild(s *settings, inherited *process.Inheritance, signals <-chan os.Signal, log zerolog.Logger) (int, error) {
	child, err := supervisor.Join(inherited, s.processes)
	if err != nil {
		return 0, err
	}
	local, err := openServers(s, inherited.Sockets, portion{inherited.Child - 1, s.processes}, log)
	if err != nil {
		return 0, err
	}
	if err := local.serve(inherited.Sockets, child.Share); err != nil {
		local.abandon(s)
		return 0, err
	}
	inherited.Sockets.Close() // the servers' duplicates are now all that keeps this process on the port
	go child.Obey(local)
	inherited.Ready()

	code := awaitDrain(s, child, local, signals)
	ctx, cancel := s.withGrace(child.Force)
	defer cancel()
	defer child.Report(local)
	return max(code, logStop(log, local.Shutdown(ctx))), nil
}

// awaitDrain never takes a signal for a second one: forcing is for the master to order.
func awaitDrain(s *settings, child *supervisor.Child, local *servers, signals <-chan os.Signal) (exitCode int) {
	var delay <-chan time.Time
	for {
		select {
		case sig := <-signals:
			if sig == syscall.SIGHUP {
				local.Reload()
			} else if sig != syscall.SIGUSR2 && delay == nil {
				delay = time.After(s.drainDelay + mastersLead)
			}
		case err := <-local.failed:
			local.log.Error().Err(err).Msg("stopping")
			return exitFailure
		case <-delay:
			return 0
		case <-child.Drain.Done():
			return 0
		}
	}
}
