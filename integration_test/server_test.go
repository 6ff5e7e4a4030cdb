//go:build linux

package integration

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// A launch says how to start hshaserver.
type launch struct {
	// args get a -listen added if they have none, and reserved ports in place of anyPort, unless ownAddress is set.
	args       []string
	ownAddress bool
	env        []string
	// wrapper is a command that runs the server, such as prlimit.
	wrapper []string
	// binary is hshaserver unless it is set.
	binary string
	// stderr, if set, takes the log, and then only spawn can be used.
	stderr     *os.File
	extraFiles []*os.File
}

// A server is a running hshaserver. It is killed, with all that it started, when the test ends.
type server struct {
	t testing.TB
	// addr is the first plain stream listener; admin and debug are empty unless they were asked for.
	addr, admin, debug string
	// pid is that of the command, which is the wrapper if that stays.
	pid            int
	stdout, stderr lockedBuffer
	exited         chan struct{}
	state          *os.ProcessState
}

// startServer runs hshaserver with the arguments and returns once it is ready.
func startServer(t testing.TB, args ...string) *server {
	t.Helper()
	return launch{args: args}.start(t)
}

func (l launch) start(t testing.TB) *server {
	t.Helper()
	s := l.spawn(t)
	eventually(t, "the server is ready", func() bool {
		ready := len(s.logged("ready")) > 0
		if !ready && s.hasExited() {
			t.Fatalf("the server ended before it was ready: %v", s.state)
		}
		return ready
	})
	s.addr, s.admin, s.debug = s.listening("tcp"), s.listening("admin"), s.listening("debug")
	return s
}

// spawn starts the server and does not wait for it.
func (l launch) spawn(t testing.TB) *server {
	t.Helper()
	argv := slices.Concat(l.wrapper, []string{cmp.Or(l.binary, hshaserver)}, l.args)
	if !l.ownAddress && !slices.Contains(l.args, "-listen") {
		argv = append(argv, "-listen", anyPort)
	}
	for i, arg := range argv {
		if kind, ok := strings.CutSuffix(arg, anyPort); ok && kind != "udp:" && !l.ownAddress {
			argv[i] = kind + reservePort(t)
		}
	}
	s := &server{t: t, exited: make(chan struct{})}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.ExtraFiles = append(cleanEnvironment(), l.env...), l.extraFiles
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout, stderr := s.stdout.pipe(t), s.stderr.pipe(t)
	cmd.Stdout, cmd.Stderr = stdout, cmp.Or(l.stderr, stderr)
	err := cmd.Start()
	_, _ = stdout.Close(), stderr.Close()
	check(t, err)
	s.pid = cmd.Process.Pid
	go func() {
		defer close(s.exited)
		_ = cmd.Wait() // with files for output, this waits for the one process and not for its successors
		s.state = cmd.ProcessState
	}()
	t.Cleanup(func() {
		if !s.hasExited() || !s.stdout.ended() {
			_ = syscall.Kill(-s.pid, syscall.SIGKILL)
		}
		<-s.exited
		if t.Failed() {
			t.Logf("log of %q:\n%.20000s", argv, s.stderr.String())
		}
	})
	return s
}

// reservePort returns an address that the kernel gives to no other socket until the test ends, though a server may
// bind it. So once that server has stopped, clients are refused there, and another can take its place.
func reservePort(t testing.TB) string {
	t.Helper()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	check(t, err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	check(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	check(t, syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	bound, err := syscall.Getsockname(fd)
	check(t, err)
	return fmt.Sprint("127.0.0.1:", bound.(*syscall.SockaddrInet4).Port)
}

func (s *server) signal(sig syscall.Signal) {
	s.t.Helper()
	check(s.t, syscall.Kill(s.pid, sig))
}

func (s *server) hasExited() bool { return isClosed(s.exited) }

// wait returns the exit code of the first process, which may have left a successor.
func (s *server) wait() int {
	s.t.Helper()
	eventually(s.t, "the server exits", s.hasExited)
	return s.state.ExitCode()
}

// waitAll is wait, and returns once every process has ended and all their output has been read.
func (s *server) waitAll() int {
	s.t.Helper()
	eventually(s.t, "all the server's processes end", func() bool { return s.stdout.ended() && s.stderr.ended() })
	return s.wait()
}

// stop sends SIGTERM and requires a clean exit.
func (s *server) stop() {
	s.t.Helper()
	s.signal(syscall.SIGTERM)
	if code := s.waitAll(); code != 0 {
		s.t.Fatalf("exit status %d after SIGTERM, want 0", code)
	}
}

// A logLine holds the fields that tests look at.
type logLine struct {
	Level, Message, Error, Kind, Addr, Hint, Version string
	Pid, Process, Child, Successor                   int
	Children                                         []int
}

// logged returns the JSON log's lines whose message is the given one.
func (s *server) logged(message string) (found []logLine) {
	for text := range strings.Lines(s.stderr.String()) {
		var line logLine
		if strings.Contains(text, message) && json.Unmarshal([]byte(text), &line) == nil && line.Message == message {
			found = append(found, line)
		}
	}
	return found
}

// awaitLog waits until the message has been logged count times, and returns the last of those lines.
func (s *server) awaitLog(message string, count int) logLine {
	s.t.Helper()
	eventually(s.t, "the server logs "+message, func() bool { return len(s.logged(message)) >= count })
	return s.logged(message)[count-1]
}

// listening returns the address of the first socket of a kind: tcp (unix sockets too), udp, relp, admin or debug.
func (s *server) listening(kind string) string {
	for _, line := range s.logged("listening") {
		if line.Kind == kind {
			return line.Addr
		}
	}
	return ""
}

// A lockedBuffer collects a pipe's output while a test reads it.
type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
	eof  chan struct{}
}

func (b *lockedBuffer) pipe(t testing.TB) (writeEnd *os.File) {
	t.Helper()
	readEnd, writeEnd, err := os.Pipe()
	check(t, err)
	b.eof = make(chan struct{})
	go func() {
		defer close(b.eof)
		_, _ = readEnd.WriteTo(b)
		_ = readEnd.Close()
	}()
	return writeEnd
}

func (b *lockedBuffer) ended() bool { return isClosed(b.eof) }

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
