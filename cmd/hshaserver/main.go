// Hshaserver runs one of the bundled services on the hsha engine. See 'hshaserver -help' and docs/operations.md.
//
// The main goroutine owns the sockets and takes every signal; see lifecycle.go.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/hsha-go/hsha/cmd/internal/version"
	"github.com/hsha-go/hsha/internal/machine"
	"github.com/hsha-go/hsha/internal/plaintext"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// A usageError is a bad or conflicting setting. It names the flag.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func runAndExit() {
	// These come first, so that no signal meets its default action. A write to a broken standard error raises SIGPIPE.
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, upgradeSignal)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a sink's command would inherit Ignore

	logs := newLogs(os.Stderr)
	line, err := traceLineage()
	var code int
	if err == nil {
		code, err = run(line, signals, logs)
	}
	if err != nil {
		code = failureCode(err)
		// A process that another launched leaves the telling to that one, so a mistake is shown once.
		if !line.tellLauncher(err) {
			logs.plain("hshaserver: " + plaintext.String(strings.TrimPrefix(err.Error(), "hsha: ")))
		}
	}
	logs.flush()
	os.Exit(code)
}

// run returns an error if the server could not start, and otherwise the exit code.
func run(line lineage, signals <-chan os.Signal, logs *logs) (int, error) {
	s := newSettings(runtime.GOOS)
	err := s.read(os.Args[1:], os.Getenv)
	switch {
	case errors.Is(err, flag.ErrHelp):
		s.printHelp(os.Stdout)
		return 0, nil
	case errors.Is(err, errVersion):
		fmt.Println("hshaserver", version.String())
		return 0, nil
	case err != nil && !errors.Is(err, errCheck):
		return 0, usageError{err}
	}
	log := logs.configure(s)
	if !line.launched() {
		for _, name := range s.strayVariables(os.Environ()) {
			log.Warn().Str("variable", plaintext.String(name)).Msg("ignoring a variable that is no setting")
		}
	}
	if errors.Is(err, errCheck) {
		if err = s.checkFiles(); err == nil {
			fmt.Println("ok")
		}
		return 0, err
	}
	fitHeapToCgroup(s.processes)
	if line.isChild() {
		return line.runChild(s, signals, log)
	}
	p, err := startProgram(s, line, signals, log)
	if err != nil {
		return 0, err
	}
	return p.run(), nil
}

// fitHeapToCgroup makes the collector work harder near the memory limit, which the runtime does not read by itself.
func fitHeapToCgroup(processes int) {
	if limit := machine.MemoryLimit(); os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(limit / processes / 2)) // the rest is for code and the kernel's socket buffers
	}
}

func failureCode(err error) int {
	if _, usage := errors.AsType[usageError](err); usage {
		return exitUsage
	}
	return exitFailure
}
