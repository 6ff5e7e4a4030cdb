package main

import (
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/cmd/internal/handover"
	"github.com/hsha-go/hsha/cmd/internal/process"
	"github.com/hsha-go/hsha/cmd/internal/sockets"
	"github.com/hsha-go/hsha/cmd/internal/supervisor"
)

const upgradeSignal = syscall.SIGUSR2

func main() { process.Main(runAndExit) }

// A lineage is this process's tie to the copies of the program that come before and after it.
type lineage struct {
	*handover.Generation

	inherited *process.Inheritance // nil if a user started it
}

func traceLineage() (lineage, error) {
	inherited, err := process.Inherited()
	return lineage{handover.Begin(inherited), inherited}, err
}

// launched reports whether another copy started this one.
func (l lineage) launched() bool { return l.inherited != nil }

func (l lineage) isChild() bool { return l.launched() && l.inherited.Child > 0 }

// isInit reports whether this is PID 1, which has to outlast its successors.
func (lineage) isInit() bool { return process.IsInit() }

// inheritedSockets are those of the process that launched this one.
func (l lineage) inheritedSockets() sockets.Set { return l.inherited.Sockets }

// tellLauncher says why this process cannot start, and reports whether anybody heard.
func (l lineage) tellLauncher(cause error) bool { return l.launched() && l.inherited.Fail(cause) }

func startMaster(children int, set sockets.Set, log zerolog.Logger) (master, error) {
	m, err := supervisor.Start(supervisor.Config{Children: children, Binary: handover.Binary(), Sockets: set, Log: log})
	if child, ok := errors.AsType[*process.StartError](err); ok && child.ExitCode == exitUsage {
		err = usageError{err}
	}
	return m, err
}

// mastersLead lets a master that has had the same signal turn new clients away before its children stop accepting.
const mastersLead = 500 * time.Millisecond

// runChild is the life of one of a master's serving processes.
func (l lineage) runChild(s *settings, signals <-chan os.Signal, log zerolog.Logger) (int, error) {
	inherited := l.inherited
	log = log.With().Int("process", inherited.Child).Logger()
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
			} else if sig != upgradeSignal && delay == nil {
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
