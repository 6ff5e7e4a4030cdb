package main

import (
	"context"
	"errors"
	"flag"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/internal/sockets"
	"github.com/hsha-go/hsha/services/syslog"
	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/routes"
)

const relpKind sockets.Kind = "relp"

var syslogService = service{
	name:    "syslog",
	summary: "the log server: syslog over TCP and TLS, -listen udp:ADDRESS and -listen relp:ADDRESS",
	kinds:   []sockets.Kind{sockets.Packet, relpKind},
	define:  defineSyslog,
}

func defineSyslog(flags *flag.FlagSet) opener {
	var config syslog.Config
	flags.StringVar(&config.Database, "db", "", "store every record in this SQLite `file`, or at a postgres:// URL")
	flags.StringVar(&config.Routes, "routes", "", "route records as this TOML `file` says; SIGHUP reads it again")
	flags.Func("retain", "delete records from databases after this `duration`, such as 12h or 30d",
		into(&config.Retain, record.ParseAge))
	return func(log zerolog.Logger) (*instance, error) {
		config.Logger = log
		return openSyslog(config)
	}
}

func openSyslog(config syslog.Config) (*instance, error) {
	if config.Retain > 0 && config.Database == "" && config.Routes == "" {
		return nil, usagef("-retain needs a database: give -db or -routes")
	}
	logs, err := syslog.Open(context.Background(), config)
	if _, mistake := errors.AsType[*routes.Mistake](err); mistake {
		return nil, usagef("-routes: %w", err)
	} else if err != nil {
		return nil, err
	}
	return &instance{
		servers: map[sockets.Kind]*hsha.Server{
			sockets.Stream: logs.NewStreamServer(), sockets.Packet: logs.NewPacketServer(), relpKind: logs.NewRELPServer(),
		},
		adjust: func(server *hsha.Server) error {
			if server.Limits.MaxQueueWait > 0 {
				return usagef("syslog cannot run with -max-queue-wait: a record that waited too long would be lost")
			}
			syslog.Safeguard(server)
			return nil
		},
		reload: func() error {
			err := logs.Reload(context.Background())
			if err == nil {
				config.Logger.Info().Msg("reloaded")
			}
			return err
		},
		close: logs.Close,
	}, nil
}
