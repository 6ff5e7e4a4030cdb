//go:build linux

package process

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/hsha-go/hsha/cmd/internal/sockets"
)

const (
	// inheritanceVariable holds an Inheritance as JSON. A newer binary reads what an older one wrote, so its fields
	// may be added to but not changed.
	inheritanceVariable = "_HSHA_INHERITANCE"
	reportFile          = "report"
	readyReport         = "ready"
	startTimeout        = 30 * time.Second
	// stopPatience is for a process that was told to stop as it became ready, and may hold a connection already.
	stopPatience = 2 * time.Second
)

// An Inheritance is what a process gets from the one that launched it, beside the same arguments and environment.
type Inheritance struct {
	Sockets sockets.Set
	// Files are further descriptors, by name.
	Files map[string]int
	// Child numbers a master's serving processes from 1. It is 0 for a successor.
	Child int
}

// A StartError says why a launched process ended before it was ready.
type StartError struct {
	Reason   string
	ExitCode int
}

func (e *StartError) Error() string { return e.Reason }

// Launch runs the binary at path and returns once it is ready. If it fails, takes too long, or ctx ends first,
// the process is gone by the time Launch returns.
func Launch(ctx context.Context, path string, give Inheritance) (*Process, error) {
	reports, reporter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = reports.Close() }()
	p, err := start(path, give.attributes(int(reporter.Fd())))
	_ = reporter.Close()
	if err != nil {
		return nil, err
	}
	if err := p.awaitReady(ctx, reports); err != nil {
		p.Signal(syscall.SIGKILL)
		<-p.done
		return nil, err
	}
	return p, nil
}

func (p *Process) awaitReady(ctx context.Context, reports io.Reader) error {
	report := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(reports).ReadString('\n')
		report <- strings.TrimSpace(line)
	}()
	select {
	case line := <-report:
		if line == readyReport {
			return nil
		}
		p.awaitEnd()
		return &StartError{cmp.Or(line, "it ended before it was ready: "+p.Ending()), max(p.ExitCode(), 1)}
	case <-time.After(startTimeout):
		return fmt.Errorf("it was not ready after %v", startTimeout)
	case <-ctx.Done():
		p.Signal(syscall.SIGTERM)
		p.awaitEnd()
		return ctx.Err()
	}
}

func (p *Process) awaitEnd() {
	select {
	case <-p.done:
	case <-time.After(stopPatience):
		p.Signal(syscall.SIGKILL)
	}
}

// attributes renumbers the descriptors as the new process will see them.
func (in Inheritance) attributes(reporter int) *syscall.ProcAttr {
	descriptors := []uintptr{0, 1, 2}
	pass := func(fd int) int {
		descriptors = append(descriptors, uintptr(fd))
		return len(descriptors) - 1
	}
	theirs := Inheritance{slices.Clone(in.Sockets), map[string]int{reportFile: pass(reporter)}, in.Child}
	for i, s := range in.Sockets {
		theirs.Sockets[i].FD = pass(s.FD)
	}
	for name, fd := range in.Files {
		theirs.Files[name] = pass(fd)
	}
	encoded, _ := json.Marshal(theirs) // plain data
	return &syscall.ProcAttr{
		Env:   append(os.Environ(), inheritanceVariable+"="+string(encoded)),
		Files: descriptors,
		// PID 1 forwards signals to a successor, which must not also get the terminal's and count two.
		Sys: &syscall.SysProcAttr{Setpgid: IsInit() && in.Child == 0},
	}
}

// Inherited returns what this process was launched with, or nil if a user started it. Call it once.
func Inherited() (*Inheritance, error) {
	encoded, launched := os.LookupEnv(inheritanceVariable)
	if !launched {
		return nil, nil
	}
	in := new(Inheritance)
	if err := errors.Join(json.Unmarshal([]byte(encoded), in), os.Unsetenv(inheritanceVariable)); err != nil {
		return nil, fmt.Errorf("%s: %w", inheritanceVariable, err)
	}
	for _, s := range in.Sockets {
		syscall.CloseOnExec(s.FD)
	}
	for fd := range maps.Values(in.Files) {
		syscall.CloseOnExec(fd)
	}
	return in, nil
}

// Ready tells the launching process that this one serves.
func (in *Inheritance) Ready() { in.report(readyReport) }

// Fail tells the launching process why this one cannot start. It reports false if nobody is waiting to hear it.
func (in *Inheritance) Fail(cause error) bool {
	return in.report(strings.ReplaceAll(cause.Error(), "\n", "; "))
}

func (in *Inheritance) report(line string) bool {
	fd, open := in.Files[reportFile]
	if !open {
		return false
	}
	delete(in.Files, reportFile)
	file := os.NewFile(uintptr(fd), reportFile)
	_, err := file.WriteString(line + "\n")
	return errors.Join(err, file.Close()) == nil
}
