package harness

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	startTimeout = 10 * time.Second
	logTail      = 2000
)

// A process is a running server.
type process struct {
	pid     int
	address netip.AddrPort
	admin   string // empty unless it is scraped
	profile string // empty unless it is profiled
	command string
	kill    context.CancelFunc
	exited  chan struct{}
	log     bytes.Buffer // the copying goroutine's until exited is closed
}

// start runs a server on the address, or on a free one, and waits until it accepts.
func (r *Runner) start(ctx context.Context, workload Workload, server Server, level int, at string) (*process, error) {
	if err := r.Build(ctx, server); err != nil {
		return nil, err
	}
	// Keeping to one port lets new connections replace those in TIME_WAIT instead of adding to them.
	addresses, err := reserveAddresses(cmp.Or(at, r.address))
	if err != nil && at == "" {
		addresses, err = reserveAddresses("")
	}
	if err != nil {
		return nil, err
	}
	r.address = addresses[0].String()
	p := &process{address: addresses[0], exited: make(chan struct{})}
	if server.Scraped {
		p.admin = addresses[1].String()
	}
	if r.Profile && server.Installed == nil {
		p.profile = filepath.Join(r.Out, trialName(workload.Name, level)+"-"+server.Name+".pprof")
	}
	line, err := r.commandLine(workload, server, p, addresses[1].Port())
	if err != nil {
		return nil, err
	}
	ctx, p.kill = context.WithCancel(ctx)
	cmd := groupCommand(ctx, syscall.SIGKILL, line[0], line[1:]...)
	cmd.Env = append(cmd.Environ(), server.Env...)
	p.command = strings.Join(slices.Concat(server.Env, cmd.Args), " ")
	where, _, _ := workload.placements()
	return p, p.launch(cmd, where)
}

func (r *Runner) commandLine(workload Workload, server Server, p *process, sparePort uint16) ([]string, error) {
	if installed := server.Installed; installed != nil {
		config := filepath.Join(r.Bin, server.Name+".conf")
		line := []string{installed.Program}
		fill := strings.NewReplacer("{config}", config, "{port}", fmt.Sprint(sparePort))
		for _, arg := range server.Args {
			line = append(line, fill.Replace(arg))
		}
		return line, os.WriteFile(config, []byte(installed.Config(p.address.String(), r.backends)), 0o644)
	}
	line := slices.Concat([]string{r.binary(server)}, server.Args, workload.Args, []string{"-listen", p.address.String()})
	for _, backend := range r.backends {
		line = append(line, "-backend", backend)
	}
	if p.admin != "" {
		line = append(line, "-admin", p.admin)
	}
	if p.profile != "" {
		line = append(line, "-cpuprofile", p.profile)
	}
	return r.withCertificate(line)
}

// launch starts the command, which p.kill must end, and waits until it accepts.
func (p *process) launch(cmd *exec.Cmd, where placement) error {
	cmd.Stdout, cmd.Stderr = &p.log, &p.log
	place(where) // it inherits our cores, so its runtime sizes itself for them from the start
	if err := cmd.Start(); err != nil {
		p.kill()
		return err
	}
	p.pid = cmd.Process.Pid
	go func() {
		_ = cmd.Wait() // a server that exits fails its trial, and its log says why
		close(p.exited)
	}()
	if err := p.awaitListening(); err != nil {
		return fmt.Errorf("%s did not start: %w\n%s", p.command, err, p.stop())
	}
	return nil
}

// adopt describes a server that someone else started.
func adopt(address string, pid int) (*process, error) {
	parsed, err := parseLoopback(address)
	if err != nil {
		return nil, err
	}
	if _, err := cpuTime(pid); err != nil {
		return nil, err
	}
	return &process{pid: pid, address: parsed}, nil
}

func (p *process) awaitListening() error {
	for deadline := time.Now().Add(startTimeout); ; {
		conn, err := net.Dial("tcp", p.address.String())
		if err == nil {
			return conn.Close()
		}
		select {
		case <-p.exited:
			return err
		case <-time.After(time.Millisecond):
			if time.Now().After(deadline) {
				return err
			}
		}
	}
}

// stop kills the server and its children, and returns the end of what they wrote.
func (p *process) stop() string {
	p.kill()
	<-p.exited
	log := p.log.String()
	return strings.TrimSpace(log[max(len(log)-logTail, 0):])
}

// groupCommand makes a command whose whole process group gets the signal when the context ends.
func groupCommand(ctx context.Context, signal syscall.Signal, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	// No goroutine here ends while locked to its thread, so Pdeathsig comes only when the runner dies.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, signal) }
	cmd.WaitDelay = time.Minute
	return cmd
}

// reserveAddresses returns two loopback addresses that are free now. The first is the wanted one, if there is one.
func reserveAddresses(wanted string) (free [2]netip.AddrPort, err error) {
	for i := range free {
		address := "127.0.0.1:0"
		if i == 0 && wanted != "" {
			address = wanted
		}
		parsed, err := parseLoopback(address)
		if err != nil {
			return free, err
		}
		listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(parsed))
		if err != nil {
			return free, err
		}
		defer func() { _ = listener.Close() }()
		if free[i], err = parseLoopback(listener.Addr().String()); err != nil {
			return free, err
		}
	}
	return free, nil
}

func parseLoopback(address string) (netip.AddrPort, error) {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil || !parsed.Addr().Is4() || !parsed.Addr().IsLoopback() {
		return netip.AddrPort{}, fmt.Errorf("address %q: want a loopback address such as 127.0.0.1:8888", address)
	}
	return parsed, nil
}
