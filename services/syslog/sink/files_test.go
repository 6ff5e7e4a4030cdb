//go:build unix

package sink

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

func from(host string) string { return "<38>1 2001-02-03T04:05:06Z " + host + " sshd - - - text" }

func expectTree(t *testing.T, dir string, want ...string) {
	t.Helper()
	var got []string
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			got = append(got, path)
		}
		return err
	}))
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("got the files %q, want %q", got, want)
	}
}

func TestEachPlaceholderNamesAFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd [*] folder")
	s := open(t, Spec{Kind: Files, Target: dir + "/{date}/{host}/{facility}-{app}.log"}, nil)
	r := record.Record{Host: []byte("web1"), Facility: 4, Received: time.Date(2027, 1, 31, 23, 59, 59, 0, time.Local)}
	s.Add(&r)
	r.App, r.Received = []byte("postfix/smtpd"), r.Received.Add(time.Second)
	s.Add(&r)
	check(t, s.Commit(t.Context(), true))
	expectTree(t, dir, "2027-01-31/web1/auth-unknown.log", "2027-02-01/web1/auth-postfix_smtpd.log")
}

func TestASendersNameStaysInTheFolderAndStopsNobody(t *testing.T) {
	dir := t.TempDir()
	s := open(t, Spec{Kind: Files, Target: dir + "/logs/{host}"}, nil)
	check(t, errors.Join(os.Mkdir(dir+"/logs/folder", 0o700), os.Symlink(dir+"/outside", dir+"/logs/link"),
		syscall.Mkfifo(dir+"/logs/pipe", 0o600)))
	long := strings.Repeat("x", 255)
	for _, host := range []string{"..", ".", "../up", "/root", "-rf", `a\b*`, "2001:db8::1", long} {
		s.Add(&record.Record{Host: []byte(host)})
	}
	diverted := deliver(t, s, from("folder"), from("link"), from("pipe"))
	expectTree(t, dir, "logs/_.", "logs/_", "logs/_._up", "logs/_root", "logs/_rf", "logs/a_b_", "logs/2001:db8::1",
		"logs/"+long[:longestName], "logs/link", "logs/pipe", "logs/_overflow")
	expectFile(t, dir+"/logs/_overflow", diverted)
}

func TestTenThousandHostsNeedFewDescriptors(t *testing.T) {
	var limit syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 64, Max: limit.Max}))
	defer func() { check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()
	dir, hosts := t.TempDir(), syslogtest.Numbered("web", 0, 10_000)
	s, want := open(t, Spec{Kind: Files, Target: dir + "/{host}.log"}, nil), map[string]string{}
	for _, host := range hosts {
		want[host] = add(s, from(host))
	}
	check(t, s.Commit(t.Context(), false))
	for _, host := range hosts[:200] {
		want[host] += add(s, from(host))
	}
	check(t, s.Commit(t.Context(), true))
	for _, host := range hosts {
		expectFile(t, filepath.Join(dir, host+".log"), want[host])
	}
}

func TestNamesPastTheLimitShareOneFileEvenAfterARestart(t *testing.T) {
	dir := t.TempDir()
	spec := Spec{Kind: Files, Target: dir + "/{host}/{app}.log", MaxFiles: 2}
	s := open(t, spec, nil)
	known := deliver(t, s, from("a"))
	deliver(t, s, from("b"))
	overflow := deliver(t, s, from("c"), from("d"))
	s = open(t, spec, nil)
	overflow += deliver(t, s, from("e"))
	expectFile(t, dir+"/a/sshd.log", known+deliver(t, s, from("a")))
	expectFile(t, dir+"/_overflow/_overflow.log", overflow)
	expectTree(t, dir, "a/sshd.log", "b/sshd.log", "_overflow/_overflow.log")
}

func TestEachDateHasItsOwnLimit(t *testing.T) {
	dir := t.TempDir()
	s := open(t, Spec{Kind: Files, Target: dir + "/{host}.{date}", MaxFiles: 1}, nil)
	for day := range 2 {
		s.Add(&record.Record{Host: []byte("a"), Received: time.Date(2027, 1, 1+day, 0, 0, 0, 0, time.Local)})
		check(t, s.Commit(t.Context(), false))
	}
	expectTree(t, dir, "a.2027-01-01", "a.2027-01-02")
}

func TestFilesOnAFullDiskEndUpWithEachLineOnce(t *testing.T) {
	disk := syslogtest.NewDisk(t)
	s := open(t, Spec{Kind: Files, Target: disk.Dir + "/{host}"}, nil)
	small, large := deliver(t, s, from("small")), deliver(t, s, from("large"))
	disk.Fill()
	small += add(s, from("small"))
	large += add(s, from("large"), from("large")+strings.Repeat("x", 10_000))
	for range 2 {
		if err := s.Commit(t.Context(), true); !errors.Is(err, syscall.ENOSPC) || s.Discard() {
			t.Fatalf("got %v, or a half-stored batch was discarded", err)
		}
	}
	disk.Free()
	check(t, s.Commit(t.Context(), true))
	expectFile(t, disk.Dir+"/small", small)
	expectFile(t, disk.Dir+"/large", large)
}

func TestRetentionDeletesOurOldFilesAndNoOthers(t *testing.T) {
	for _, format := range []record.Format{record.Text, record.JSON} {
		dir, past := t.TempDir(), time.Now().Add(-2*time.Hour)
		spec := Spec{Kind: Files, Target: dir + "/{host}/{app}.log", Format: format}
		deliver(t, open(t, spec, nil), from("fresh"), from("old"), from("rotated"))
		check(t, errors.Join(os.Rename(dir+"/rotated/sshd.log", dir+"/rotated/sshd.log.1"),
			os.WriteFile(dir+"/fresh/dpkg.log", []byte("2027-01-31 14:30:00 install\n"), 0o600)))
		for _, path := range []string{"old/sshd.log", "rotated/sshd.log.1", "fresh/dpkg.log"} {
			check(t, os.Chtimes(filepath.Join(dir, path), past, past))
		}
		spec.Retain = time.Hour
		s := open(t, spec, nil)
		syslogtest.Eventually(t, fmt.Sprint("the old folder is gone, in format ", format), func() bool {
			_, err := os.Stat(dir + "/old")
			return errors.Is(err, os.ErrNotExist)
		})
		deliver(t, s, from("old"))
		expectTree(t, dir, "fresh/sshd.log", "fresh/dpkg.log", "rotated/sshd.log.1", "old/sshd.log")
	}
}
