package syslog_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/services/syslog"
	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

// resend sends a window and leaves without an acknowledgement, as librelp does after 90 s.
func (s *logServer) resend(window []string) {
	s.t.Helper()
	client := s.dialRELP()
	check(s.t, client.Send("syslog", window...))
	check(s.t, client.Conn.(interface{ CloseWrite() error }).CloseWrite())
	if rest, _ := client.Rest(); strings.Contains(rest, "rsp") {
		s.t.Fatalf("got %q", rest)
	}
	check(s.t, client.Close())
}

func TestAWindowThatIsResentToAFailedSinkIsStoredOnce(t *testing.T) {
	disk, dir := syslogtest.NewDisk(t), t.TempDir()
	all, some := filepath.Join(disk.Dir, "all.json"), filepath.Join(dir, "some.json")
	s := start(t, syslog.Config{Routes: writeRoutes(t, dir, toFile("all", all)+toFile("some", some)+"message = 'relp1$'")})
	disk.Fill()
	send(t, s.dial("udp", s.udpAddr), "udp")
	s.awaitLog("no space left")
	tcp := s.dial("tcp", s.tcpAddr)
	send(t, tcp, "tcp\n")
	check(t, tcp.Close())
	eventually(t, "the line is read", func() bool { return s.stream.Stats().Requests == 1 })

	window := numbered("relp", 0, 500)
	for range 4 {
		s.resend(window)
	}
	eventually(t, "their memory is free", func() bool { return s.relp.Stats().Buffered == 0 })
	client := s.dialRELP()
	check(t, client.Send("syslog", window...))
	disk.Free()
	acknowledged(t, client, len(window))
	expectMessages(t, inFile(t, all), append([]string{"udp", "tcp"}, window...)...)
	expectMessages(t, inFile(t, some), "relp1")
}

func TestAFullDiskOfExpiredRecordsMendsItself(t *testing.T) {
	t.Parallel()
	for _, origin := range []string{"new", "version 1"} {
		t.Run(origin, func(t *testing.T) {
			disk := syslogtest.NewDisk(t)
			path := filepath.Join(disk.Dir, "logs.db")
			if origin != "new" {
				released, err := os.ReadFile("store/testdata/version1.db")
				check(t, err)
				check(t, os.WriteFile(path, released, 0o600))
			}
			// The first server keeps all, and fills the disk. Whatever else is there takes the rest.
			s := start(t, syslog.Config{Database: path})
			client := s.dialRELP()
			var sender sync.WaitGroup // it may be paused before the log says why
			sender.Go(func() {
				for client.Send("syslog", numbered(strings.Repeat("x", 1000), 0, 50)...) == nil {
					time.Sleep(2 * time.Millisecond)
				}
			})
			s.awaitLog("disk is full")
			s.grace = 0
			_ = s.stop() // it reports the records that did not fit
			_ = client.Close()
			sender.Wait()
			disk.Fill()
			ballast := sizeOf(t, filepath.Join(disk.Dir, "ballast"))

			s = start(t, syslog.Config{Database: path, Retain: time.Millisecond})
			deliver(t, s.dialRELP(), numbered(strings.Repeat("y", 1000), 0, 50)...)
			eventually(t, "the space is given back", func() bool { return disk.Used()-ballast < 1<<20 })
			check(t, s.stop())
		})
	}
}

func TestADiskThatFillsUnderARunningServerIsFreedAsRecordsExpire(t *testing.T) {
	t.Parallel()
	disk := syslogtest.NewDisk(t)
	s := start(t, syslog.Config{Database: filepath.Join(disk.Dir, "logs.db"), Retain: time.Second})
	client, records := s.dialRELP(), numbered(strings.Repeat("x", 1000), 0, 500)
	for range 4 {
		deliver(t, client, records...)
	}
	disk.Fill()
	deliver(t, client, records...)
	eventually(t, "the space is given back", func() bool { return disk.Used() < 6<<20 })
}

