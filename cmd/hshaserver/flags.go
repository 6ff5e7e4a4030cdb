package main

import (
	"flag"
	"io"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/cmd/internal/certs"
	"github.com/hsha-go/hsha/cmd/internal/sockets"
	"github.com/hsha-go/hsha/services/websocket"
)

const (
	defaultListen = "127.0.0.1:8888"
	defaultGrace  = 8 * time.Second // within the ten that docker stop allows
	maxWorkers    = 1 << 20
	maxCopies     = 1024 // of reactors or processes
)

// settings is the command line and the environment, read and checked.
type settings struct {
	linux   bool
	service service
	open    opener

	listen    []sockets.Address
	tls       certs.Files
	proxyFrom []netip.Prefix
	webSocket websocket.Options

	workers, reactors, processes int
	inline                       bool
	balance                      hsha.Balance
	poller                       hsha.Poller
	limits                       hsha.Limits // for all processes together; a zero field was not given

	drainDelay, grace time.Duration
	admin, debug      string
	logLevel          zerolog.Level
	logFormat         string
	pidFile           pidFile

	flags    *flag.FlagSet
	sections []section
	openers  map[string]opener
	origins  map[string]origin
}

// A section is a heading of the help and the flags under it.
type section struct {
	title    string
	services []string // those that take them, if not all do
	flags    []string
}

func (s section) excludes(service string) bool {
	return s.services != nil && !slices.Contains(s.services, service)
}

// newSettings gives the defaults for an operating system, as runtime.GOOS names it.
func newSettings(system string) *settings {
	s := &settings{
		linux:   system == "linux",
		workers: hsha.DefaultWorkers, reactors: 1, processes: 1, balance: hsha.RoundRobin,
		grace: defaultGrace, logLevel: zerolog.InfoLevel,
		flags:   flag.NewFlagSet("hshaserver", flag.ContinueOnError),
		openers: map[string]opener{}, origins: map[string]origin{},
	}
	s.poller = s.defaultPoller()
	s.flags.SetOutput(io.Discard) // a mistake gets one line, not the whole help
	s.defineListening()
	s.defineModel()
	s.defineLimits()
	s.defineOperations()
	s.definePidFile()
	s.defineWebSocket()
	for _, service := range services {
		own := flag.NewFlagSet(service.name, flag.ContinueOnError)
		s.openers[service.name] = service.define(own)
		s.sections = append(s.sections, section{title: "Only for " + service.name, services: []string{service.name}})
		own.VisitAll(func(f *flag.Flag) {
			s.flags.Var(f.Value, f.Name, f.Usage)
			s.place(f.Name, f.DefValue)
		})
	}
	return s
}

func (s *settings) defaultPoller() hsha.Poller {
	if s.linux {
		return hsha.Epoll
	}
	return hsha.Net
}

func (s *settings) define(name, shownDefault, usage string, set setter) {
	s.flags.Func(name, usage, set)
	s.place(name, shownDefault)
}

// place puts a flag in the newest section of the help.
func (s *settings) place(name, shownDefault string) {
	s.flags.Lookup(name).DefValue = shownDefault
	newest := &s.sections[len(s.sections)-1]
	newest.flags = append(newest.flags, name)
}

func (s *settings) defineListening() {
	s.sections = append(s.sections, section{title: "Listening"})
	s.define("listen", defaultListen, "listen on this `address`: host:port, [::1]:port or unix:/path; may repeat",
		list(&s.listen, parseListen))
	path := func(text string) (string, error) { return text, nil }
	s.define("tls-cert", "", "serve TLS with this PEM certificate chain; the `file` is read again when it changes",
		into(&s.tls.Cert, path))
	s.define("tls-key", "", "the certificate's private key, a PEM `file`", into(&s.tls.Key, path))
	s.define("tls-client-ca", "", "require client certificates signed by an authority in this PEM `file`",
		into(&s.tls.ClientCA, path))
	s.define("proxy-from", "", "connections from this `CIDR` must start with a PROXY v1 or v2 header; may repeat",
		list(&s.proxyFrom, parsePrefix))
}

