package main

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/hsha-go/hsha/bench/harness"
	"github.com/hsha-go/hsha/bench/load"
	"github.com/hsha-go/hsha/bench/report"
	"github.com/hsha-go/hsha/bench/servers/wire"
)

func httpSuite() harness.Suite {
	servers := strings.Fields("http-hsha http-hsha-uring net-http fasthttp fasthttp-lean")
	script := greetings()
	return harness.Suite{
		Servers: []harness.Server{
			{Name: "http-hsha", Role: report.Ours, Dir: "servers/httphsha", Args: []string{"-workers", "16"}},
			{
				Name: "http-hsha-uring", Role: report.Ours, Dir: "servers/httphsha",
				Args: []string{"-workers", "16", "-poller", "uring"},
			},
			{Name: "net-http", Role: report.Peer, Dir: "servers/nethttp"},
			// fasthttp has an API of its own, and is no peer for running net/http handlers.
			{Name: "fasthttp", Role: report.Scale, Dir: "servers/fasthttp"},
			{Name: "fasthttp-lean", Role: report.Scale, Dir: "servers/fasthttp", Args: []string{"-lean"}},
		},
		Workloads: []harness.Workload{{
			Name: "http-keep-alive", About: "256 HTTP connections, each with one request in flight.", Pinned: true,
			Servers: servers, Metrics: byCPU, Measure: harness.Steady(256, load.Traffic{Script: script}),
		}, {
			Name: "http-pipelined", About: "64 HTTP connections, each with 16 requests in flight.", Pinned: true,
			Servers: servers, Metrics: byCPU, Measure: harness.Steady(64, load.Traffic{Script: script, Depth: 16}),
		}, {
			Name: "http-idle", About: "10,000 HTTP connections that have each been answered once and then stay silent.",
			Servers: servers, Metrics: []report.Metric{perConnection},
			Measure: func(t *harness.Trial) (report.Figures, error) { return measureIdleAfter(t, script) },
		}},
	}
}

// greetings makes requests as curl sends them. Each Reply is only the body, since the head has a date.
func greetings() *load.Script {
	exchanges := make([]load.Exchange, wire.Items)
	for i := range exchanges {
		path, body := wire.Item(i)
		exchanges[i] = load.Exchange{
			Request: fmt.Appendf(nil,
				"GET %s HTTP/1.1\r\nHost: localhost\r\nUser-Agent: bench/1.0\r\nAccept: */*\r\n\r\n", path),
			Reply: []byte(body),
		}
	}
	script := load.NewScript(exchanges...)
	script.Match = matchResponse(len(exchanges[0].Reply))
	return script
}

// matchResponse accepts a 200 response that declares the length and has the wanted body.
func matchResponse(length int) load.Matcher {
	lengthField := fmt.Appendf(nil, "\r\nContent-Length: %d\r\n", length)
	return func(data, want []byte) (int, load.Verdict) {
		const endOfHead = "\r\n\r\n"
		head, rest, whole := bytes.Cut(data, []byte(endOfHead))
		size := len(head) + len(endOfHead)
		switch {
		case !whole || len(rest) < len(want):
			return 0, load.Incomplete
		case bytes.HasPrefix(head, []byte("HTTP/1.1 200 OK\r\n")) && bytes.Contains(data[:size], lengthField) &&
			bytes.HasPrefix(rest, want):
			return size + len(want), load.Right
		}
		return 0, load.Wrong
	}
}
