//go:build linux

package integration

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hsha-go/hsha/internal/certs/certstest"
	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

// A syslogRecord is a line of a JSON file or of hshactl logs -json.
type syslogRecord struct {
	Time, Received                         time.Time
	Host, App, Facility, Severity, Message string
	PID, MsgID, Data                       string
	Truncated                              bool
}

// startSyslog listens with each transport.
func startSyslog(t testing.TB, args ...string) *server {
	t.Helper()
	listening := []string{"syslog", "-listen", anyPort, "-listen", "udp:" + anyPort, "-listen", "relp:" + anyPort}
	return startServer(t, append(listening, args...)...)
}

func decodeSyslog(t *testing.T, lines string) (records []syslogRecord) {
	t.Helper()
	for line := range strings.Lines(lines) {
		records = append(records, syslogRecord{})
		check(t, json.Unmarshal([]byte(line), &records[len(records)-1]))
	}
	return records
}

func querySyslog(t *testing.T, db string, filters ...string) []syslogRecord {
	t.Helper()
	got := runProgram(t, append([]string{hshactl, "logs", "-json", "-db", db}, filters...)...)
	if got.code != 0 {
		t.Fatalf("hshactl logs: %+v", got)
	}
	return decodeSyslog(t, got.stdout)
}

func awaitSyslog(t *testing.T, db string, count int, filters ...string) (records []syslogRecord) {
	t.Helper()
	eventually(t, "the records are stored", func() bool {
		records = querySyslog(t, db, filters...)
		return len(records) >= count
	})
	return records
}

func expectSyslog(t *testing.T, records []syslogRecord, want ...string) {
	t.Helper()
	if !slices.EqualFunc(records, want, func(r syslogRecord, message string) bool { return r.Message == message }) {
		t.Fatalf("got %d records, want %d:\n got %+v\nwant %q",
			len(records), len(want), records[:min(len(records), 6)], want[:min(len(want), 6)])
	}
}

func TestSyslogPrintsByDefault(t *testing.T) {
	s := launch{args: []string{"syslog"}, env: []string{"TZ=UTC"}}.start(t)
	exchange(t, s.addr, "<11>1 2026-10-11T22:14:15Z web1 shop 7 - - clear\x1b[2J\n")
	s.stop()
	const want = `2026-10-11T22:14:15.000000Z web1 user.err shop[7]: clear\x1b[2J` + "\n"
	if got := s.stdout.String(); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSyslogAsPID1RunsACommandOnceForEachRecord(t *testing.T) {
	dir := t.TempDir()
	routes, out := filepath.Join(dir, "routes.toml"), filepath.Join(dir, "out")
	config := fmt.Sprintf("[sink.a]\ncommand = ['tee', '-a', '%s']\n[[route]]\nto='a'", out)
	check(t, os.WriteFile(routes, []byte(config), 0o600))
	s, init := launch{args: []string{"syslog", "-routes", routes, "-listen", "relp:127.0.0.1:0"}, ownAddress: true}.
		startAsInit(t)
	client, err := syslogtest.DialRELP(s.awaitLog("listening", 1).Addr)
	check(t, err)
	const records = 500
	for range records {
		check(t, client.Send("syslog", "x"))
		check(t, client.Acknowledged())
	}
	text, err := os.ReadFile(out)
	if lines := strings.Count(string(text), "\n"); err != nil || lines != records {
		t.Errorf("the command got %d lines, error %v", lines, err)
	}
	wantOrphanReaped(t, init)
}

func TestSyslogOverTLSFromASenderThatNeverReads(t *testing.T) {
	authority, db := certstest.NewAuthority(t, "ca"), filepath.Join(t.TempDir(), "logs.db")
	identity := authority.Issue(t, "logs")
	s := startSyslog(t, "-db", db, "-tls-cert", identity.CertFile, "-tls-key", identity.KeyFile)
	raw, want := dial(t, s.addr), syslogtest.Numbered(strings.Repeat("x", 200), 0, 30_000)
	conn := tls.Client(raw, &tls.Config{
		RootCAs: authority.Pool(), ServerName: "localhost", ClientSessionCache: tls.NewLRUClientSessionCache(1),
	})
	send(t, conn, strings.Join(want, "\n")+"\n")
	check(t, conn.Close())
	awaitSyslog(t, db, 1, "-text", want[len(want)-1])
	expectSyslog(t, querySyslog(t, db), want...)
}

func TestSyslogStoresAllThatWasSentBeforeSIGTERM(t *testing.T) {
	for _, model := range [][]string{nil, {"-inline"}, {"-processes", "2"}} {
		t.Run(fmt.Sprint(model), func(t *testing.T) {
			db, want := filepath.Join(t.TempDir(), "logs.db"), syslogtest.Numbered("<13>a: ", 0, 100_000)
			s := startSyslog(t, append(model, "-db", db, "-grace", "30s", "-max-pending", "64KiB")...)
			conn := dial(t, s.addr)
			send(t, conn, strings.Join(want, "\n")+"\n")
			check(t, conn.Close())
			s.stop()
			expectSyslog(t, querySyslog(t, db), syslogtest.Numbered("", 0, len(want))...)
		})
	}
}

func TestSyslogLosesNoAcknowledgedRecordToKill9(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(7, 9))
	db, file, routes := filepath.Join(dir, "logs.db"), filepath.Join(dir, "log"), filepath.Join(dir, "routes.toml")
	check(t, os.WriteFile(routes, []byte("[sink.f]\nfile = '"+file+"'\n[[route]]\nto = 'f'"), 0o600))
	var acknowledged []string
	for round := range 20 {
		s := startSyslog(t, "-db", db, "-routes", routes)
		client, err := syslogtest.DialRELP(s.listening("relp"))
		check(t, err)
		prefix, flooded := fmt.Sprintf("round %d record ", round), make(chan struct{})
		go func() {
			defer close(flooded)
			for n := 0; n < 1_000_000 && client.Send("syslog", syslogtest.Numbered(prefix, n, n+20)...) == nil; n += 20 {
				time.Sleep(100 * time.Microsecond)
			}
		}()
		check(t, client.Acknowledged())
		life := time.Duration(random.Int64N(int64(100 * time.Millisecond)))
		time.AfterFunc(life, func() { _ = syscall.Kill(s.pid, syscall.SIGKILL) })
		count := 1
		for client.Acknowledged() == nil {
			count++
		}
		acknowledged = append(acknowledged, syslogtest.Numbered(prefix, 0, count)...)
		s.wait()
		check(t, client.Close())
		<-flooded
	}

	var inDatabase, inFile []string
	for _, r := range querySyslog(t, db) {
		inDatabase = append(inDatabase, r.Message)
	}
	text, err := os.ReadFile(file)
	check(t, err)
	for line := range strings.Lines(string(text)) {
		_, message, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		inFile = append(inFile, message)
	}
	for sink, stored := range map[string][]string{"database": inDatabase, "file": inFile} {
		t.Logf("%d records were acknowledged, and the %s has %d", len(acknowledged), sink, len(stored))
		for _, message := range acknowledged {
			at := slices.Index(stored, message)
			if at < 0 {
				t.Fatalf("%q was acknowledged, but is not in its place in the %s", message, sink)
			}
			stored = stored[at+1:]
		}
	}
}

