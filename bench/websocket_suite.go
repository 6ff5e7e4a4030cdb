package main

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/hsha-go/hsha/bench/harness"
	"github.com/hsha-go/hsha/bench/load"
	"github.com/hsha-go/hsha/bench/report"
	"github.com/hsha-go/hsha/bench/servers/wire"
)

const textMessage, binaryMessage = 0x81, 0x82

func webSocketSuite() harness.Suite {
	servers := strings.Fields("ws-hsha gws gorilla ws-nbio")
	small := textEchoes(100)
	large := load.NewScript(webSocketEcho(binaryMessage, wire.Noise(0, mebibyte)))
	return harness.Suite{
		Servers: []harness.Server{
			{Name: "ws-hsha", Role: report.Ours, Dir: "servers/wshsha"},
			{Name: "ws-hsha-route", Role: report.Ours, Dir: "servers/wshsha", Args: []string{"-route"}},
			{Name: "ws-hsha-inline", Role: report.Ours, Dir: "servers/wshsha", Args: []string{"-inline"}},
			{Name: "gws", Role: report.Peer, Dir: "servers/gws"},
			{Name: "gorilla", Role: report.Peer, Dir: "servers/gorilla"},
			{Name: "ws-nbio", Role: report.Peer, Dir: "servers/wsnbio"},
		},
		Workloads: []harness.Workload{{
			Name: "ws-many", About: "256 WebSocket connections, each with one text of 100 bytes in flight.", Pinned: true,
			Servers: servers, Metrics: byCPU, Measure: steadyWebSockets(256, load.Traffic{Script: small}),
		}, {
			Name: "ws-bursts", About: "64 WebSocket connections, each with 16 texts of 100 bytes in flight.", Pinned: true,
			Servers: servers, Metrics: byCPU, Measure: steadyWebSockets(64, load.Traffic{Script: small, Depth: 16}),
		}, {
			Name: "ws-large", About: "4 WebSocket connections, each with one binary message of 1 MiB in flight.",
			Pinned: true, Servers: servers, Metrics: byCPU, Measure: steadyWebSockets(4, load.Traffic{Script: large}),
		}, {
			Name: "ws-broadcast", About: "Texts of 1 KiB, one after another, to 10,000 WebSocket connections.",
			Pinned: true, Servers: servers, Args: []string{"-broadcast"},
			Metrics: []report.Metric{harness.CPUPerRequest, lastDelivery}, Measure: measureWebSocketBroadcast(1),
		}, {
			Name: "ws-broadcast-bursts", About: "Bursts of 8 texts of 1 KiB to 10,000 WebSocket connections.",
			Pinned: true, Servers: servers, Args: []string{"-broadcast"},
			Metrics: []report.Metric{harness.CPUPerRequest, lastDelivery}, Measure: measureWebSocketBroadcast(8),
		}, {
			Name: "ws-idle", About: "10,000 WebSocket connections that have each had one echo and then stay silent.",
			Servers: append([]string{"ws-hsha-route"}, servers...), Metrics: []report.Metric{perConnection},
			Measure: measureIdleWebSockets,
		}},
	}
}

// webSocketEcho is a message from a client, masked, and the same from the server.
func webSocketEcho(first byte, payload []byte) load.Exchange {
	header := []byte{first, byte(len(payload))}
	if len(payload) >= 1<<16 {
		header = binary.BigEndian.AppendUint64([]byte{first, 127}, uint64(len(payload)))
	} else if len(payload) > 125 {
		header = binary.BigEndian.AppendUint16([]byte{first, 126}, uint16(len(payload)))
	}
	mask := wire.Noise(payload[0], 4)
	request := slices.Concat(header, mask)
	request[1] |= 0x80
	for i, b := range payload {
		request = append(request, b^mask[i%len(mask)])
	}
	return load.Exchange{Request: request, Reply: slices.Concat(header, payload)}
}

func textEcho(seed byte, size int) load.Exchange {
	return webSocketEcho(textMessage, hex.AppendEncode(nil, wire.Noise(seed, size/2)))
}

func textEchoes(size int) *load.Script {
	exchanges := make([]load.Exchange, 251)
	for i := range exchanges {
		exchanges[i] = textEcho(byte(i), size)
	}
	return load.NewScript(exchanges...)
}

