//go:build linux

package integration

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coreos/go-systemd/v22/unit"
)

// activate passes listeners as systemd does, by the given names.
func activate(t *testing.T, l *launch, names ...string) (addresses []string) {
	t.Helper()
	for range names {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		check(t, err)
		file, err := listener.File()
		check(t, errors.Join(err, listener.Close()))
		t.Cleanup(func() { _ = file.Close() })
		l.extraFiles, addresses = append(l.extraFiles, file), append(addresses, listener.Addr().String())
	}
	l.ownAddress, l.wrapper = true, []string{"sh", "-c", `LISTEN_PID=$$ exec "$0" "$@"`}
	l.env = append(l.env, fmt.Sprint("LISTEN_FDS=", len(names)), "LISTEN_FDNAMES="+strings.Join(names, ":"))
	return addresses
}

func TestSystemdActivatesAndFollowsTheMainProcess(t *testing.T) {
	onModels(t, oneOrMany, "", func(t *testing.T, args []string) {
		systemd, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: fmt.Sprintf("@hsha-%d-%p", os.Getpid(), t)})
		check(t, err)
		defer func() { _ = systemd.Close() }()
		check(t, systemd.SetDeadline(time.Now().Add(patience)))
		wantNotice := func(prefix string) {
			t.Helper()
			notice := make([]byte, 256)
			if n, err := systemd.Read(notice); !strings.HasPrefix(string(notice), prefix) {
				t.Fatalf("systemd heard %q and %v, want %q", notice[:n], err, prefix)
			}
		}
		r := newRelease(t)
		l := launch{binary: string(r), args: args, env: []string{"NOTIFY_SOCKET=" + systemd.LocalAddr().String()}}
		addresses := activate(t, &l, "hsha.socket", "admin")
		early := queue(t, addresses[0], 3)
		s := l.start(t)
		wantNotice("READY=1")
		wantAnswers(t, early)
		if s.addr != addresses[0] || s.admin != addresses[1] || len(s.logged("listening")) != 2 {
			t.Fatalf("listening on %+v, want %v", s.logged("listening"), addresses)
		}

		r.pointAt(t, "missing")
		s.signal(syscall.SIGUSR2)
		wantNotice("RELOADING=1\nMONOTONIC_USEC=")
		wantNotice("READY=1")
		s.awaitLog("upgrade failed; this process keeps serving", 1)

		r.pointAt(t, hshaserver)
		s.signal(syscall.SIGUSR2)
		successor := s.awaitLog("handed over", 1).Successor
		wantNotice("RELOADING=1")
		wantNotice(fmt.Sprintf("MAINPID=%d\nREADY=1", successor))
		s.wait()
		check(t, calculateOnce(s.addr, 1))
		s.awaitStatus("/readyz", http.StatusOK)

		check(t, syscall.Kill(successor, syscall.SIGTERM))
		wantNotice("STOPPING=1\nEXTEND_TIMEOUT_USEC=13000000")
		s.waitAll()
		between := queue(t, addresses[0], 3) // systemd still holds the socket, so these wait for the next start
		l.start(t)
		wantAnswers(t, between)
	})
}

func TestSystemdSocketActivateStartsTheServer(t *testing.T) {
	t.Parallel()
	needProgram(t, "systemd-socket-activate")
	path := filepath.Join(t.TempDir(), "s")
	s := launch{ownAddress: true, wrapper: []string{"systemd-socket-activate", "--listen", path}}.spawn(t)
	eventually(t, "the first client is answered", func() bool { return calculateOnce("unix:"+path, 1) == nil })
	s.stop()
	if _, err := os.Stat(path); err != nil {
		t.Errorf("the server removed systemd's socket file: %v", err)
	}
}

func TestTheUnitsRestartAServerThatCrashes(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.signal(syscall.SIGQUIT) // which the runtime treats as it does a fatal error
	status := fmt.Sprint(s.wait())
	units, _ := filepath.Glob(filepath.Join(moduleRoot, "deploy/systemd/*.service"))
	if len(units) == 0 || status == "0" {
		t.Fatalf("a crash has status %s, and the units are %q", status, units)
	}
	for _, path := range units {
		text, err := os.ReadFile(path)
		check(t, err)
		options, err := unit.DeserializeOptions(bytes.NewReader(text))
		check(t, err)
		values := map[string][]string{}
		for _, option := range options {
			values[option.Name] = append(values[option.Name], strings.Fields(option.Value)...)
		}
		excused := slices.Concat(values["RestartPreventExitStatus"], values["SuccessExitStatus"])
		// With the default pause, five quick crashes end the restarts.
		if !slices.Equal(values["Restart"], []string{"on-failure"}) || slices.Contains(excused, status) ||
			values["RestartSec"] == nil {
			t.Errorf("%s does not keep restarting after status %s", path, status)
		}
	}
}
