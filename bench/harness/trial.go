package harness

import (
	"context"
	"crypto/tls"
	"net/netip"
	"runtime"
	"time"

	"github.com/hsha-go/hsha/bench/load"
	"github.com/hsha-go/hsha/bench/report"
)

// The figures that [Trial.Drive] takes. Requests and latencies are those of the first traffic.
var (
	CPUPerRequest = report.Metric{Name: "CPU per request", Unit: "µs"}
	Rate          = report.Metric{Name: "Requests", Unit: "1/s", HigherIsBetter: true}
	Median        = report.Metric{Name: "Median latency", Unit: "µs"}
	P99           = report.Metric{Name: "p99", Unit: "µs"}
	ServerCPU     = report.Metric{Name: "Server CPU", Unit: "% of a core"}
	LoadCPU       = report.Metric{Name: "Load CPU", Unit: "% of a core"}
)

const (
	warmUpShare = 4
	// settle lets a lingering server fall asleep, which brings its CPU clock up to date.
	settle = 2 * time.Millisecond
)

// A Trial is one measurement of one freshly started server.
type Trial struct {
	Addr netip.AddrPort
	// Conns is the level of a sweep.
	Conns int
	// Duration is how long to measure for.
	Duration time.Duration

	ctx        context.Context
	runner     *Runner
	server     *process
	ownCore    bool
	generators []*load.Generator
}

// Connect returns a new generator with so many connections, each of which has made one exchange of the script.
// They use TLS unless secure is nil, and are closed with the trial.
func (t *Trial) Connect(conns int, script *load.Script, secure *tls.Config) (*load.Generator, load.Group, error) {
	generator, err := load.New(load.Config{Server: t.Addr, Spin: t.ownCore, TLS: secure})
	if err != nil {
		return nil, nil, err
	}
	t.generators = append(t.generators, generator)
	group, err := generator.Connect(conns, script)
	return generator, group, err
}

// Drive warms the server up with the traffic, and then measures it for the trial's duration.
func (t *Trial) Drive(generator *load.Generator, traffic ...load.Traffic) (report.Figures, load.Outcome, error) {
	outcome, err := generator.Run(t.Duration/warmUpShare, traffic...)
	if err != nil {
		return nil, outcome, err
	}
	return t.Time(generator, t.Duration, traffic...)
}

// Time is Drive for any duration, and with no warm-up.
func (t *Trial) Time(
	generator *load.Generator, duration time.Duration, traffic ...load.Traffic,
) (report.Figures, load.Outcome, error) {
	var outcome load.Outcome
	cpu, err := t.Watch(func() (err error) {
		outcome, err = generator.Run(duration, traffic...)
		return err
	})
	if err != nil {
		return nil, outcome, err
	}
	tally, seconds := outcome.Tallies[0], outcome.Elapsed.Seconds()
	return report.Figures{
		CPUPerRequest.Name: Microseconds(cpu) / float64(max(tally.Right, 1)),
		Rate.Name:          float64(tally.Right) / seconds,
		Median.Name:        Microseconds(tally.Latency(50)),
		P99.Name:           Microseconds(tally.Latency(99)),
		ServerCPU.Name:     100 * cpu.Seconds() / seconds,
		LoadCPU.Name:       100 * outcome.Busy.Seconds() / seconds,
	}, outcome, nil
}

// Watch runs the measured part of a trial under the chosen observers, and returns the server's CPU time during it.
func (t *Trial) Watch(measured func() error) (cpu time.Duration, err error) {
	runtime.GC() // so that the runner does not collect while it measures
	stopObservers, err := t.observe()
	if err != nil {
		return 0, err
	}
	defer func() {
		if stopErr := stopObservers(); err == nil {
			err = stopErr
		}
	}()
	time.Sleep(settle)
	before, err := cpuTime(t.server.pid)
	if err != nil {
		return 0, err
	}
	if err := measured(); err != nil {
		return 0, err
	}
	time.Sleep(settle)
	after, err := cpuTime(t.server.pid)
	return after - before, err
}

// Memory is a server's resident memory, in bytes.
type Memory struct {
	// Anonymous leaves out the pages of the program's file.
	Anonymous float64
	// Peak is the most that has been resident since the server started.
	Peak float64
}

// Memory reads the memory of the server and its children.
func (t *Trial) Memory() (Memory, error) {
	anonymous, err := memory(t.server.pid, "RssAnon")
	if err != nil {
		return Memory{}, err
	}
	peak, err := memory(t.server.pid, "VmHWM")
	return Memory{Anonymous: anonymous, Peak: peak}, err
}

func (t *Trial) close() {
	for _, generator := range t.generators {
		generator.Close()
	}
}

// Microseconds keeps the fraction that time.Duration's method drops.
func Microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// Steady measures one kind of traffic on so many connections, or on a sweep's [Trial.Conns] if conns is 0.
func Steady(conns int, traffic load.Traffic) func(*Trial) (report.Figures, error) {
	return func(t *Trial) (report.Figures, error) {
		generator, group, err := t.Connect(max(conns, t.Conns), traffic.Script, nil)
		if err != nil {
			return nil, err
		}
		traffic.Conns = group
		figures, _, err := t.Drive(generator, traffic)
		return figures, err
	}
}