// openingHandshake has the fields that Chromium sends, and the key of RFC 6455.
func openingHandshake() *load.Script {
	script := load.NewScript(load.Exchange{
		Request: []byte("GET /socket HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nPragma: no-cache\r\n" +
			"Cache-Control: no-cache\r\nUser-Agent: Mozilla/5.0 (X11; Linux x86_64) bench/1.0\r\nUpgrade: websocket\r\n" +
			"Origin: http://localhost\r\nSec-WebSocket-Version: 13\r\nAccept-Encoding: gzip, deflate, br, zstd\r\n" +
			"Accept-Language: en-US,en;q=0.9\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n" +
			"Sec-WebSocket-Extensions: permessage-deflate; client_max_window_bits\r\n\r\n"),
		Reply: []byte(": s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n"),
	})
	script.Match = func(data, want []byte) (int, load.Verdict) {
		switch {
		case !bytes.HasSuffix(data, []byte("\r\n\r\n")):
			return 0, load.Incomplete
		case bytes.HasPrefix(data, []byte("HTTP/1.1 101 ")) && bytes.Contains(data, want):
			return len(data), load.Right
		}
		return 0, load.Wrong
	}
	return script
}

// addWebSockets opens connections and makes one exchange on each, a hundred at a time.
func addWebSockets(generator *load.Generator, count int, first *load.Script) (all load.Group, err error) {
	for handshake := openingHandshake(); len(all) < count; {
		group, err := generator.Connect(min(100, count-len(all)), handshake)
		if err != nil {
			return nil, err
		}
		if _, err := generator.Run(0, load.Traffic{Conns: group, Script: first}); err != nil {
			return nil, err
		}
		all = append(all, group...)
	}
	return all, nil
}

func connectWebSockets(t *harness.Trial, count int, first *load.Script) (*load.Generator, load.Group, error) {
	generator, _, err := t.Connect(0, first, nil)
	if err != nil {
		return nil, nil, err
	}
	group, err := addWebSockets(generator, count, first)
	return generator, group, err
}

func steadyWebSockets(conns int, traffic load.Traffic) func(*harness.Trial) (report.Figures, error) {
	return func(t *harness.Trial) (report.Figures, error) {
		generator, group, err := connectWebSockets(t, conns, traffic.Script)
		if err != nil {
			return nil, err
		}
		traffic.Conns = group
		figures, _, err := t.Drive(generator, traffic)
		return figures, err
	}
}

func measureIdleWebSockets(t *harness.Trial) (report.Figures, error) {
	script := textEchoes(100)
	generator, _, err := connectWebSockets(t, 100, script)
	if err != nil {
		return nil, err
	}
	before, err := t.Memory()
	if err != nil {
		return nil, err
	}
	if _, err := t.Watch(func() error {
		_, err := addWebSockets(generator, crowd, script)
		return err
	}); err != nil {
		return nil, err
	}
	after, err := t.Memory()
	return report.Figures{perConnection.Name: (after.Anonymous - before.Anonymous) / crowd}, err
}

// measureWebSocketBroadcast gives the mean of a few broadcasts, after a first that warms the server up.
func measureWebSocketBroadcast(burst int) func(*harness.Trial) (report.Figures, error) {
	const broadcasts = 4
	return func(t *harness.Trial) (report.Figures, error) {
		join := load.NewScript(webSocketEcho(textMessage, []byte(wire.Join)))
		generator, members, err := connectWebSockets(t, crowd, join)
		if err != nil {
			return nil, err
		}
		message := textEcho(0, 1<<10)
		traffic := []load.Traffic{
			{Conns: members[1:], Script: load.NewScript(load.Exchange{Reply: message.Reply}), Depth: burst},
			{Conns: members[:1], Script: load.NewScript(message), Depth: burst},
		}
		if _, err := generator.Run(0, traffic...); err != nil {
			return nil, err
		}
		mean := report.Figures{}
		for range broadcasts {
			figures, outcome, err := t.Time(generator, 0, traffic...)
			if err != nil {
				return nil, err
			}
			mean[harness.CPUPerRequest.Name] += figures[harness.CPUPerRequest.Name] / broadcasts
			mean[lastDelivery.Name] += 1000 * outcome.Elapsed.Seconds() / broadcasts
		}
		return mean, nil
	}
}
