//go:build linux

package integration

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func (s *server) get(address, path string) (status int, body string) {
	s.t.Helper()
	status, body, err := httpGet(address, path)
	check(s.t, err)
	return status, body
}

// metric scrapes one sample, whose name includes any labels.
func (s *server) metric(name string) int {
	s.t.Helper()
	_, body := s.get(s.admin, "/metrics")
	_, rest, _ := strings.Cut(body, "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		s.t.Fatalf("no %s in:\n%s", name, body)
	}
	return int(value)
}

func (s *server) awaitMetric(name string, want int) {
	s.t.Helper()
	eventually(s.t, name+" is "+strconv.Itoa(want), func() bool { return s.metric(name) == want })
}

func (s *server) awaitStatus(path string, want int) {
	s.t.Helper()
	eventually(s.t, path+" gives "+strconv.Itoa(want), func() bool {
		status, _ := s.get(s.admin, path)
		return status == want
	})
}

// connsByPid counts the entries of /conns for each process.
func (s *server) connsByPid() map[int]int {
	s.t.Helper()
	_, body := s.get(s.debug, "/conns")
	var conns []struct{ Pid int }
	check(s.t, json.Unmarshal([]byte(body), &conns))
	counts := map[int]int{}
	for _, conn := range conns {
		counts[conn.Pid]++
	}
	return counts
}

func TestMetricsAreSummedOverReactorsAndProcesses(t *testing.T) {
	models := []string{"-workers 16", "-reactors 2", "-processes 3"}
	onModels(t, models, "-admin 127.0.0.1:0", func(t *testing.T, args []string) {
		s := startServer(t, args...)
		conns := queue(t, s.addr, 9)
		wantAnswers(t, conns)
		finish(t, conns[0])
		for name, want := range map[string]int{
			"hsha_connections":                              8,
			"hsha_connections_accepted_total":               9,
			`hsha_connections_closed_total{cause="normal"}`: 1,
			"hsha_requests_total":                           9,
			"hsha_handler_seconds_count":                    9,
			"hsha_buffered_bytes":                           0,
			"hsha_queue_depth":                              0,
			"hsha_read_bytes_total":                         9 * len("6*7\n"),
			"hsha_written_bytes_total":                      9 * len("42\n"),
		} {
			s.awaitMetric(name, want)
		}
	})
}

func TestEveryMetricIsDocumented(t *testing.T) {
	t.Parallel()
	s := startServer(t, "-admin", "127.0.0.1:0")
	docs, err := os.ReadFile(filepath.Join(moduleRoot, "docs/operations.md"))
	check(t, err)
	_, body := s.get(s.admin, "/metrics")
	names := regexp.MustCompile(`# TYPE (hsha_\w+)`).FindAllStringSubmatch(body, -1)
	for _, name := range names {
		if !strings.Contains(string(docs), "`"+name[1]+"`") {
			t.Errorf("docs/operations.md lacks %s", name[1])
		}
	}
	if len(names) == 0 {
		t.Error("no metrics")
	}
}

func TestDrainDelayFailsReadinessAndKeepsServing(t *testing.T) {
	onModels(t, oneOrMany, "-admin 127.0.0.1:0 -drain-delay 1h", func(t *testing.T, args []string) {
		s := startServer(t, args...)
		if got := runProgram(t, hshactl, "health", "-ready", "-addr", s.admin); got != (result{stdout: "ok\n"}) {
			t.Errorf("before the signal: %+v", got)
		}
		check(t, syscall.Kill(-s.pid, syscall.SIGTERM)) // to all the processes, as systemd sends it
		s.awaitStatus("/readyz", http.StatusServiceUnavailable)
		wantOneLine(t, runProgram(t, hshactl, "health", "-ready", "-addr", s.admin), 1, "draining")
		healthcheck := command{argv: []string{hshactl, "health"}, env: []string{"HSHA_ADMIN=" + s.admin}}
		if got := healthcheck.run(t); got.code != 0 {
			t.Errorf("health while draining: %+v", got)
		}
		wantAnswers(t, queue(t, s.addr, 4))
		s.signal(syscall.SIGTERM)
		s.waitAll()
		wantOneLine(t, runProgram(t, hshactl, "health", "-addr", s.admin), 1, "connection refused")
	})
}

func TestHealthFailsWhileAChildIsStuck(t *testing.T) {
	t.Parallel()
	s := startServer(t, "-processes", "2", "-admin", "127.0.0.1:0")
	stuck := s.pids()[0]
	freeze(t, stuck)
	s.awaitStatus("/healthz", http.StatusServiceUnavailable)
	wantOneLine(t, runProgram(t, hshactl, "health", "-addr", s.admin), 1, "stuck")
	check(t, syscall.Kill(stuck, syscall.SIGCONT))
	s.awaitStatus("/healthz", http.StatusOK)
}

func TestDebugEndpointListsConnectionsAndProfiles(t *testing.T) {
	onModels(t, oneOrMany, "-debug 127.0.0.1:0 -admin 127.0.0.1:0", func(t *testing.T, args []string) {
		s := startServer(t, args...)
		conns := queue(t, s.addr, 3)
		wantAnswers(t, conns)
		table := runProgram(t, hshactl, "conns", "-addr", s.debug)
		objects := runProgram(t, hshactl, "conns", "-addr", s.debug, "-json")
		for _, conn := range conns {
			peer := regexp.QuoteMeta(conn.LocalAddr().String())
			if !regexp.MustCompile(peer+` +\S+ +open `).MatchString(table.stdout) ||
				!regexp.MustCompile(`(?m)^\{.*"remote":"`+peer+`".*\}$`).MatchString(objects.stdout) {
				t.Errorf("%v is missing from %+v or %+v", conn.LocalAddr(), table, objects)
			}
		}
		if status, body := s.get(s.debug, "/debug/pprof/goroutine?debug=1"); !strings.Contains(body, "main.main") {
			t.Errorf("pprof: %d %s", status, body)
		}
		wantOneLine(t, runProgram(t, hshactl, "conns", "-addr", s.admin), 1, "not the server's -debug")
	})
}
