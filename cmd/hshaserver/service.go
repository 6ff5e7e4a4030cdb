package main

import (
	"context"
	"flag"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/cmd/internal/admin"
	"github.com/hsha-go/hsha/cmd/internal/sockets"
	"github.com/hsha-go/hsha/services/websocket"
)

// services is the table of what the program can run. The first is the default.
var services = []service{
	netcalService,
	echoService,
	chatService,
	httpService,
	syslogService,
}

// A service is one protocol that the program can run.
type service struct {
	name, summary string
	// define declares the service's own flags, if any, and returns the function that opens it after they are read.
	// It runs at every start of the program, for every service, so it must do nothing else. The flags get their HSHA_
	// variables and their place in the help, and are refused for other services.
	define func(flags *flag.FlagSet) opener
	// kinds are the prefixes that -listen takes beside plain streams. sockets.Packet ("udp:") makes a packet socket,
	// and any other, such as "relp", a stream listener.
	kinds []sockets.Kind
	// overWebSocket makes the server of the kind "ws" from that of plain streams.
	overWebSocket func(*hsha.Server, websocket.Options) *hsha.Server
	// These, if not empty, refuse the flag and say why.
	noProcesses, noInline, noQueueWait string
}

// An opener readies a service in a process that is about to serve. An error made by usagef exits with status 2.
type opener func(log zerolog.Logger) (*instance, error)

// An instance is an open service. Only servers is required.
type instance struct {
	// servers has one entry for sockets.Stream and for each of the service's kinds; several may name one server.
	// Only their protocol fields are set: the program fills in the model, limits, TLS and logger. Those that have a
	// socket are started; they share one engine, with its limits and statistics.
	servers map[sockets.Kind]*hsha.Server
	// filePerConn says that each connection may hold a second descriptor.
	filePerConn bool
	// reload runs on SIGHUP, on a goroutine of its own, never twice at once. It overlaps close only if it outlasts the
	// grace. Its error is logged.
	reload func() error
	// close runs once, after the servers have drained or failed to start. Its context is what is left of the grace,
	// and may have ended. Its error is logged and makes the exit status 1.
	close func(ctx context.Context) error
	// metrics gives what is added to /metrics. Any goroutine may call it, also after close, and it must not wait.
	metrics func() []admin.Sample
}

// serving is the instance of a service that is one server and nothing more.
func serving(server *hsha.Server) *instance {
	return &instance{servers: map[sockets.Kind]*hsha.Server{sockets.Stream: server}}
}

// withoutFlags is the define function of such a service.
func withoutFlags(newServer func() *hsha.Server) func(*flag.FlagSet) opener {
	return func(*flag.FlagSet) opener {
		return func(zerolog.Logger) (*instance, error) { return serving(newServer()), nil }
	}
}
