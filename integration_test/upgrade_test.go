//go:build linux

package integration

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hsha-go/hsha/internal/certs/certstest"
)

// A release is a path to the server that a test can point at another program.
type release string

func newRelease(t *testing.T) release {
	r := release(filepath.Join(t.TempDir(), "hshaserver"))
	r.pointAt(t, hshaserver)
	return r
}

func (r release) pointAt(t *testing.T, target string) {
	t.Helper()
	check(t, os.Symlink(target, string(r)+".new"))
	check(t, os.Rename(string(r)+".new", string(r)))
}

func (r release) pointAtScript(t *testing.T, body string) {
	t.Helper()
	script := filepath.Join(t.TempDir(), "script")
	// A process forked by another test while the file is open would make running it fail with "text file busy".
	syscall.ForkLock.RLock()
	err := os.WriteFile(script, []byte("#!/bin/sh\n"+body+"\n"), 0o700)
	syscall.ForkLock.RUnlock()
	check(t, err)
	r.pointAt(t, script)
}

// startUpgradeTraffic makes a new connection for each request, to the service and to /readyz.
func startUpgradeTraffic(t *testing.T, s *server) *traffic {
	ready := func(int) error {
		if status, body, err := httpGet(s.admin, "/readyz"); err != nil || status != http.StatusOK {
			return errors.Join(err, fmt.Errorf("/readyz: %d %s", status, body))
		}
		return nil
	}
	ask := func(n int) error { return askPromptly(s.addr, n, calculate) }
	f := startTraffic(t, ready, ask, ask, ask, ask)
	f.flow()
	return f
}

// upgradeThrice returns the pid of the fourth generation.
func (s *server) upgradeThrice(load *traffic) (current int) {
	s.t.Helper()
	current = s.pid
	for generation := 1; generation <= 3; generation++ {
		load.flow()
		check(s.t, syscall.Kill(current, syscall.SIGUSR2))
		current = s.awaitLog("handed over", generation).Successor
	}
	load.flow()
	return current
}

func TestUpgradesUnderLoadRefuseAndLoseNothing(t *testing.T) {
	models := slices.Concat(pollers, []string{"-processes 2", "-processes 2 -reactors 2 -poller uring"})
	onModels(t, models, "-admin 127.0.0.1:0", func(t *testing.T, args []string) {
		s := startServer(t, args...)
		load := startUpgradeTraffic(t, s)
		current := s.upgradeThrice(load)
		if code := s.wait(); code != 0 {
			t.Errorf("the first generation's exit status is %d", code)
		}
		load.flow()
		load.stop()
		check(t, syscall.Kill(current, syscall.SIGTERM))
		s.waitAll()
		if strings.Contains(s.stderr.String(), `"level":"error"`) {
			t.Error("an error was logged")
		}
	})
}

func TestUpgradesLoseNoClientThatIsStillShakingHands(t *testing.T) {
	t.Parallel()
	ca := certstest.NewAuthority(t, "ca")
	s := startServer(t, tlsFlags(ca.Issue(t, "server"))...)
	ask := func(n int) error {
		return askPromptly(s.addr, n, func(conn net.Conn, n int) error { return calculate(secure(conn, ca), n) })
	}
	s.upgradeThrice(startTraffic(t, ask, ask, ask, ask))
}

func TestPipeliningClientsThatReconnectLoseNothingToAnUpgrade(t *testing.T) {
	onModels(t, pollersAndProcesses, "-admin 127.0.0.1:0", func(t *testing.T, args []string) {
		s := startServer(t, args...)
		var report lockedBuffer
		load := exec.CommandContext(t.Context(), hshactl, "load", "-addr", s.addr, "-json", "-reconnect",
			"-conns", "16", "-depth", "16", "-duration", "10m")
		load.Stdout = &report
		check(t, load.Start())
		s.awaitMetric("hsha_connections", 16)
		s.signal(syscall.SIGUSR2)
		if code := s.wait(); code != 0 {
			t.Errorf("the old process's exit status is %d", code)
		}
		s.awaitMetric("hsha_connections", 16)
		check(t, errors.Join(load.Process.Signal(os.Interrupt), load.Wait()))
		var got struct{ Requests, Right, Reconnects int }
		if json.Unmarshal([]byte(report.String()), &got) != nil || got.Right != got.Requests || got.Reconnects < 16 {
			t.Errorf("hshactl load reports %s", report.String())
		}
	})
}

func TestUpgradeRunsTheNewFileAndKeepsAUnixSocket(t *testing.T) {
	t.Parallel()
	r, path := newRelease(t), filepath.Join(t.TempDir(), "s")
	s := launch{binary: string(r), args: []string{"-listen", "unix:" + path}}.start(t)
	lasting := dial(t, s.addr)
	check(t, calculate(lasting, 1))

	r.pointAtScript(t, fmt.Sprintf(`exec %q echo "$@"`, hshaserver))
	s.signal(syscall.SIGUSR2)
	successor := s.awaitLog("handed over", 1).Successor
	if rest, err := io.ReadAll(lasting); len(rest) > 0 || err != nil || s.wait() != 0 {
		t.Errorf("an old connection ended with %q and %v, and its process with %v", rest, err, s.state)
	}
	if got := exchange(t, s.addr, "6*7\n"); got != "6*7\n" {
		t.Errorf("got %q from what should be echo", got)
	}
	check(t, syscall.Kill(successor, syscall.SIGTERM))
	s.waitAll()
	if _, err := os.Stat(path); err == nil {
		t.Error("the last generation left the socket's file")
	}
}

