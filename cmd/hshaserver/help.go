package main

import (
	"flag"
	"fmt"
	"io"
	"strings"
)

func (s *settings) printHelp(w io.Writer) {
	fmt.Fprint(w, `hshaserver is a half-sync/half-async TCP server.

Usage: hshaserver [service] [port] [flags]

Examples:
  hshaserver -workers 16                  the calculator, for this machine: echo '6*7' | nc -N 127.0.0.1 8888
  hshaserver 8888                         the same on every interface; short for -listen :8888
  hshaserver echo -listen unix:/tmp/echo.sock -admin :9090

Services (the first is the default):
`)
	for _, service := range services {
		fmt.Fprintf(w, "  %-8s%s\n", service.name, service.summary)
	}
	for _, section := range s.sections {
		if len(section.flags) > 0 {
			fmt.Fprintf(w, "\n%s:\n", section.title)
		}
		for _, name := range section.flags {
			printFlag(w, s.flags.Lookup(name))
		}
	}
	fmt.Fprint(w, `
-help prints this, and -version the version.

Every setting can also come from the environment, as in HSHA_MAX_CONNS=1000 or HSHA_SERVICE=echo; the flag wins.
Lists are comma-separated. Sizes read as 64KiB, 1MB or 4096, and durations as 250ms, 30s or 2m.

SIGTERM and SIGINT drain the server, and a second one forces the stop. SIGUSR2 replaces the running binary without
refusing a connection. SIGHUP reopens files.

The exit status is 0 after a clean stop, 1 after a failure or a forced stop, and 2 for a bad setting.
`)
}

func printFlag(w io.Writer, f *flag.Flag) {
	operand, usage := flag.UnquoteUsage(f)
	fmt.Fprintf(w, "  %s\n        %s", strings.TrimSpace("-"+f.Name+" "+operand), usage)
	if f.DefValue != "" {
		fmt.Fprintf(w, " (default %s)", f.DefValue)
	}
	fmt.Fprintln(w)
}
