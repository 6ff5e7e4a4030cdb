package harness

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A Backend is a program that a workload's servers ask. Its CPU time is not theirs.
type Backend struct {
	// Server, if it has a Dir, is the back end. Otherwise Commands is.
	Server Server
	// Commands returns command lines that run one after another in an empty folder. The last serves the address.
	Commands func(address netip.AddrPort) ([][]string, error)
	// Account names the user that runs the commands in place of root.
	Account string
	// Fill, if set, stores the data. It is tried again while it fails, since a database accepts before it is ready.
	Fill func(ctx context.Context, address string) error
}

// startBackends runs the workload's back ends on the load's cores, until stop is called.
func (r *Runner) startBackends(ctx context.Context, workload Workload) (stop func(), err error) {
	defer place(everyCore)
	var running []*process
	var folders []string
	stop = func() {
		for _, p := range running {
			p.stop()
		}
		for _, folder := range folders {
			_ = os.RemoveAll(folder)
		}
		r.backends = nil
	}
	_, where, _ := workload.placements()
	for _, backend := range workload.Backends {
		var p *process
		folder, err := os.MkdirTemp("", "hsha-bench")
		if err == nil {
			folders = append(folders, folder)
			p, err = r.startBackend(ctx, backend, folder, where)
		}
		if err != nil {
			stop()
			return nil, fmt.Errorf("a back end of %s: %w", workload.Name, err)
		}
		running, r.backends = append(running, p), append(r.backends, p.address.String())
	}
	return stop, nil
}

func (r *Runner) startBackend(ctx context.Context, backend Backend, folder string, where placement) (*process, error) {
	addresses, err := reserveAddresses("")
	if err != nil {
		return nil, err
	}
	p := &process{address: addresses[0], exited: make(chan struct{})}
	ctx, p.kill = context.WithCancel(ctx)
	cmd, err := r.prepareBackend(ctx, backend, folder, p.address)
	if err != nil {
		p.kill()
		return nil, err
	}
	p.command = strings.Join(cmd.Args, " ")
	if err := p.launch(cmd, where); err != nil || backend.Fill == nil {
		return p, err
	}
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(10 * time.Millisecond) {
		if err = backend.Fill(ctx, p.address.String()); err == nil {
			return p, nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return nil, fmt.Errorf("filling %s: %w\n%s", p.command, err, p.stop())
		}
	}
}

// prepareBackend does all but start the command that serves. SIGTERM ends it, which lets a database tidy up.
func (r *Runner) prepareBackend(ctx context.Context, b Backend, folder string, at netip.AddrPort) (*exec.Cmd, error) {
	if b.Server.Dir != "" {
		args := append([]string{"-listen", at.String()}, b.Server.Args...)
		return groupCommand(ctx, syscall.SIGTERM, r.binary(b.Server), args...), r.Build(ctx, b.Server)
	}
	lines, err := b.Commands(at)
	if err != nil {
		return nil, err
	}
	owner, err := handOver(folder, b.Account)
	if err != nil {
		return nil, err
	}
	for i, line := range lines {
		cmd := groupCommand(ctx, syscall.SIGTERM, line[0], line[1:]...)
		cmd.Dir, cmd.SysProcAttr.Credential = folder, owner
		if i == len(lines)-1 {
			return cmd, nil
		}
		if output, err := cmd.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%s: %w\n%s", line[0], err, output)
		}
	}
	return nil, errors.New("it has no command")
}

// handOver gives the folder to the account, if there is one and we are root.
func handOver(folder, name string) (*syscall.Credential, error) {
	if name == "" || os.Getuid() != 0 {
		return nil, nil
	}
	account, err := user.Lookup(name)
	if err != nil {
		return nil, err
	}
	uid, _ := strconv.Atoi(account.Uid)
	gid, _ := strconv.Atoi(account.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, os.Chown(folder, uid, gid)
}
