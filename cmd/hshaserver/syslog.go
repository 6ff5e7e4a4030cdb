package main

import (
	"context"
	"errors"
	"flag"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/cmd/internal/admin"
	"github.com/hsha-go/hsha/cmd/internal/sockets"
	"github.com/hsha-go/hsha/services/syslog"
	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/routes"
)

const (
	relpKind      sockets.Kind = "relp"
	plainRELPKind              = relpKind + sockets.Plain
	plainKind                  = sockets.Stream + sockets.Plain
)

var syslogService = service{
	name:    "syslog",
	summary: "the log server: TCP and TLS; -listen also takes udp:, relp:, unixgram:, tcp+plain: and relp+plain:",
	kinds:   []sockets.Kind{sockets.Packet, sockets.LocalPacket, relpKind, plainKind, plainRELPKind},
	define:  defineSyslog,

	noQueueWait: "a record that waited too long would be lost",
}

func defineSyslog(flags *flag.FlagSet) opener {
	var config syslog.Config
	flags.StringVar(&config.Database, "db", "", "store every record in this SQLite `file`, or at a postgres:// URL")
	flags.StringVar(&config.Routes, "routes", "", "route records as this TOML `file` says; SIGHUP reads it again")
	flags.Var(retainFlag{&config}, "retain",
		"delete records from databases, and files named by a pattern, after this `duration`, such as 12h or 30d")
	return func(log zerolog.Logger) (*instance, error) {
		config.Logger = log
		return openSyslog(config)
	}
}

// A retainFlag sets one field, and lets -check find them all.
type retainFlag struct{ config *syslog.Config }

func (f retainFlag) Set(text string) error { return into(&f.config.Retain, record.ParseAge)(text) }
func (retainFlag) String() string          { return "" }

func checkSyslog(flags *flag.FlagSet) error {
	return blameSyslog(flags.Lookup("retain").Value.(retainFlag).config.Check())
}

// blameSyslog marks the errors that are bad settings.
func blameSyslog(err error) error {
	if _, mistake := errors.AsType[*routes.Mistake](err); mistake {
		return usagef("-routes: %w", err)
	} else if _, conflict := errors.AsType[*syslog.Conflict](err); conflict {
		return usageError{err}
	}
	return err
}

func openSyslog(config syslog.Config) (*instance, error) {
	logs, err := syslog.Open(context.Background(), config)
	if err != nil {
		return nil, blameSyslog(err)
	}
	return &instance{
		servers: map[sockets.Kind]*hsha.Server{
			sockets.Stream: logs.NewStreamServer(), plainKind: logs.NewStreamServer(),
			relpKind: logs.NewRELPServer(), plainRELPKind: logs.NewRELPServer(),
			sockets.Packet: logs.NewPacketServer(), sockets.LocalPacket: logs.NewPacketServer(),
		},
		reload: func() error {
			err := logs.Reload(context.Background())
			if err == nil {
				config.Logger.Info().Msg("reloaded")
			}
			return err
		},
		close:   logs.Close,
		metrics: func() []admin.Sample { return syslogSamples(logs.Stats()) },
	}, nil
}

func syslogSamples(stats syslog.Stats) (all []admin.Sample) {
	var series admin.Series
	sample := func(name, help string, kind admin.Kind, value uint64) {
		series.Name, series.Help, series.Kind = "syslog_"+name, help, kind
		all = append(all, admin.Sample{Series: series, Value: value})
	}
	const counter = admin.Counter
	sample("received_total", "Records received.", counter, stats.Received)
	sample("unparsed_total", "Routed records whose header was not understood.", counter, stats.Unparsed)
	sample("unrouted_total", "Records that the routes sent to no sink.", counter, stats.Unrouted)
	for name, sink := range stats.Sinks {
		series.Label, series.LabelValue = "sink", name
		var healthy uint64
		if !sink.Failing {
			healthy = 1
		}
		sample("stored_total", "Records that the sink has committed.", counter, sink.Stored)
		sample("dropped_total", "Records given up for a failing sink; another sink has them.", counter, sink.Dropped)
		sample("sink_backlog", "Records that wait for the sink.", admin.Gauge, sink.Backlog)
		sample("sink_failures_total", "Commits that failed.", counter, sink.Failures)
		sample("sink_healthy", "0 if the latest commit failed or has taken over five seconds.", admin.Health, healthy)
	}
	return all
}
