package syslog_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hsha-go/hsha/services/syslog"
	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

func withLogs(t *testing.T, path string) []string {
	t.Helper()
	paths, err := filepath.Glob(path + "*")
	check(t, err)
	return paths
}

// displacements take a sink's file from its name, and return where it went.
var displacements = map[string]func(t *testing.T, path string) (moved string){
	"rm NAME": func(t *testing.T, path string) string {
		check(t, os.Remove(path))
		return ""
	},
	"rm NAME*": func(t *testing.T, path string) string {
		for _, file := range withLogs(t, path) {
			check(t, os.Remove(file))
		}
		return ""
	},
	"rm -r FOLDER": func(t *testing.T, path string) string {
		check(t, os.RemoveAll(filepath.Dir(path)))
		return ""
	},
	"mv NAME": func(t *testing.T, path string) string {
		moved := filepath.Join(filepath.Dir(path), "old")
		check(t, os.Rename(path, moved))
		return moved
	},
	"mv NAME* ELSEWHERE": func(t *testing.T, path string) string {
		dir := t.TempDir()
		for _, file := range withLogs(t, path) {
			check(t, os.Rename(file, filepath.Join(dir, filepath.Base(file))))
		}
		return filepath.Join(dir, filepath.Base(path))
	},
}

func TestAMovedOrRemovedSinkIsNoticedBeforeTheNextAcknowledgement(t *testing.T) {
	syslogtest.NeedUnix(t)
	for kind, stored := range map[string]func(*testing.T, string) []entry{"sqlite": inDatabase, "file": inFile} {
		for name, displace := range displacements {
			for _, signal := range []string{"", " and SIGHUP"} {
				t.Run(kind+"/"+name+signal, func(t *testing.T) {
					path := filepath.Join(t.TempDir(), "logs")
					config := syslog.Config{Database: path}
					if kind == "file" {
						config = syslog.Config{Routes: writeRoutes(t, t.TempDir(), toFile("a", path))}
					}
					s := start(t, config)
					client := s.dialRELP()
					deliver(t, client, numbered("old", 0, 100)...)
					moved := displace(t, path)
					if signal != "" {
						check(t, s.Reload(t.Context()))
					}
					deliver(t, client, "new")
					expectMessages(t, stored(t, path), "new")
					if moved != "" {
						expectMessages(t, stored(t, moved), numbered("old", 0, 100)...)
					}
					check(t, s.stop())
				})
			}
		}
	}
}

func TestADatabaseThatLosesOnlyItsLogLosesNoRecord(t *testing.T) {
	syslogtest.NeedUnix(t)
	path := filepath.Join(t.TempDir(), "logs.db")
	client := start(t, syslog.Config{Database: path}).dialRELP()
	deliver(t, client, "old")
	check(t, os.Remove(path+"-wal"))
	deliver(t, client, "new")
	expectMessages(t, inDatabase(t, path), "old", "new")
}

func TestADatabaseThatIsMovedJustBeforeAStopIsWhole(t *testing.T) {
	syslogtest.NeedUnix(t)
	path := filepath.Join(t.TempDir(), "logs.db")
	s := start(t, syslog.Config{Database: path})
	deliver(t, s.dialRELP(), "old")
	check(t, os.Rename(path, path+".1"))
	check(t, s.stop())
	expectMessages(t, inDatabase(t, path+".1"), "old")
}

func TestAFileThatIsRotatedOnAFullDiskHasWholeLinesOnce(t *testing.T) {
	disk := syslogtest.NewDisk(t)
	s, path := startWithFile(t, disk.Dir)
	client, want := s.dialRELP(), numbered(strings.Repeat("x", 50), 0, 300)
	deliver(t, client, want[:1]...)
	disk.Fill()
	check(t, client.Send("syslog", want[1:]...))
	s.awaitLog("no space left")
	check(t, os.Rename(path, path+".1"))
	check(t, s.Reload(t.Context()))
	eventually(t, "the new file is made", func() bool { return len(withLogs(t, path)) == 2 })
	disk.Free()
	acknowledged(t, client, len(want)-1)
	expectMessages(t, append(inFile(t, path+".1"), inFile(t, path)...), want...)
	if text, err := os.ReadFile(path + ".1"); err != nil || !strings.HasSuffix(string(text), "\n") {
		t.Errorf("the old file ends inside a line, or cannot be read: %v", err)
	}
}
