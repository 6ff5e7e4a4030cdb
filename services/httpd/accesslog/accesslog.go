// Package accesslog writes one line of JSON for each request of an httpd server.
package accesslog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/services/httpd"
)

const (
	// atomicWrite is PIPE_BUF. Other processes' lines cannot land inside a write of up to that size.
	atomicWrite = 4096

	standardOutput = "-"
)

var errSlow = errors.New("the file is too slow")

// A Log never makes a request wait for its file: lines that the file cannot take are lost, with a warning.
// Any goroutine may use it.
type Log struct {
	path     string
	format   zerolog.Logger
	warnings zerolog.Logger
	backlog  backlog
	written  chan struct{} // closed when the writing goroutine has ended

	writing sync.Mutex // keeps Reopen from closing a file that is being written
	file    *os.File
	torn    bool // the last write ended inside a line
	lost    int
}

// Open appends to the file at path, or to standard output if that is "-". Losses are reported to warnings.
func Open(path string, warnings zerolog.Logger) (*Log, error) {
	l := &Log{
		path: path, written: make(chan struct{}),
		warnings: warnings.Sample(&zerolog.BurstSampler{Burst: 1, Period: 10 * time.Second}),
	}
	l.backlog.changed.L, l.format = &l.backlog.mu, zerolog.New(&l.backlog)
	if path == standardOutput {
		l.file = os.Stdout
	} else if err := l.Reopen(); err != nil {
		return nil, err
	}
	go l.run()
	return l, nil
}

// Add logs one request. It never blocks.
func (l *Log) Add(outcome httpd.Outcome) {
	line := l.format.Log().Timestamp().Stringer("peer", outcome.Conn.RemoteAddr())
	if r := outcome.Request; r != nil {
		line.Str("method", r.Method).Str("host", r.Host).Str("target", r.RequestURI).Str("proto", r.Proto).
			Str("referer", r.Referer()).Str("agent", r.UserAgent())
	}
	line.Int("status", outcome.Status).Int64("bytes", outcome.Bytes).
		Float64("ms", float64(outcome.Duration.Microseconds())/1000)
	if outcome.Aborted {
		line.Bool("aborted", true)
	}
	if outcome.Hijacked {
		line.Bool("hijacked", true)
	}
	line.Send()
}

// Reopen goes on in the file that now has the path, as log rotation needs. If it fails, the old file stays in use.
func (l *Log) Reopen() error {
	if l.path == standardOutput {
		return nil
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return err
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.file, file = file, l.file; file == nil {
		return nil
	}
	return file.Close()
}

// Close writes the lines that wait, unless ctx ends first. It fails if any line has ever been lost.
func (l *Log) Close(ctx context.Context) error {
	l.backlog.close()
	select {
	case <-l.written:
	case <-ctx.Done():
		return fmt.Errorf("the access log's last lines were not written: %w", ctx.Err())
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	var err error
	if l.path != standardOutput {
		err = l.file.Close()
	}
	if l.lost > 0 {
		return fmt.Errorf("the access log lost %d lines", l.lost)
	}
	return err
}

func (l *Log) run() {
	defer close(l.written)
	var lines []byte
	for open := true; open; {
		var dropped int
		lines, dropped, open = l.backlog.take(lines[:0])
		l.write(lines, dropped)
	}
}

func (l *Log) write(lines []byte, dropped int) {
	l.writing.Lock()
	defer l.writing.Unlock()
	if dropped > 0 {
		l.lose(dropped, errSlow)
	}
	for len(lines) > 0 {
		size := bytes.LastIndexByte(lines[:min(len(lines), atomicWrite)], '\n') + 1
		if size == 0 {
			size = bytes.IndexByte(lines, '\n') + 1
		}
		n, err := l.writeLines(lines[:size])
		if lines = lines[n:]; err != nil {
			l.lose(bytes.Count(lines, []byte("\n")), err)
			return
		}
	}
}

// writeLines first ends a line that a full disk has torn, so that it does not spoil the next.
func (l *Log) writeLines(lines []byte) (int, error) {
	if l.torn {
		if _, err := l.file.WriteString("\n"); err != nil {
			return 0, err
		}
	}
	n, err := l.file.Write(lines)
	l.torn = n > 0 && lines[n-1] != '\n'
	return n, err
}

func (l *Log) lose(lines int, cause error) {
	l.lost += lines
	l.warnings.Warn().Err(cause).Int("total", l.lost).Msg("the access log lost lines")
}