func TestFailedUpgradeLeavesTheOldProcessServing(t *testing.T) {
	onModels(t, oneOrMany, "-admin 127.0.0.1:0", func(t *testing.T, args []string) {
		r := newRelease(t)
		s := launch{binary: string(r), args: args}.start(t)
		load := startUpgradeTraffic(t, s)
		for i, fault := range []struct{ script, cause string }{
			{"", "no such file"},
			{"exit 3", "exit status 3"},
			{"exit 0", "before it was ready"},
			{"kill -KILL $$", "killed"},
			{fmt.Sprintf(`exec %q -retired-flag "$@"`, hshaserver), "-retired-flag"},
			{fmt.Sprintf(`exec %q http -root /no/such "$@"`, hshaserver), "-root"},
		} {
			if r.pointAt(t, "missing"); fault.script != "" {
				r.pointAtScript(t, fault.script)
			}
			s.signal(syscall.SIGUSR2)
			line := s.awaitLog("upgrade failed; this process keeps serving", i+1)
			if !strings.Contains(line.Error, fault.cause) {
				t.Errorf("got %q, want %q", line.Error, fault.cause)
			}
			load.flow()
		}
		r.pointAt(t, hshaserver)
		s.signal(syscall.SIGUSR2)
		s.awaitLog("handed over", 1)
		load.flow()
	})
}

func TestStopDuringAnUpgradeLeavesNoProcess(t *testing.T) {
	t.Parallel()
	r := newRelease(t)
	s := launch{binary: string(r)}.start(t)
	r.pointAtScript(t, "exec sleep 600")
	s.signal(syscall.SIGUSR2)
	s.awaitLog("upgrading", 1)
	s.signal(syscall.SIGUSR2)
	s.awaitLog("ignoring SIGUSR2: an upgrade is under way", 1)
	check(t, calculateOnce(s.addr, 1))
	s.stop()
}

func TestPID1StaysThroughUpgradesToReapAndForward(t *testing.T) {
	onModels(t, oneOrMany, "-admin 127.0.0.1:0", func(t *testing.T, args []string) {
		s, init := launch{args: args}.startAsInit(t)
		load := startUpgradeTraffic(t, s)
		var newest int
		for generation := 1; generation <= 3; generation++ {
			check(t, syscall.Kill(init, syscall.SIGUSR2))
			newest = s.awaitLog("handed over", generation).Successor
			load.flow()
		}
		s.awaitLog("staying as PID 1 to reap processes and forward signals", 1)
		eventually(t, "only the newest generation is left", func() bool {
			stops := len(s.logged("stopped")) == 3*len(s.pids())
			return stops && len(childrenOf(init, "hshaserver")) == 1
		})
		wantOrphanReaped(t, init)
		check(t, syscall.Kill(init, syscall.SIGHUP))
		if line := s.awaitLog("reloading", 1); line.Pid != newest {
			t.Errorf("SIGHUP reached %d, want %d", line.Pid, newest)
		}
		load.flow()
		load.stop()
		check(t, syscall.Kill(init, syscall.SIGTERM))
		if code := s.waitAll(); code != 0 || s.awaitLog("stopping", 1).Pid != newest {
			t.Errorf("exit status %d", code)
		}
	})
}

func TestPID1EndsAsItsSuccessorDoes(t *testing.T) {
	t.Parallel()
	s, init := launch{}.startAsInit(t)
	check(t, syscall.Kill(init, syscall.SIGUSR2))
	s.awaitLog("handed over", 1)
	check(t, syscall.Kill(childrenOf(init, "hshaserver")[0], syscall.SIGKILL))
	if code := s.waitAll(); code != 128+int(syscall.SIGKILL) {
		t.Errorf("exit status %d", code)
	}
}

func TestAnHTTPResponseDuringAnUpgradeAnnouncesTheClose(t *testing.T) {
	t.Parallel()
	const body = `{"x":6,"oper":"*","y":7}`
	s := startServer(t, "http")
	idle, busy := dial(t, s.addr), dial(t, s.addr)
	send(t, idle, "HEAD / HTTP/1.1\r\nHost: h\r\n\r\n")
	check(t, expect(idle, "HTTP/1.1 404"))
	send(t, busy, fmt.Sprintf("POST /calc HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n",
		len(body)))
	check(t, expect(busy, "HTTP/1.1 100 Continue\r\n\r\n"))
	s.signal(syscall.SIGUSR2)
	_, err := io.ReadAll(idle) // which ends once the old process has begun to stop
	check(t, err)
	send(t, busy, body)
	response, err := http.ReadResponse(bufio.NewReader(busy), nil)
	check(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || !response.Close {
		t.Errorf("got %s, and Close is %v", response.Status, response.Close)
	}
}
