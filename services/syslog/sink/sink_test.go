package sink

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/store"
	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var check = syslogtest.Check

func open(t *testing.T, spec Spec, screen io.Writer) Sink {
	t.Helper()
	s, err := Open(t.Context(), spec, screen, zerolog.Nop())
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

// add gives the sink one record for each text, and returns their lines.
func add(s Sink, texts ...string) string {
	var formatter record.Formatter
	var lines []byte
	for _, text := range texts {
		var r record.Record
		r.Parse([]byte(text), record.Origin{Received: time.Now(), Peer: []byte("peer")})
		s.Add(&r)
		lines = formatter.Append(lines, &r)
	}
	return string(lines)
}

func deliver(t *testing.T, s Sink, texts ...string) string {
	t.Helper()
	lines := add(s, texts...)
	check(t, s.Commit(t.Context(), true))
	return lines
}

func expectFile(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	if err != nil || string(got) != want {
		t.Errorf("%s holds %d bytes, %.200q, %v; want %d, %.200q", path, len(got), got, err, len(want), want)
	}
}

func TestAFileEndsTheLineThatACrashLeftOpen(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	check(t, os.WriteFile(path, []byte("whole\nto"), 0o600))
	expectFile(t, path, "whole\nto\n"+deliver(t, open(t, Spec{Kind: File, Target: path}, nil), "a", "b"))
}

func TestAFileIsKeptUntilItCanBeReopened(t *testing.T) {
	syslogtest.NeedUnix(t)
	path := filepath.Join(t.TempDir(), "log")
	s := open(t, Spec{Kind: File, Target: path}, nil)
	check(t, os.Rename(path, path+".1"))
	check(t, os.Mkdir(path, 0o700))
	if s.Reopen() == nil {
		t.Error("a folder was opened")
	}
	old := deliver(t, s, "old")
	check(t, os.Remove(path))
	check(t, s.Reopen())
	expectFile(t, path, deliver(t, s, "new"))
	expectFile(t, path+".1", old)
}

func TestADeviceNeedsNoSync(t *testing.T) {
	deliver(t, open(t, Spec{Kind: File, Target: os.DevNull}, nil), "a")
}

func TestABatchThatFilledTheDiskEndsUpWhole(t *testing.T) {
	for name, mend := range map[string]func(t *testing.T, disk *syslogtest.Disk, path string) (kept bool){
		"by freeing space": func(_ *testing.T, disk *syslogtest.Disk, _ string) bool {
			disk.Free()
			return true
		},
		"by truncating": func(t *testing.T, _ *syslogtest.Disk, path string) bool {
			check(t, os.Truncate(path, 0))
			return false
		},
		"by rotating": func(t *testing.T, disk *syslogtest.Disk, path string) bool {
			check(t, os.Rename(path, path+".1"))
			disk.Free()
			return false
		},
	} {
		t.Run(name, func(t *testing.T) {
			disk := syslogtest.NewDisk(t)
			path := filepath.Join(disk.Dir, "log")
			s := open(t, Spec{Kind: File, Target: path}, nil)
			first := deliver(t, s, strings.Repeat("a", 20_000))
			disk.Fill()
			want := add(s, strings.Repeat("b", 10_000), "c")
			for range 2 {
				if err := s.Commit(t.Context(), true); !errors.Is(err, syscall.ENOSPC) {
					t.Fatalf("got %v", err)
				}
			}
			if mend(t, disk, path) {
				want = first + want
			}
			check(t, s.Reopen())
			check(t, s.Commit(t.Context(), true))
			expectFile(t, path, want)
		})
	}
}

type pieces []string

func (p *pieces) Write(b []byte) (int, error) {
	*p = append(*p, string(b))
	return len(b), nil
}

func TestTheScreenIsWrittenInWholeLinesThatFitAPipe(t *testing.T) {
	var screen pieces
	want := deliver(t, open(t, Spec{Kind: Screen}, &screen), strings.Fields(strings.Repeat("word ", 500))...)
	for _, piece := range screen {
		if len(piece) > 4096 || !strings.HasSuffix(piece, "\n") {
			t.Errorf("a piece of %d bytes ends with %q", len(piece), piece[len(piece)-1:])
		}
	}
	if strings.Join(screen, "") != want {
		t.Error("the pieces are not the lines")
	}
}

func TestACommandGetsTextAndNoShell(t *testing.T) {
	syslogtest.NeedUnix(t)
	path := filepath.Join(t.TempDir(), "$HOME; *")
	s := open(t, Spec{Kind: Command, Target: "tee", Args: []string{"-a", path}}, nil)
	lines := deliver(t, s, "$(date)", "a\n\x1b[2J") + deliver(t, s, "more")
	expectFile(t, path, lines)
	if strings.Count(lines, "\n") != 3 {
		t.Errorf("got %q", lines)
	}
}

func TestAFailedCommandIsQuotedAndGetsTheBatchAgain(t *testing.T) {
	syslogtest.NeedUnix(t)
	dir := filepath.Join(t.TempDir(), "later")
	s := open(t, Spec{Kind: Command, Target: "tee", Args: []string{dir + "/out"}}, nil)
	want := add(s, "a")
	if err := s.Commit(t.Context(), false); !strings.Contains(fmt.Sprint(err), "exit status 1: tee: "+dir) {
		t.Errorf("got %v", err)
	}
	check(t, os.Mkdir(dir, 0o700))
	check(t, s.Commit(t.Context(), false))
	expectFile(t, dir+"/out", want)
}

func TestAHungCommandIsKilledAtAForcedStop(t *testing.T) {
	syslogtest.NeedUnix(t)
	s := open(t, Spec{Kind: Command, Target: "sleep", Args: []string{"3600"}}, nil)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if add(s, "a"); s.Commit(ctx, false) == nil {
		t.Error("the batch counts as delivered")
	}
}

func TestADatabaseForgetsAfterRetain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "logs.db")
	s := open(t, Spec{Kind: Database, Target: path, Retain: time.Second}, nil)
	deliver(t, s, "short-lived")
	logs, err := store.OpenReadOnly(t.Context(), path)
	check(t, err)
	defer func() { check(t, logs.Close()) }()
	syslogtest.Eventually(t, "the record is deleted", func() bool {
		return logs.Find(store.Query{}).Read(t.Context(), func(*record.Record) error { return os.ErrExist }) == nil
	})
}
