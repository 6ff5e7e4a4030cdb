//go:build unix

package accesslog

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rs/zerolog"
)

func TestStalledFileCostsCountedLinesAndNoWaiting(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	var warnings bytes.Buffer
	log, err := Open(path, zerolog.New(&warnings))
	if err != nil {
		t.Fatal(err)
	}
	line := strings.Repeat("x", atomicWrite+1) + "\n"
	count := 3 * maxWaiting / len(line)
	for range count {
		_, _ = log.backlog.Write([]byte(line))
	}
	closed := make(chan error)
	go func() { closed <- log.Close(t.Context()) }()
	got, _ := io.ReadAll(reader)
	arrived := len(got) / len(line)
	if string(got) != strings.Repeat(line, arrived) {
		t.Error("a line is torn")
	}
	if err := <-closed; err == nil || !strings.Contains(err.Error(), "lost "+strconv.Itoa(count-arrived)+" lines") {
		t.Errorf("%d of %d arrived, and Close gave %v", arrived, count, err)
	}
	if !strings.Contains(warnings.String(), errSlow.Error()) {
		t.Errorf("warnings: %q", &warnings)
	}
}

func TestFullDiskIsReported(t *testing.T) {
	var warnings bytes.Buffer
	log, err := Open("/dev/full", zerolog.New(&warnings))
	if err != nil {
		t.Skip(err)
	}
	_, _ = log.backlog.Write([]byte("line\n"))
	if err := log.Close(t.Context()); err == nil || !strings.Contains(warnings.String(), "no space left") {
		t.Errorf("Close gave %v; warnings: %q", err, &warnings)
	}
}
