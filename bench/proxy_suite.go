package main

import (
	"fmt"
	"strings"

	"github.com/hsha-go/hsha/bench/harness"
	"github.com/hsha-go/hsha/bench/load"
	"github.com/hsha-go/hsha/bench/report"
	"github.com/hsha-go/hsha/bench/servers/wire"
	"github.com/hsha-go/hsha/examples/resp"
)

// proxySuite shards GETs over two Redis servers. Both hold every key, so the proxies' hashes need not agree.
func proxySuite() harness.Suite {
	script := gets()
	workload := func(name, about string, conns, depth int) harness.Workload {
		return harness.Workload{
			Name: name, About: about, Pinned: true, Backends: []harness.Backend{redisBackend, redisBackend},
			Servers: []string{"shard", "twemproxy"},
			Metrics: byCPU, Measure: harness.Steady(conns, load.Traffic{Script: script, Depth: depth}),
		}
	}
	return harness.Suite{
		Servers: []harness.Server{{Name: "shard", Role: report.Ours, Dir: "../examples/shard"}, {
			// Its statistics cannot be turned off, so they go to any free port on loopback.
			Name: "twemproxy", Role: report.Peer, Args: strings.Fields("-c {config} -a 127.0.0.1 -s {port}"),
			Installed: &harness.Installed{Program: "nutcracker", Config: twemproxyConfig},
		}},
		Workloads: []harness.Workload{
			workload("proxy", "GETs for two Redis shards from 256 connections, each with one in flight.", 256, 1),
			workload("proxy-pipelined", "GETs for two Redis shards from 64 connections, each with 16 in flight.", 64, 16),
		},
	}
}

func twemproxyConfig(listen string, backends []string) string {
	return fmt.Sprintf("pool:\n  listen: %s\n  redis: true\n  distribution: modula\n  servers:\n    - %s:1\n",
		listen, strings.Join(backends, ":1\n    - "))
}

func gets() *load.Script {
	exchanges := make([]load.Exchange, wire.Items)
	for i := range exchanges {
		key, value := wire.Item(i)
		exchanges[i] = load.Exchange{
			Request: resp.AppendArray(nil, []byte("GET"), []byte(key)), Reply: resp.AppendString(nil, value),
		}
	}
	return load.NewScript(exchanges...)
}

var cpuPerGiB = report.Metric{Name: "CPU per GiB", Unit: "ms"}

func relaySuite() harness.Suite {
	copying := func(name, size string) harness.Server {
		return harness.Server{Name: name, Role: report.Peer, Dir: "servers/relay", Args: []string{"-copy", size}}
	}
	return harness.Suite{
		Servers: []harness.Server{
			{Name: "relay-hsha", Role: report.Ours, Dir: "servers/relay"},
			copying("io-copy-32k", "32768"), copying("io-copy-256k", "262144"), {
				Name: "haproxy", Role: report.Peer, Args: strings.Fields("-db -f {config}"),
				Installed: &harness.Installed{Program: "haproxy", Config: haproxyConfig},
			},
		},
		Workloads: []harness.Workload{{
			Name: "relay", About: "One connection is relayed to an echo server, with 4 MiB in flight. Both ways count.",
			Pinned: true, Stretch: 2, Servers: strings.Fields("relay-hsha io-copy-32k io-copy-256k haproxy"),
			Backends: []harness.Backend{{Server: harness.Server{Dir: "servers/net", Args: []string{"-service", "echo"}}}},
			Metrics:  []report.Metric{cpuPerGiB, relayed, harness.ServerCPU, harness.LoadCPU}, Measure: measureRelay,
		}},
	}
}

func haproxyConfig(listen string, backends []string) string {
	return fmt.Sprintf("global\n  nosplice\n  maxconn 100\nlisten relay\n  mode tcp\n  bind %s\n  server echo %s\n"+
		"  timeout connect 5s\n  timeout client 1m\n  timeout server 1m\n", listen, backends[0])
}

var relayed = report.Metric{Name: "Relayed", Unit: "GiB/s", HigherIsBetter: true}

func measureRelay(t *harness.Trial) (report.Figures, error) {
	const frame = 256 << 10
	const gibPerRequest = 2.0 * frame / (1 << 30)
	figures, err := harness.Steady(1, load.Traffic{Script: echoes(frame), Depth: 16})(t)
	if err != nil {
		return nil, err
	}
	figures.Set(cpuPerGiB, figures[harness.CPUPerRequest.Name]/1000/gibPerRequest)
	figures.Set(relayed, figures[harness.Rate.Name]*gibPerRequest)
	return figures, nil
}
