package main

import (
	"flag"
	"fmt"
	"io"
	"strings"
)

// An example is the arguments of a command line, and what it is for.
type example struct{ args, purpose string }

// examples has some for each service. The general help shows the first of each.
var examples = map[string][]example{
	"netcal": {
		{"-workers 16", "the calculator, for this machine: echo '6*7' | nc -N 127.0.0.1 8888"},
		{"8888", "on every interface; short for -listen :8888"},
		{"8888 -tls-cert chain.pem -tls-key key.pem -admin :9090", "with TLS, metrics and health checks"},
	},
	"echo": {
		{"echo -listen unix:/tmp/echo.sock", "an echo on a unix socket: nc -U /tmp/echo.sock"},
		{"echo 7777 -reactors 2", "on every interface, with two threads for I/O"},
	},
	"chat": {
		{"chat 7777", "a chat for the local network: nc HOST 7777, and then /help"},
		{"chat 7777 -listen ws::8080", "and for browsers, at http://HOST:8080/"},
		{"chat 7777 -idle-timeout 1h", "and close connections that have been quiet for an hour"},
	},
	"http": {
		{"http -root .", "this folder, at http://127.0.0.1:8888/"},
		{"http 8443 -root public -tls-cert chain.pem -tls-key key.pem -access-log -", "with TLS and an access log"},
	},
	"syslog": {
		{"syslog 5514 -listen udp::5514 -db logs.db", "store logs from TCP and UDP; read them with hshactl logs"},
		{"syslog -listen relp::2514 -db logs.db -retain 30d", "acknowledge each record once stored, and keep it 30 days"},
		{"syslog -routes routes.toml -check", "check a routes file before a reload"},
	},
}

// printHelp describes the service that was asked about, or else all of them.
func (s *settings) printHelp(w io.Writer) {
	if s.service.name == "" {
		printOverview(w)
	} else {
		fmt.Fprintf(w, "hshaserver %s: %s.\n\nUsage: hshaserver %[1]s [port] [flags]\n\nExamples:\n",
			s.service.name, s.service.summary)
		printExamples(w, examples[s.service.name])
	}
	for _, section := range s.sections {
		if len(section.flags) == 0 || s.service.name != "" && section.excludes(s.service.name) {
			continue
		}
		fmt.Fprintf(w, "\n%s:\n", section.title)
		for _, name := range section.flags {
			printFlag(w, s.flags.Lookup(name))
		}
	}
	fmt.Fprint(w, `
-check reads the settings, certificates and routes, binds nothing, and exits. -version prints the version.

Every setting can also come from the environment, as in HSHA_MAX_CONNS=1000 or HSHA_SERVICE=echo; the flag wins.
Lists are comma-separated. Sizes read as 64KiB, 1MB or 4096, and durations as 250ms, 30s or 2m.

SIGTERM and SIGINT drain the server, and a second one forces the stop. SIGHUP reopens files. On Linux, SIGUSR2
replaces the running binary without refusing a connection.

The exit status is 0 after a stop that dropped nothing, 1 after any other stop or a failure, and 2 for a bad setting.
`)
}

func printOverview(w io.Writer) {
	fmt.Fprint(w, `hshaserver collects logs, serves files over HTTP, or runs a chat, an echo or a network calculator.

Usage: hshaserver [service] [port] [flags]

Services (the first is the default; 'hshaserver SERVICE -help' has more examples):
`)
	for _, service := range services {
		fmt.Fprintf(w, "  %-8s%s\n", service.name, service.summary)
	}
	fmt.Fprintln(w, "\nExamples:")
	for _, service := range services {
		printExamples(w, examples[service.name][:1])
	}
}

func printExamples(w io.Writer, examples []example) {
	for _, e := range examples {
		fmt.Fprintf(w, "  hshaserver %s\n        %s\n", e.args, e.purpose)
	}
}

func printFlag(w io.Writer, f *flag.Flag) {
	operand, usage := flag.UnquoteUsage(f)
	fmt.Fprintf(w, "  %s\n        %s", strings.TrimSpace("-"+f.Name+" "+operand), usage)
	if f.DefValue != "" {
		fmt.Fprintf(w, " (default %s)", f.DefValue)
	}
	fmt.Fprintln(w)
}