func (s *settings) defineModel() {
	s.sections = append(s.sections, section{title: "Model"})
	s.define("workers", strconv.Itoa(s.workers)+"; no limit for http", "run at most `N` handlers at once in each process",
		into(&s.workers, between(1, maxWorkers)))
	s.flags.BoolVar(&s.inline, "inline", false, "use no pool: handlers run on the reactor")
	s.place("inline", "")
	s.define("reactors", "1", "above 1, a main reactor accepts and `N` sub-reactors serve",
		into(&s.reactors, between(1, maxCopies)))
	s.define("balance", string(s.balance),
		"the `rule` that picks a sub-reactor: round-robin, or hash of the peer's address",
		into(&s.balance, oneOf(hsha.RoundRobin, hsha.Hash)))
	s.define("processes", "1",
		"above 1, a master supervises `N` serving processes, which divide -max-conns and -max-memory; needs Linux",
		into(&s.processes, between(1, maxCopies)))
	s.define("poller", "epoll on Linux, else net",
		"the `interface` for I/O: Linux's epoll, poll, select or uring, or Go's portable net",
		into(&s.poller, oneOf(hsha.Epoll, hsha.Poll, hsha.Select, hsha.Uring, hsha.Net)))
}

func (s *settings) defineLimits() {
	s.sections = append(s.sections, section{title: "Limits (0 turns one off)"})
	l := &s.limits
	s.define("max-conns", "what the descriptor limit and the cgroup's memory allow",
		"past `N` connections, new ones wait in the backlog", limit(&l.MaxConns, between(0, math.MaxInt32)))
	s.define("max-conns-per-ip", "", "close what exceeds `N` connections to a process from one address or IPv6 /64",
		limit(&l.MaxConnsPerIP, between(0, math.MaxInt32)))
	s.define("max-frame", "1MiB", "refuse a request whose payload is larger than this `size`",
		limit(&l.MaxFrame, parseSize))
	s.define("max-pending", "1MiB; 8MiB for syslog's datagrams",
		"pause reading a connection that holds this `size` of requests and replies", limit(&l.MaxPending, parseSize))
	s.define("max-memory", "256MiB, or a quarter of the cgroup's limit if less",
		"the `size` of all that peers make it hold; at least 4 times -max-frame", limit(&l.MaxMemory, parseSize))
	s.define("max-queue-wait", "", `answer "busy" to a request that waited this `+"`duration`"+" for a worker",
		limit(&l.MaxQueueWait, parseDuration))
	s.define("idle-timeout", "off; 2m for http", "close a connection with no bytes and no job for this `duration`",
		limit(&l.IdleTimeout, parseDuration))
	s.define("read-timeout", "30s; 2m for http; off for syslog",
		"the `duration` allowed from a frame's first byte to its last; each KiB adds a second",
		limit(&l.ReadTimeout, parseDuration))
	s.define("write-timeout", "5m",
		"close a connection that takes none of its output for this `duration`", limit(&l.WriteTimeout, parseDuration))
	s.define("request-timeout", "30s; off for http and syslog", "end a handler's context after this `duration`",
		limit(&l.RequestTimeout, parseDuration))
}

func (s *settings) defineOperations() {
	s.sections = append(s.sections, section{title: "Operations"})
	s.define("drain-delay", "0s", "on SIGTERM or SIGINT, fail /readyz and keep serving for this `duration`",
		into(&s.drainDelay, parseDuration))
	s.define("grace", s.grace.String(), "then drain for at most this `duration`; 0 waits as long as it takes",
		limit(&s.grace, parseDuration))
	s.define("admin", "", "serve /metrics, /healthz and /readyz on this `address`", into(&s.admin, parseEndpoint))
	s.define("debug", "", "serve /conns and /debug/pprof on this loopback `address`",
		into(&s.debug, parseLocalEndpoint))
	s.define("log-level", "info",
		"the least `level` logged: trace (frames), debug (connections), info, warn, error or off",
		into(&s.logLevel, parseLogLevel))
	s.define("log-format", "console on a terminal, else json",
		"the `format` of the log on standard error: console or json",
		into(&s.logFormat, oneOf(consoleFormat, jsonFormat)))
}
