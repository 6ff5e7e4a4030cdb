package main

import (
	"slices"
	"strings"
	"time"

	"github.com/hsha-go/hsha/bench/harness"
	"github.com/hsha-go/hsha/bench/load"
	"github.com/hsha-go/hsha/bench/report"
)

const (
	peers  = " net net-pond gnet-pool netpoll "
	tuned  = " gnet-pool-tuned netpoll-tuned "
	inline = " gnet-inline nbio-inline floor "
	models = " hsha-inline hsha-poll hsha-select hsha-uring hsha-uring-inline hsha-net hsha-reactors2 "
	// queueWait is the limit with which hsha-shed meets an overload.
	queueWait = 20 * time.Millisecond
)

var (
	byCPU     = []report.Metric{harness.CPUPerRequest, harness.Rate, harness.ServerCPU, harness.LoadCPU}
	byRate    = []report.Metric{harness.Rate, harness.CPUPerRequest, harness.ServerCPU, harness.LoadCPU}
	byLatency = []report.Metric{harness.Median, harness.P99, harness.ServerCPU, harness.LoadCPU}
)

func netcalWorkloads() []harness.Workload {
	return slices.Concat(cheapWorkloads(), slowWorkloads(), transportWorkloads(), memoryWorkloads())
}

// cheapWorkloads have a handler that costs next to nothing, so they time the engine.
func cheapWorkloads() []harness.Workload {
	single := load.Traffic{Script: calculations(false)}
	pipelined := load.Traffic{Script: single.Script, Depth: 64}
	everyKind := "hsha hsha-256 hsha-reserve gnet-pool-tuned" + models + peers + inline
	sweep := func(name string, pinned bool) harness.Workload {
		return harness.Workload{
			Name: name, About: "From 1 to 10,000 connections, each with one request in flight.", Pinned: pinned,
			Servers: strings.Fields("hsha hsha-256 net gnet-pool netpoll floor"),
			Levels:  []int{1, 2, 4, 8, 32, 100, 256, 1000, 10000}, Stretch: 0.5,
			Metrics: []report.Metric{harness.Rate, harness.CPUPerRequest, harness.Median, harness.LoadCPU},
			Measure: harness.Steady(0, single),
		}
	}
	return []harness.Workload{{
		Name: "many", About: "256 connections, each with one request in flight.", Pinned: true,
		Servers: strings.Fields(everyKind),
		Metrics: byCPU, Measure: harness.Steady(256, single),
	}, {
		Name: "many-by-turns", About: "The same as many, where the speed of the load cannot matter.",
		Pinned: true, ByTurns: true,
		Servers: strings.Fields("hsha hsha-inline hsha-uring hshaserver hshaserver-admin" + peers + inline),
		Metrics: byCPU, Measure: harness.Steady(256, single),
	}, {
		Name: "pipelined", About: "64 connections, each with 64 requests in flight.", Pinned: true,
		Servers: strings.Fields(everyKind + "hshaserver hshaserver-admin net-json"),
		Metrics: byCPU, Measure: harness.Steady(64, pipelined),
	}, {
		Name: "lone", About: "One connection with one request in flight.", Stretch: 0.75,
		Servers: strings.Fields("hsha hsha-256 hsha-reserve hsha-inline hsha-uring" + peers + inline),
		Metrics: byLatency, Measure: harness.Steady(1, single),
	}, {
		Name: "many-shared", About: "256 connections, each with one request in flight, where a second core can help.",
		Servers: strings.Fields("hsha hsha-256 hsha-inline hsha-reactors2 hsha-uring hshaserver-processes2 " +
			"gnet-inline-tuned" + peers + tuned + inline),
		Metrics: byRate, Measure: harness.Steady(256, single),
	}, sweep("sweep-pinned", true), sweep("sweep-shared", false), {
		Name: "paced", About: "1,000 requests a second over 8 connections.",
		Servers: strings.Fields("hsha hsha-256 hsha-reserve floor" + peers),
		Metrics: []report.Metric{harness.ServerCPU, harness.Median, harness.P99, harness.LoadCPU},
		Measure: harness.Steady(8, load.Traffic{Script: single.Script, Rate: 1000}),
	}}
}