func TestSyslogReloadsOnSIGHUPAndKeepsItsRoutesAfterAMistake(t *testing.T) {
	dir := t.TempDir()
	file, routes := filepath.Join(dir, "log"), filepath.Join(dir, "routes.toml")
	text := "[sink.f]\nfile = '" + file + "'\nformat = 'json'\n[[route]]\nto = 'f'\n"
	check(t, os.WriteFile(routes, []byte(text), 0o600))
	s := startSyslog(t, "-routes", routes)
	exchange(t, s.addr, "<14>first\n")

	check(t, os.Rename(file, file+".1"))
	check(t, os.WriteFile(routes, []byte(text+"severity = 'grave'"), 0o600))
	s.signal(syscall.SIGHUP)
	if got := s.awaitLog("reload failed", 1).Error; !strings.Contains(got, `routes.toml:6: unknown severity "grave"`) {
		t.Errorf("got %q", got)
	}
	if got := runProgram(t, hshaserver, "syslog", "-listen", "127.0.0.1:0", "-routes", routes); got.code != 2 ||
		!strings.Contains(got.stderr, "routes.toml:6: ") {
		t.Errorf("starting with the mistake gave %+v", got)
	}
	exchange(t, s.addr, "<14>second\n")

	check(t, os.WriteFile(routes, []byte(text+"severity = 'err'"), 0o600))
	s.signal(syscall.SIGHUP)
	s.awaitLog("reloaded", 1)
	exchange(t, s.addr, "<14>unwanted\n<11>third\n")
	s.stop()
	for path, want := range map[string][]string{file + ".1": {"first"}, file: {"second", "third"}} {
		lines, err := os.ReadFile(path)
		check(t, err)
		expectSyslog(t, decodeSyslog(t, string(lines)), want...)
	}
}

func TestSyslogRefusesSettingsThatCannotWork(t *testing.T) {
	for flags, want := range map[string]string{
		"-retain 1h":         "-retain needs a database",
		"-retain month":      "-retain",
		"-max-queue-wait 1s": "-max-queue-wait",
		"-routes none.toml":  "-routes: open none.toml",
	} {
		got := runProgram(t, append([]string{hshaserver, "syslog", "-listen", "127.0.0.1:0"}, strings.Fields(flags)...)...)
		if got.code != 2 || !strings.Contains(got.stderr, want) {
			t.Errorf("%s gave %+v", flags, got)
		}
	}
}

func TestSyslogServersSharePostgreSQLAndAFollowerSeesBoth(t *testing.T) {
	t.Parallel()
	url := syslogtest.NewPostgres(t).URL
	one, two := startSyslog(t, "-db", url), startSyslog(t, "-db", url)
	exchange(t, one.addr, "<13>a: before\n")
	var printed lockedBuffer
	follower := exec.CommandContext(t.Context(), hshactl, "logs", "-db", url, "-follow", "-json", "-app", "a")
	follower.Stdout = &printed
	check(t, follower.Start())
	t.Cleanup(func() { _ = follower.Wait() })
	eventually(t, "the old record is printed", func() bool { return strings.Contains(printed.String(), "before") })
	exchange(t, two.addr, "<13>b: other\n<13>a: from two\n")
	exchange(t, one.addr, "<13>a: from one\n")
	eventually(t, "the new records are printed", func() bool { return strings.Count(printed.String(), "\n") >= 3 })
	expectSyslog(t, decodeSyslog(t, printed.String()), "before", "from two", "from one")
}
