//go:build linux

// Package handover replaces the running binary without closing its sockets, and keeps whoever started the program
// informed: systemd by notification, and a container's PID 1 by a pipe. The program's main goroutine owns it.
//
// cloudflare/tableflip does the first part, but its old process must exit before the next upgrade, which PID 1 never
// may; it also knows neither activated sockets nor a master's children.
package handover

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/hsha-go/hsha/cmd/internal/process"
	"github.com/hsha-go/hsha/cmd/internal/sockets"
)

const keeperFile = "keeper"

// A Generation is one run of the binary, in a line of them that share their sockets.
type Generation struct {
	binary    string
	inherited *process.Inheritance
	keeper    *keeper
}

// Begin notes where the binary is. The inheritance is nil in the first generation.
func Begin(inherited *process.Inheritance) *Generation {
	return &Generation{binary: Binary(), inherited: inherited}
}

// Binary is the path that the program was started by. Symbolic links stay unresolved, so that an upgrade follows
// one that has been pointed at a new release.
func Binary() string {
	named, err := exec.LookPath(os.Args[0])
	if err == nil {
		named, err = filepath.Abs(named)
	}
	// The first argument is only a convention, and may name another program or none.
	if running, unknown := os.Executable(); unknown == nil && (err != nil || !sameFile(named, running)) {
		return running
	}
	return named
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// Ready announces that this generation serves.
func (g *Generation) Ready() {
	if g.inherited != nil {
		g.inherited.Ready() // the predecessor tells systemd, which by default hears only the main process
		return
	}
	notify(daemon.SdNotifyReady)
}

// Stopping announces that the service ends with this generation, and asks not to be killed for so long.
func (g *Generation) Stopping(patience time.Duration) {
	notify(fmt.Sprintf("%s\nEXTEND_TIMEOUT_USEC=%d", daemon.SdNotifyStopping, patience.Microseconds()))
}

// Upgrade starts the binary that is now on disk, gives it the sockets, and returns its pid once it serves.
// After an error this generation is still the one in charge. It may run on another goroutine, one call at a time.
func (g *Generation) Upgrade(ctx context.Context, set sockets.Set) (pid int, err error) {
	notify(daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec())
	if pid, err = g.launch(ctx, set); err != nil {
		notify(daemon.SdNotifyReady)
		return 0, err
	}
	if process.IsInit() {
		notify(daemon.SdNotifyReady) // this process stays the one that the outside sees
	} else {
		notify(fmt.Sprintf("MAINPID=%d\n%s", pid, daemon.SdNotifyReady))
	}
	return pid, nil
}

func (g *Generation) launch(ctx context.Context, set sockets.Set) (int, error) {
	give := process.Inheritance{Sockets: set, Files: map[string]int{}}
	if process.IsInit() && g.keeper == nil {
		var err error
		if g.keeper, err = newKeeper(); err != nil {
			return 0, err
		}
	}
	announcements, underKeeper := g.keeperPipe()
	if underKeeper {
		give.Files[keeperFile] = announcements
	}
	successor, err := process.Launch(ctx, g.binary, give)
	switch {
	case err != nil:
		return 0, err
	case g.keeper != nil:
		g.keeper.begin(successor)
	case !successor.Release():
		return 0, errors.New("it ended as soon as it was ready: " + successor.Ending())
	case underKeeper:
		announce(announcements, successor.Pid)
	}
	return successor.Pid, nil
}

func (g *Generation) keeperPipe() (fd int, ok bool) {
	if g.keeper != nil {
		return g.keeper.writer, true
	}
	if g.inherited != nil {
		fd, ok = g.inherited.Files[keeperFile]
	}
	return fd, ok
}

// notify does nothing outside systemd, and under it a lost message is systemd's to report, as a timeout.
func notify(state string) { _, _ = daemon.SdNotify(false, state) }
