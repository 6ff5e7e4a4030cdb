//go:build linux

package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/hsha-go/hsha/internal/certs/certstest"
)

func TestCheckReadsFilesButBindsAndWritesNothing(t *testing.T) {
	t.Parallel()
	dir, taken := t.TempDir(), startServer(t).addr
	id := certstest.NewAuthority(t, "ca").Issue(t, "server")
	good, bad := filepath.Join(dir, "good.toml"), filepath.Join(dir, "bad.toml")
	check(t, os.WriteFile(good, []byte("sink.all.file = '"+dir+"/all.log'\nroute = [{to = 'all'}]"), 0o600))
	check(t, os.WriteFile(bad, []byte("\nroute = [{to = 'nowhere'}]"), 0o600))
	run := func(args ...string) result {
		return runProgram(t, append([]string{hshaserver, "-check", "-listen", taken}, args...)...)
	}
	for _, args := range [][]string{
		tlsFlags(id),
		{"syslog", "-routes", good, "-db", filepath.Join(dir, "logs.db")},
		{"http", "-root", dir, "-access-log", filepath.Join(dir, "access.log")},
	} {
		if got := run(args...); got != (result{stdout: "ok\n"}) {
			t.Errorf("%q: %+v", args, got)
		}
	}
	if files, _ := os.ReadDir(dir); len(files) != 2 {
		t.Errorf("the folder holds %v", files)
	}
	wantOneLine(t, run("syslog", "-routes", bad), 2, "nowhere")
	wantOneLine(t, run("syslog", "-retain", "1d"), 2, "-retain")
	wantOneLine(t, run("syslog", "-max-queue-wait", "1s"), 2, "-max-queue-wait")
	wantOneLine(t, run("http", "-root", filepath.Join(dir, "missing")), 2, "-root")
	wantOneLine(t, run("-tls-cert", id.CertFile, "-tls-key", good), 2, "-tls-key")
	wantOneLine(t, run("chat", "-processes", "2"), 2, "-processes")
}

func TestAMisspeltVariableIsNamedOnceAndItsValueIsNot(t *testing.T) {
	t.Parallel()
	env := []string{"HSHA_WORKER=secret", "hsha_grace=1s", "HSHA_WORKERS=2", "HSHA_DB=logs.db", "HSHA_SERVICE=echo"}
	s := launch{args: []string{"-processes", "2"}, env: env}.start(t)
	s.stop()
	if log := s.stderr.String(); len(s.logged("ignoring a variable that is no setting")) != 2 ||
		!strings.Contains(log, `"HSHA_WORKER"`) || !strings.Contains(log, `"hsha_grace"`) || strings.Contains(log, "secret") {
		t.Error("want one warning for each of the first two variables")
	}
}

func TestThePidFileNamesTheProcessToSignal(t *testing.T) {
	onModels(t, oneOrMany, "", func(t *testing.T, args []string) {
		r, root, path := newRelease(t), filepath.Join(t.TempDir(), "root"), filepath.Join(t.TempDir(), "pid")
		wantPid := func(pid int) {
			t.Helper()
			if text, err := os.ReadFile(path); string(text) != fmt.Sprintln(pid) {
				t.Fatalf("the file holds %q (%v), want %d", text, err, pid)
			}
		}
		check(t, errors.Join(os.Mkdir(root, 0o700), os.WriteFile(path, []byte("4194303\n"), 0o600)))
		s := launch{binary: string(r), args: append(args, "http", "-root", root, "-pid-file", path)}.start(t)
		wantPid(s.pid)
		wantOneLine(t, runProgram(t, hshaserver, "-listen", s.addr, "-pid-file", path), 1, "in use")
		wantPid(s.pid)

		check(t, os.Remove(root))
		s.signal(syscall.SIGUSR2)
		s.awaitLog("upgrade failed; this process keeps serving", 1)
		wantPid(s.pid)

		check(t, os.Mkdir(root, 0o700))
		s.signal(syscall.SIGUSR2)
		successor := s.awaitLog("handed over", 1).Successor
		s.wait()
		wantPid(successor)
		check(t, syscall.Kill(successor, syscall.SIGTERM))
		s.waitAll()
		if left, _ := os.ReadDir(filepath.Dir(path)); len(left) > 0 {
			t.Errorf("a stop left %v", left)
		}
	})
}

func TestThePidFileReplacesNoOtherFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	notes := filepath.Join(dir, "notes")
	check(t, os.WriteFile(notes, []byte("precious"), 0o600))
	for _, path := range []string{notes, dir, filepath.Join(dir, "missing", "pid")} {
		wantOneLine(t, runProgram(t, hshaserver, "-listen", "127.0.0.1:0", "-pid-file", path), 2, "-pid-file")
	}
	if text, _ := os.ReadFile(notes); string(text) != "precious" {
		t.Errorf("the file now holds %q", text)
	}
}

func TestTheAlertRulesUseMetricsThatExist(t *testing.T) {
	t.Parallel()
	rules, err := os.ReadFile(filepath.Join(moduleRoot, "deploy/prometheus/alerts.yml"))
	check(t, err)
	s := startServer(t, "syslog", "-admin", "127.0.0.1:0")
	_, metrics := s.get(s.admin, "/metrics")
	names := regexp.MustCompile(`hsha_\w+(\{.*?\})?`).FindAllString(string(rules), -1)
	for _, name := range names {
		if !strings.Contains(metrics, "\n"+name+" ") && !strings.Contains(metrics, "\n"+name+"{") {
			t.Errorf("there is no %s", name)
		}
	}
	if len(names) == 0 {
		t.Error("the rules use no metric")
	}
}
