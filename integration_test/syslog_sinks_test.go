//go:build linux

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

func syslogPage(t *testing.T) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(moduleRoot, "docs/syslog.md"))
	check(t, err)
	return string(page)
}

func TestSyslogMetricsCountRecordsAndShowAFailedSink(t *testing.T) {
	dir := t.TempDir()
	routes := filepath.Join(dir, "routes.toml")
	write := func(alerts string) {
		check(t, os.WriteFile(routes, fmt.Appendf(nil, `
			sink.hosts.file = '%s/{host}.log'
			sink.%[2]s.command = ['false']
			route = [{severity = 'info', to = 'hosts'}, {severity = 'notice', to = '%[2]s'}]`, dir, alerts), 0o600))
	}
	write("old")
	s := startSyslog(t, "-routes", routes, "-admin", "127.0.0.1:0")
	write("alerts")
	s.signal(syscall.SIGHUP)
	s.awaitLog("reloaded", 1)
	exchange(t, s.addr, strings.Repeat("<14>1 - web1 a - - - x\n", 1000)+"<15>debug\n<15>debug\n<999>odd\n")
	for name, want := range map[string]int{
		"received_total": 1003, "unrouted_total": 2, "unparsed_total": 1,
		`stored_total{sink="hosts"}`: 1001, `sink_backlog{sink="hosts"}`: 0, `sink_healthy{sink="hosts"}`: 1,
		`sink_failures_total{sink="hosts"}`: 0, `dropped_total{sink="hosts"}`: 0,
		`stored_total{sink="alerts"}`: 0, `sink_healthy{sink="alerts"}`: 0,
	} {
		s.awaitMetric("hsha_syslog_"+name, want)
	}
	if s.metric(`hsha_syslog_sink_failures_total{sink="alerts"}`) == 0 {
		t.Error("no failure is counted")
	}
	_, body := s.get(s.admin, "/metrics")
	for _, name := range regexp.MustCompile(`# TYPE (hsha_syslog_\w+)`).FindAllStringSubmatch(body, -1) {
		if !strings.Contains(syslogPage(t), "`"+name[1]+"`") {
			t.Errorf("docs/syslog.md lacks %s", name[1])
		}
	}
}

func TestSyslogProcessesLoseAndRepeatNothingWhileTheirDatabaseIsMoved(t *testing.T) {
	const senders, moves = 4, 5
	db := filepath.Join(t.TempDir(), "logs.db")
	s := startSyslog(t, "-db", db, "-processes", "2")
	stop, counts := make(chan struct{}), make(chan int, senders)
	for sender := range senders {
		client, err := syslogtest.DialRELP(s.listening("relp"))
		check(t, err)
		go func() {
			sent := 0
			for ; !isClosed(stop) && err == nil; sent++ {
				if err = client.Send("syslog", fmt.Sprint("<13>a: ", sender, "/", sent)); err == nil {
					err = client.Acknowledged()
				}
			}
			if _ = client.Close(); err != nil {
				t.Error(err)
			}
			counts <- sent
		}()
	}
	for move := range moves {
		eventually(t, "the new file has records", func() bool {
			return runProgram(t, hshactl, "logs", "-db", db).stdout != ""
		})
		check(t, os.Rename(db, fmt.Sprint(db, ".", move)))
	}
	close(stop)
	acknowledged := 0
	for range senders {
		acknowledged += <-counts
	}
	s.stop()
	files, err := filepath.Glob(db + ".?")
	check(t, err)
	if _, err := os.Stat(db); err == nil {
		files = append(files, db)
	}
	stored, distinct := 0, map[string]bool{}
	for _, file := range files {
		for _, r := range querySyslog(t, file) {
			stored, distinct[r.Message] = stored+1, true
		}
	}
	if stored != acknowledged || len(distinct) != stored {
		t.Errorf("%d records were acknowledged; %d are stored, %d of them distinct", acknowledged, stored, len(distinct))
	}
}
