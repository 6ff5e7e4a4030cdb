package main

import (
	"context"
	"errors"
	"flag"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/cmd/internal/sockets"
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
	flags.Func("retain",
		"delete records from databases, and files named by a pattern, after this `duration`, such as 12h or 30d",
		into(&config.Retain, record.ParseAge))
	return func(log zerolog.Logger) (*instance, error) {
		config.Logger = log
		return openSyslog(config)
	}
}

func openSyslog(config syslog.Config) (*instance, error) {
	logs, err := syslog.Open(context.Background(), config)
	if _, mistake := errors.AsType[*routes.Mistake](err); mistake {
		return nil, usagef("-routes: %w", err)
	} else if _, conflict := errors.AsType[*syslog.Conflict](err); conflict {
		return nil, usageError{err}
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
		metrics: []prometheus.Collector{
			prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) { collectSyslog(logs.Stats(), metrics) }),
		},
	}, nil
}

func collectSyslog(stats syslog.Stats, metrics chan<- prometheus.Metric) {
	var labels prometheus.Labels
	sample := func(name, help string, kind prometheus.ValueType, value uint64) {
		metrics <- prometheus.MustNewConstMetric(
			prometheus.NewDesc("hsha_syslog_"+name, help, nil, labels), kind, float64(value))
	}
	const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue
	sample("received_total", "Records received.", counter, stats.Received)
	sample("unparsed_total", "Routed records whose header was not understood.", counter, stats.Unparsed)
	sample("unrouted_total", "Records that the routes sent to no sink.", counter, stats.Unrouted)
	for name, sink := range stats.Sinks {
		labels = prometheus.Labels{"sink": name}
		var healthy uint64
		if !sink.Failing {
			healthy = 1
		}
		sample("stored_total", "Records that the sink has committed.", counter, sink.Stored)
		sample("dropped_total", "Records given up for a failing sink; another sink has them.", counter, sink.Dropped)
		sample("sink_backlog", "Records that wait for the sink.", gauge, sink.Backlog)
		sample("sink_failures_total", "Commits that failed.", counter, sink.Failures)
		sample("sink_healthy", "0 if the latest commit failed or has taken over five seconds.", gauge, healthy)
	}
}
