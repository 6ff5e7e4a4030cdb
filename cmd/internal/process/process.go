//go:build linux

// Package process starts other copies of the program, passes them descriptors, waits until they are ready, and reaps
// them. One goroutine, started with the first child, does the waiting; as PID 1, the main one reaps orphans.
//
// It does without os/exec because a successor has to be left unreaped, for whoever adopts it.
package process

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
)

// A Process is a child that is waited for. Any goroutine may use it.
type Process struct {
	Pid    int
	done   chan struct{}
	status syscall.WaitStatus
}

var reaper = struct {
	start sync.Once
	// mu is held while reaping, so a pid in watched still names the process that was meant.
	mu      sync.Mutex
	watched map[int]*Process
}{watched: map[int]*Process{}}

// IsInit reports whether this is PID 1, as in a container: it inherits all orphans, and its exit kills everything.
func IsInit() bool { return os.Getpid() == 1 }

func init() {
	if IsInit() {
		runtime.LockOSThread() // keeps the main thread for Main
	}
}

// Main runs the program, which must end with os.Exit. Only the main function may call it.
//
// As PID 1, the main thread then does nothing but reap. The kernel gives orphans to that thread, while a child that
// os/exec starts belongs to the thread that forked it, so the reaper can leave that one's status alone.
func Main(program func()) {
	if !IsInit() {
		program()
		return
	}
	go program()
	onEachExit(func() {
		for reapOne(-1, syscall.WNOTHREAD) {
		}
	})
}

func startReaper() {
	reaper.start.Do(func() {
		go onEachExit(func() {
			for pid := range reaper.watched {
				reapOne(pid, 0)
			}
		})
	})
}

func onEachExit(reap func()) {
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	for ; ; <-exits {
		reaper.mu.Lock()
		reap()
		reaper.mu.Unlock()
	}
}

func reapOne(which, options int) bool {
	var status syscall.WaitStatus
	pid, _ := syscall.Wait4(which, &status, options|syscall.WNOHANG, nil) // it does not sleep, so nothing interrupts it
	if p := reaper.watched[pid]; p != nil {
		p.end(status)
	}
	return pid > 0
}

func (p *Process) end(status syscall.WaitStatus) {
	delete(reaper.watched, p.Pid)
	p.status = status
	close(p.done)
}

func watch(pid int) *Process {
	p := &Process{Pid: pid, done: make(chan struct{})}
	reaper.watched[pid] = p
	return p
}

func start(path string, attributes *syscall.ProcAttr) (*Process, error) {
	startReaper()
	reaper.mu.Lock()
	defer reaper.mu.Unlock()
	pid, err := syscall.ForkExec(path, os.Args, attributes)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", path, err)
	}
	return watch(pid), nil
}

// Adopt lets PID 1 wait for a process that another has started and released.
func Adopt(pid int) *Process {
	startReaper()
	reaper.mu.Lock()
	defer reaper.mu.Unlock()
	p := watch(pid)
	if errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
		const exitedWithOne = 1 << 8
		p.end(exitedWithOne) // already reaped as an orphan: it ended the moment it began
	}
	return p
}

// Release stops waiting for the process. It reports false if that has already ended.
func (p *Process) Release() bool {
	reaper.mu.Lock()
	defer reaper.mu.Unlock()
	if reaper.watched[p.Pid] != p {
		return false
	}
	delete(reaper.watched, p.Pid)
	return true
}

// Signal sends a signal, unless the process has ended or was released.
func (p *Process) Signal(sig syscall.Signal) {
	reaper.mu.Lock()
	defer reaper.mu.Unlock()
	if reaper.watched[p.Pid] == p {
		_ = syscall.Kill(p.Pid, sig)
	}
}

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// ExitCode waits for the end and returns the code that a shell would show.
func (p *Process) ExitCode() int {
	<-p.done
	if p.status.Signaled() {
		return 128 + int(p.status.Signal())
	}
	return p.status.ExitStatus()
}

// Ending waits for the end and describes it.
func (p *Process) Ending() string {
	<-p.done
	if p.status.Signaled() {
		return "signal: " + p.status.Signal().String()
	}
	return fmt.Sprintf("exit status %d", p.status.ExitStatus())
}
