package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/rs/zerolog"
	"golang.org/x/term"

	"github.com/hsha-go/hsha/cmd/internal/logwriter"
)

const (
	consoleFormat = "console"
	jsonFormat    = "json"
)

// logs is the only way to standard error, so that a stalled reader there can hold up nothing, not even an exit.
type logs struct {
	writer   *logwriter.Writer
	terminal bool
	logger   zerolog.Logger
}

func newLogs(destination *os.File) *logs {
	l := &logs{logger: zerolog.Nop()}
	if raw, err := destination.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { l.terminal = term.IsTerminal(int(fd)) })
	}
	l.writer = logwriter.New(destination, func(lines int) {
		l.logger.Warn().Int("lines", lines).Msg("log lines were dropped because standard error was not being read")
	})
	return l
}

// configure makes the logger. It is called once, before anything is logged.
func (l *logs) configure(s *settings) zerolog.Logger {
	zerolog.TimeFieldFormat = "2006-01-02T15:04:05.000Z07:00"
	var out io.Writer = l.writer
	if s.logFormat == consoleFormat || s.logFormat == "" && l.terminal {
		out = zerolog.ConsoleWriter{Out: out, NoColor: !l.terminal, TimeFormat: "15:04:05.000"}
	}
	l.logger = zerolog.New(out).Level(s.logLevel).With().Timestamp().Int("pid", os.Getpid()).Logger()
	return l.logger
}

func (l *logs) plain(line string) { _, _ = fmt.Fprintln(l.writer, line) }

func (l *logs) flush() { l.writer.Flush() }

func parseLogLevel(text string) (zerolog.Level, error) {
	if strings.EqualFold(text, "off") {
		return zerolog.Disabled, nil
	}
	name, err := oneOf("trace", "debug", "info", "warn", "error", "off")(text)
	if err != nil {
		return zerolog.NoLevel, err
	}
	return zerolog.ParseLevel(name)
}