func TestPostgreSQLTroubleEndsByItself(t *testing.T) {
	t.Parallel()
	pg := syslogtest.NewPostgres(t)
	run := func(name string, test func(t *testing.T)) {
		t.Run(name, func(t *testing.T) {
			pg.Query("DROP TABLE IF EXISTS records, records_schema")
			test(t)
		})
	}
	run("read-only for a while", func(t *testing.T) {
		s := start(t, syslog.Config{Database: pg.URL})
		client := s.dialRELP()
		deliver(t, client, "before")
		// A session keeps this setting for life, as one that leads to a standby does.
		pg.Query("ALTER ROLE hsha SET default_transaction_read_only = on")
		pg.Query(`SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
			WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()`)
		check(t, client.Send("syslog", "during"))
		eventually(t, "a read-only session is tried", func() bool { return strings.Contains(pg.Log(), "read-only") })
		pg.Query("BEGIN READ WRITE; ALTER ROLE hsha RESET default_transaction_read_only; COMMIT")
		acknowledged(t, client, 1)
		expectMessages(t, inDatabase(t, pg.URL), "before", "during")
	})
	run("PgBouncer in transaction mode", func(t *testing.T) {
		url := pg.Bouncer()
		for _, message := range []string{"one", "two"} {
			deliver(t, start(t, syslog.Config{Database: url, Retain: time.Hour}).dialRELP(), message)
		}
		expectMessages(t, inDatabase(t, url), "one", "two")
		expectMessages(t, inDatabase(t, url), "one", "two")
	})
	run("a wrong setting is no outage", func(t *testing.T) {
		_, err := syslog.Open(t.Context(), syslog.Config{Database: strings.Replace(pg.URL, "/postgres?", "/typo?", 1)})
		if !strings.Contains(fmt.Sprint(err), `"typo" does not exist`) {
			t.Errorf("got %v", err)
		}
	})
	run("down at the start", func(t *testing.T) {
		pg.Crash()
		s := start(t, syslog.Config{Database: pg.URL})
		s.awaitLog("the sink failed")
		client := s.dialRELP()
		check(t, client.Send("syslog", "early"))
		pg.Start()
		acknowledged(t, client, 1)
		expectMessages(t, inDatabase(t, pg.URL), "early")
	})
}

func TestAFrozenBackEndIsGivenUp(t *testing.T) {
	t.Parallel()
	pg := syslogtest.NewPostgres(t)
	client := start(t, syslog.Config{Database: pg.URL}).dialRELP()
	deliver(t, client, "before")
	thaw := pg.Freeze("true")
	deliver(t, client, "during")
	thaw()
	expectMessages(t, inDatabase(t, pg.URL), "before", "during")
}

func alertRoutes(t *testing.T, command string) (config syslog.Config, all string) {
	dir := t.TempDir()
	all = filepath.Join(dir, "all.json")
	routes := "[sink.alert]\n" + command + "\n[[route]]\nseverity = 'crit'\nto = 'alert'\n" + toFile("all", all)
	return syslog.Config{Routes: writeRoutes(t, dir, routes)}, all
}

func TestABrokenAlertCommandHoldsUpNothingElse(t *testing.T) {
	syslogtest.NeedUnix(t)
	t.Parallel()
	var servers []*logServer
	for _, command := range []string{"command = ['false']", "command = ['sleep', '600']\ntimeout = '100ms'"} {
		config, all := alertRoutes(t, command)
		s := start(t, config, func(server *hsha.Server) { server.Limits.MaxPending = 16 << 10 })
		client, want := s.dialRELP(), append([]string{"alert"}, numbered("", 0, 2000)...)
		deliver(t, client, append([]string{"<10>alert"}, want[1:]...)...)
		expectMessages(t, inFile(t, all), want...)
		servers = append(servers, s)
	}
	for _, s := range servers {
		s.awaitLog(`"records":1,"message":"gave up on records`)
		check(t, s.stop())
	}
	servers[1].awaitLog("killed at its timeout of 100ms")
}

func TestAFailedSinkIsReportedUnderAZeroLogger(t *testing.T) {
	dir, stderr := t.TempDir(), os.Stderr
	routes := writeRoutes(t, dir, toFile("a", fullDevice(t)))
	log, err := os.Create(filepath.Join(dir, "stderr"))
	check(t, err)
	defer func() { check(t, log.Close()) }()
	os.Stderr = log
	service, err := syslog.Open(t.Context(), syslog.Config{Routes: routes})
	os.Stderr = stderr
	check(t, err)
	s := serve(t, &logServer{Service: service})
	send(t, s.dial("udp", s.udpAddr), "x")
	complaints := func() int {
		text, err := os.ReadFile(log.Name())
		check(t, err)
		return strings.Count(string(text), "no space left")
	}
	eventually(t, "the failure is logged", func() bool { return complaints() > 0 })
	s.grace = 300 * time.Millisecond // for more attempts
	if _ = s.stop(); complaints() != 1 {
		t.Errorf("it was logged %d times", complaints())
	}
}