var (
	served       = report.Metric{Name: "Served", Unit: "% of capacity", HigherIsBetter: true}
	capacity     = report.Metric{Name: "Capacity", Unit: "1/s", HigherIsBetter: true}
	refused      = report.Metric{Name: "Refused", Unit: "% of requests"}
	busyFinished = report.Metric{Name: "Busy requests", Unit: "1/s", HigherIsBetter: true}
)

// slowWorkloads have handlers that sleep or compute.
func slowWorkloads() []harness.Workload {
	return []harness.Workload{{
		Name: "blocking", About: "4 connections, each with 32 requests in flight; the handler sleeps for 1 ms.",
		Servers: strings.Fields("hsha hsha-parallel hsha-parallel-256" + peers), Args: []string{"-sleep", "1ms"},
		Metrics: []report.Metric{harness.Rate, harness.Median, harness.ServerCPU, harness.LoadCPU},
		Measure: harness.Steady(4, load.Traffic{Script: calculations(true), Depth: 32}),
	}, {
		Name: "busy-cpu", About: "500 cheap requests a second, beside 4 connections whose requests compute for 20 ms.",
		Servers: strings.Fields("hsha hsha-reserve net-procs net-pond-procs gnet-pool-procs netpoll-procs" + peers),
		Args:    []string{"-spin", "20ms"}, Stretch: 1.25,
		Metrics: []report.Metric{harness.Median, harness.P99, busyFinished}, Measure: measureBusyCPU,
	}, {
		Name: "overload", About: "Twice as many requests as 16 workers with a 1 ms handler can serve, over 256 " +
			"connections. Latency is that of the requests served. hsha-shed has a queue wait of " +
			queueWait.String() + ".",
		Servers: strings.Fields("hsha-shed hsha net-pond"), Args: []string{"-sleep", "1ms"}, Stretch: 1.5,
		Metrics: []report.Metric{harness.P99, harness.Median, served, capacity, refused, peakGrowth},
		Measure: measureOverload,
	}}
}

func measureBusyCPU(t *harness.Trial) (report.Figures, error) {
	const cheapConns, busyConns = 16, 4
	cheap := calculations(false)
	generator, conns, err := t.Connect(cheapConns+busyConns, cheap, nil)
	if err != nil {
		return nil, err
	}
	figures, outcome, err := t.Drive(generator,
		load.Traffic{Conns: conns[:cheapConns], Script: cheap, Rate: 500},
		load.Traffic{Conns: conns[cheapConns:], Script: calculations(true)})
	if err != nil {
		return nil, err
	}
	figures.Set(busyFinished, float64(outcome.Tallies[1].Right)/outcome.Elapsed.Seconds())
	return figures, nil
}

// measureOverload first finds the server's capacity, with enough connections to fill the pool and too few to be shed.
func measureOverload(t *harness.Trial) (report.Figures, error) {
	generator, conns, err := t.Connect(256, calculations(false), nil)
	if err != nil {
		return nil, err
	}
	script := slowOrBusy()
	saturated, err := generator.Run(t.Duration/2, load.Traffic{Conns: conns[:64], Script: script})
	if err != nil {
		return nil, err
	}
	limit := float64(saturated.Tallies[0].Right) / saturated.Elapsed.Seconds()
	return withPeakGrowth(t, func() (report.Figures, error) {
		twice := load.Traffic{Conns: conns, Script: script, Rate: 2 * limit}
		figures, outcome, err := t.Time(generator, t.Duration, twice)
		if err != nil {
			return nil, err
		}
		tally := outcome.Tallies[0]
		figures.Set(capacity, limit)
		figures.Set(served, 100*figures[harness.Rate.Name]/limit)
		figures.Set(refused, 100*float64(tally.Refused)/float64(tally.Right+tally.Refused))
		return figures, nil
	})
}
