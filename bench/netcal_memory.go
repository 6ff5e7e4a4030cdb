package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/hsha-go/hsha/bench/harness"
	"github.com/hsha-go/hsha/bench/load"
	"github.com/hsha-go/hsha/bench/report"
	"github.com/hsha-go/hsha/bench/servers/wire"
)

const (
	mebibyte = 1 << 20
	crowd    = 10000
)

var (
	perConnection = report.Metric{Name: "Resident per connection", Unit: "bytes"}
	peakGrowth    = report.Metric{Name: "Peak resident growth", Unit: "MiB"}
	freshLatency  = report.Metric{Name: "A fresh client's answer", Unit: "µs"}
	accepted      = report.Metric{Name: "Sent by the clients", Unit: "MiB"}
	dropped       = report.Metric{Name: "Closed by the server", Unit: "clients"}
	totalCPU      = report.Metric{Name: "Server CPU time", Unit: "ms"}
	lastDelivery  = report.Metric{Name: "Until the last has it", Unit: "ms"}
)

// memoryWorkloads do a fixed amount of work, whatever the duration.
func memoryWorkloads() []harness.Workload {
	return []harness.Workload{{
		Name: "idle", About: "10,000 connections that have each been answered once and then stay silent.",
		Servers: strings.Fields("hsha hsha-uring net gnet-pool netpoll gnet-inline nbio-inline"),
		Metrics: []report.Metric{perConnection},
		Measure: func(t *harness.Trial) (report.Figures, error) { return measureIdleAfter(t, calculations(false)) },
	}, {
		Name: "never-read", About: "1,000 clients each try to have 1 MiB echoed in 16 KiB frames, and never read. " +
			"hsha's MaxMemory is the default, 256 MiB.",
		Servers: strings.Fields("hsha net gnet-pool netpoll"), Args: []string{"-service", "echo"},
		Metrics: []report.Metric{peakGrowth, freshLatency, accepted, dropped}, Measure: measureNeverRead,
	}, {
		Name: "stream", About: "One reply of 1 GiB, to a reader that pauses for 1 ms after each MiB.",
		Servers: strings.Fields("hsha net"), Args: []string{"-service", "stream"},
		Metrics: []report.Metric{peakGrowth, totalCPU}, Measure: measureStream,
	}, {
		Name: "broadcast", About: "One 16 KiB message to 10,000 connections; a copy for each would take 156 MiB.",
		Servers: strings.Fields("hsha net"), Args: []string{"-service", "broadcast"}, Pinned: true,
		Metrics: []report.Metric{peakGrowth, lastDelivery, harness.CPUPerRequest}, Measure: measureBroadcast,
	}}
}

// withPeakGrowth adds how far a measurement raised the server's peak resident memory.
func withPeakGrowth(t *harness.Trial, measure func() (report.Figures, error)) (report.Figures, error) {
	before, err := t.Memory()
	if err != nil {
		return nil, err
	}
	figures, err := measure()
	if err != nil {
		return nil, err
	}
	after, err := t.Memory()
	figures.Set(peakGrowth, max(after.Peak-before.Peak, 0)/mebibyte)
	return figures, err
}

// measureIdleAfter leaves each connection idle after one exchange of the script. It starts counting after a first
// hundred connections, which have grown the pools and stacks.
func measureIdleAfter(t *harness.Trial, script *load.Script) (report.Figures, error) {
	generator, first, err := t.Connect(100, script, nil)
	if err != nil {
		return nil, err
	}
	if _, err := generator.Run(0, load.Traffic{Conns: first, Script: script}); err != nil {
		return nil, err
	}
	before, err := t.Memory()
	if err != nil {
		return nil, err
	}
	if _, err := t.Watch(func() error {
		_, err := generator.Connect(crowd, script)
		return err
	}); err != nil {
		return nil, err
	}
	after, err := t.Memory()
	return report.Figures{perConnection.Name: (after.Anonymous - before.Anonymous) / crowd}, err
}

func measureNeverRead(t *harness.Trial) (report.Figures, error) {
	frame := wire.Frame(wire.Noise(0, 16<<10))
	return withPeakGrowth(t, func() (report.Figures, error) {
		var flood load.Flood
		defer flood.Close()
		var answered time.Duration
		_, err := t.Watch(func() error {
			if err := flood.Send(t.Addr, 1000, bytes.Repeat(frame, mebibyte/len(frame))); err != nil {
				return err
			}
			script, start := echoes(32), time.Now()
			_, _, err := t.Connect(1, script, nil)
			answered = time.Since(start)
			return err
		})
		return report.Figures{
			freshLatency.Name: harness.Microseconds(answered),
			accepted.Name:     float64(flood.Sent) / mebibyte,
			dropped.Name:      float64(flood.Dropped),
		}, err
	})
}

func measureStream(t *harness.Trial) (report.Figures, error) {
	conn, err := net.Dial("tcp", t.Addr.String())
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	if err := conn.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		return nil, err
	}
	return withPeakGrowth(t, func() (report.Figures, error) {
		cpu, err := t.Watch(func() error {
			if _, err := conn.Write(wire.Frame([]byte("get"))); err != nil {
				return err
			}
			return wire.Stream(&slowChecker{from: conn})
		})
		return report.Figures{totalCPU.Name: 1000 * cpu.Seconds()}, err
	})
}

// A slowChecker is written the bytes that it should read, and compares them with those that it does.
type slowChecker struct {
	from   io.Reader
	buffer []byte
	offset int
}

func (c *slowChecker) Write(want []byte) (int, error) {
	if len(c.buffer) != len(want) {
		c.buffer = make([]byte, len(want))
	}
	if _, err := io.ReadFull(c.from, c.buffer); err != nil {
		return 0, fmt.Errorf("reading the stream at byte %d: %w", c.offset, err)
	}
	if !bytes.Equal(c.buffer, want) {
		return 0, fmt.Errorf("the stream is wrong in the piece from byte %d", c.offset)
	}
	if c.offset += len(want); c.offset%mebibyte == 0 {
		time.Sleep(time.Millisecond)
	}
	return len(want), nil
}

func measureBroadcast(t *harness.Trial) (report.Figures, error) {
	join := wire.Frame([]byte(wire.Join))
	generator, members, err := t.Connect(crowd, load.NewScript(load.Exchange{Request: join, Reply: join}), nil)
	if err != nil {
		return nil, err
	}
	message := wire.Frame(wire.Noise(0, 16<<10))
	return withPeakGrowth(t, func() (report.Figures, error) {
		figures, outcome, err := t.Time(generator, 0,
			load.Traffic{Conns: members[1:], Script: load.NewScript(load.Exchange{Reply: message})},
			load.Traffic{Conns: members[:1], Script: load.NewScript(load.Exchange{Request: message, Reply: message})})
		if err != nil {
			return nil, err
		}
		figures.Set(lastDelivery, 1000*outcome.Elapsed.Seconds())
		return figures, nil
	})
}
