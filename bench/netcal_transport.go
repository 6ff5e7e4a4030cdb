package main

import (
	"strings"

	"github.com/hsha-go/hsha/bench/harness"
	"github.com/hsha-go/hsha/bench/load"
	"github.com/hsha-go/hsha/bench/report"
)

var handshakes = report.Metric{Name: "Handshakes", Unit: "1/s", HigherIsBetter: true}

// transportWorkloads stress what lies under the requests: accepting, moving bytes and TLS.
func transportWorkloads() []harness.Workload {
	withTLS := strings.Fields("-tls-cert {cert} -tls-key {key}")
	return []harness.Workload{{
		Name: "churn", About: "64 clients each connect, ask once and close, over and over.",
		Pinned: true, ByTurns: true, // connecting costs the load more than accepting costs any server
		Servers: strings.Fields("hsha hsha-uring" + peers + inline),
		Metrics: byCPU, Measure: measureChurn,
	}, {
		Name: "bulk", About: "8 connections each have 1 MiB echoed, over and over.", Pinned: true,
		Servers: strings.Fields("hsha hsha-uring" + peers + inline), Args: []string{"-service", "echo"},
		Metrics: byCPU, Measure: harness.Steady(8, load.Traffic{Script: echoes(1 << 20)}),
	}, {
		Name: "tls", About: "100 TLS 1.3 connections, each with one request in flight.", Pinned: true,
		Servers: strings.Fields("hsha net"), Args: withTLS,
		Metrics: byCPU, Measure: measureTLS,
	}, {
		Name: "tls-storm", About: "1,000 requests a second on 16 open TLS connections, while 128 clients " +
			"start one RSA handshake after another.",
		Servers: strings.Fields("hsha hsha-reserve net net-procs"), Args: withTLS,
		Metrics: []report.Metric{harness.P99, harness.Median, handshakes, harness.ServerCPU}, Measure: measureStorm,
	}}
}

func measureChurn(t *harness.Trial) (report.Figures, error) {
	script := calculations(false)
	generator, _, err := t.Connect(0, script, nil)
	if err != nil {
		return nil, err
	}
	figures, _, err := t.Drive(generator, load.Traffic{Conns: generator.Transient(64), Script: script})
	return figures, err
}

func measureTLS(t *harness.Trial) (report.Figures, error) {
	generator, traffic, err := connectTLS(t, 100)
	if err != nil {
		return nil, err
	}
	figures, _, err := t.Drive(generator, traffic)
	return figures, err
}

func measureStorm(t *harness.Trial) (report.Figures, error) {
	generator, traffic, err := connectTLS(t, 16)
	if err != nil {
		return nil, err
	}
	hellos, err := load.Hellos()
	if err != nil {
		return nil, err
	}
	traffic.Rate = 1000
	figures, outcome, err := t.Drive(generator, traffic, load.Traffic{Conns: generator.Transient(128), Script: hellos})
	if err != nil {
		return nil, err
	}
	figures.Set(handshakes, float64(outcome.Tallies[1].Right)/outcome.Elapsed.Seconds())
	return figures, nil
}

func connectTLS(t *harness.Trial, conns int) (*load.Generator, load.Traffic, error) {
	config, err := t.ClientTLS()
	if err != nil {
		return nil, load.Traffic{}, err
	}
	script := calculations(false)
	generator, group, err := t.Connect(conns, script, config)
	return generator, load.Traffic{Conns: group, Script: script}, err
}
