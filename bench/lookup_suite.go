package main

import (
	"slices"
	"strings"

	"github.com/hsha-go/hsha/bench/harness"
	"github.com/hsha-go/hsha/bench/load"
	"github.com/hsha-go/hsha/bench/report"
	"github.com/hsha-go/hsha/bench/servers/wire"
)

// lookupSuite has handlers that ask a back end once for each request.
func lookupSuite() harness.Suite {
	script := lookups()
	workloads := func(name, about string, backend harness.Backend, servers string) []harness.Workload {
		return pinnedAndShared(lookupWorkload(name, "The handler "+about+".", backend, servers, script))
	}
	client := lookupWorkload("client", "The handler makes one Redis GET, through hsha.Client or a peer.",
		redisBackend, "hsha-client net-rueidis net-go-redis", script)
	client.Levels, client.Pinned, client.Metrics = []int{8, 64, 256}, true, byCPU
	return harness.Suite{
		Servers: []harness.Server{
			lookupServer("hsha", "client"),
			lookupServer("hsha", "go-redis"), lookupServer("net", "go-redis"),
			lookupServer("hsha", "rueidis"), lookupServer("net", "rueidis"),
			lookupServer("hsha", "pgx"), lookupServer("net", "pgx"),
			lookupServer("hsha", "http-client"), lookupServer("net", "http-client"),
		},
		Workloads: slices.Concat(
			workloads("backend-redis", "makes one Redis GET through go-redis", redisBackend, "hsha-go-redis net-go-redis"),
			workloads("backend-postgres", "selects one row through pgx", postgresBackend, "hsha-pgx net-pgx"),
			workloads("backend-http", "makes one GET through net/http's client", httpBackend,
				"hsha-http-client net-http-client"),
			[]harness.Workload{client},
		),
	}
}

// webLookupSuite has the same handlers behind HTTP.
func webLookupSuite() harness.Suite {
	return harness.Suite{
		Servers: []harness.Server{lookupServer("httpd", "go-redis"), lookupServer("nethttp", "go-redis")},
		Workloads: pinnedAndShared(lookupWorkload("backend-web", "An HTTP handler makes one Redis GET through go-redis.",
			redisBackend, "httpd-go-redis nethttp-go-redis", greetings())),
	}
}

func lookupServer(engine, client string) harness.Server {
	role := report.Ours
	if strings.HasPrefix(engine, "net") {
		role = report.Peer
	}
	return harness.Server{
		Name: engine + "-" + client, Role: role, Dir: "servers/lookup", Args: []string{"-on", engine, "-via", client},
	}
}

func lookupWorkload(name, about string, backend harness.Backend, servers string, script *load.Script) harness.Workload {
	return harness.Workload{
		Name: name, About: about + " Each connection has one request in flight.", Backends: []harness.Backend{backend},
		Servers: strings.Fields(servers), Levels: []int{8, 32, 256},
		Metrics: byRate, Measure: harness.Steady(0, load.Traffic{Script: script}),
	}
}

func pinnedAndShared(shared harness.Workload) []harness.Workload {
	pinned := shared
	pinned.Name, pinned.Pinned = pinned.Name+"-pinned", true
	shared.Name += "-shared"
	return []harness.Workload{pinned, shared}
}

// lookups asks for each item's value by its key.
func lookups() *load.Script {
	exchanges := make([]load.Exchange, wire.Items)
	for i := range exchanges {
		key, value := wire.Item(i)
		exchanges[i] = load.Exchange{Request: wire.Frame([]byte(key)), Reply: wire.Frame([]byte(value))}
	}
	return load.NewScript(exchanges...)
}
