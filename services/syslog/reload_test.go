package syslog_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/services/syslog"
	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

func TestAFailedReloadKeepsTheRoutesAndStillReopensFiles(t *testing.T) {
	syslogtest.NeedUnix(t)
	dir := t.TempDir()
	path := filepath.Join(dir, "a.json")
	s := start(t, syslog.Config{Routes: writeRoutes(t, dir, toFile("a", path))})
	client := s.dialRELP()
	for routes, want := range map[string]string{
		toFile("a", path) + "severity = 'loud'":                    `routes.toml:6: unknown severity "loud"`,
		toFile("b", dir+"/b") + toFile("c", dir+"/none/c"):         "routes.toml:7: sink c: open",
		"[sink.p]\ncommand = 'no-such-program'\n[[route]]\nto='p'": "routes.toml:2: sink p: exec",
	} {
		deliver(t, client, "before")
		check(t, os.Rename(path, path+".1"))
		writeRoutes(t, dir, routes)
		if err := s.Reload(t.Context()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		deliver(t, client, "after")
		expectMessages(t, inFile(t, path+".1"), "before")
		expectMessages(t, inFile(t, path), "after")
		check(t, os.Truncate(path, 0))
	}
}

func TestMendingASinkInTheRoutesRescuesItsRecords(t *testing.T) {
	dir := t.TempDir()
	s := start(t, syslog.Config{Routes: writeRoutes(t, dir, toFile("a", fullDevice(t)))})
	client := s.dialRELP()
	check(t, client.Send("syslog", "one", "two"))
	s.awaitLog("no space left")
	writeRoutes(t, dir, toFile("a", dir+"/a.json"))
	check(t, s.Reload(t.Context()))
	acknowledged(t, client, 2)
	expectMessages(t, inFile(t, dir+"/a.json"), "one", "two")
}

func TestReplacingAHungSinkRescuesItsRecords(t *testing.T) {
	t.Parallel()
	syslogtest.NeedUnix(t)
	dir := t.TempDir()
	s := start(t, syslog.Config{Routes: writeRoutes(t, dir, "[sink.a]\ncommand = ['sleep', '600']\n[[route]]\nto='a'")})
	client := s.dialRELP()
	check(t, client.Send("syslog", "one"))
	s.awaitLog("has not answered")
	writeRoutes(t, dir, toFile("a", dir+"/a.json"))
	check(t, s.Reload(t.Context()))
	acknowledged(t, client, 1)
	expectMessages(t, inFile(t, dir+"/a.json"), "one")
}

func TestADatagramIsKeptWhateverTheFrameLimit(t *testing.T) {
	s, path := startWithFile(t, t.TempDir(), func(server *hsha.Server) { server.Limits.MaxFrame = 100 })
	long := strings.Repeat("x", 1000)
	send(t, s.dial("udp", s.udpAddr), "<13>app: "+long)
	expectMessages(t, awaitFile(t, path, 1), long)
}

func TestReloadsUnderLoadLoseAndRepeatNothing(t *testing.T) {
	const rounds, each = 30, 2000
	dir := t.TempDir()
	file := func(round int) string { return filepath.Join(dir, fmt.Sprint(round, ".json")) }
	// Every other round renames the sink too, which retires its spool.
	routes := func(round int) string { return toFile(fmt.Sprint("s", round/2), file(round)) }
	s := start(t, syslog.Config{Routes: writeRoutes(t, dir, routes(0))})
	conn := s.dial("tcp", s.tcpAddr)
	for round := range rounds {
		send(t, conn, asLines(numbered("", round*each, (round+1)*each)))
		writeRoutes(t, dir, routes(round+1))
		check(t, s.Reload(t.Context()))
	}
	check(t, conn.(interface{ CloseWrite() error }).CloseWrite())
	_, err := io.ReadAll(conn)
	check(t, err)
	check(t, s.stop())
	var all []entry
	for round := range rounds + 1 {
		all = append(all, inFile(t, file(round))...)
	}
	expectMessages(t, all, numbered("", 0, rounds*each)...)
}
