// Command bench builds hsha and its peers, measures them side by side, and writes tables and charts. See README.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hsha-go/hsha/bench/harness"
	"github.com/hsha-go/hsha/bench/report"
)

// suites lists every protocol's servers and workloads, in the report's order.
func suites() []harness.Suite {
	return []harness.Suite{
		netcalSuite(),
		httpSuite(),
		lookupSuite(),
		webLookupSuite(),
		proxySuite(),
		relaySuite(),
		webSocketSuite(),
	}
}

type options struct {
	runner                  harness.Runner
	workloads, servers      string
	levels                  []int
	list, reportOnly, serve bool
	buildOnly               bool
	address                 string
	pid                     int
}

func main() {
	// The load keeps its P while it waits. A fixed number also stops the runtime from following our pinning.
	runtime.GOMAXPROCS(4)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := parseFlags().run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() *options {
	o := &options{runner: harness.Runner{Progress: os.Stderr}}
	flag.StringVar(&o.workloads, "w", "", "`workloads` to run, as names or patterns with commas (default all)")
	flag.StringVar(&o.servers, "s", "", "`servers` to run, likewise (default each workload's own)")
	flag.IntVar(&o.runner.Rounds, "rounds", 5, "trials of each server")
	flag.DurationVar(&o.runner.Duration, "duration", 400*time.Millisecond,
		"measured time of a trial; sweeps take less and some workloads more")
	flag.Func("conns", "connection `counts` of the sweeps, with commas", o.addLevels)
	flag.StringVar(&o.runner.Out, "out", "out", "`folder` for results; the report covers all that it holds")
	flag.StringVar(&o.runner.Bin, "bin", "bin", "`folder` for the servers' binaries")
	flag.BoolVar(&o.runner.Profile, "profile", false, "write a CPU profile of each server's last round")
	flag.StringVar(&o.runner.Attach, "attach", "",
		"`command` to run while measuring, such as 'strace -c -f -p {server}' or 'perf record -g -p {load}'")
	flag.BoolVar(&o.serve, "serve", false, "only run the one chosen server, as the one chosen workload would")
	flag.StringVar(&o.address, "addr", "", "only run the load, against this loopback `address`; or where to -serve")
	flag.IntVar(&o.pid, "pid", 0, "the process that serves -addr, for its CPU time and memory")
	flag.BoolVar(&o.list, "list", false, "only list the workloads and servers")
	flag.BoolVar(&o.buildOnly, "build", false, "only build the servers")
	flag.BoolVar(&o.reportOnly, "report", false, "only rewrite the report from the results in -out")
	flag.Parse()
	return o
}

func (o *options) addLevels(list string) error {
	for field := range strings.SplitSeq(list, ",") {
		level, err := strconv.Atoi(strings.TrimSpace(field))
		if err != nil || level < 1 {
			return fmt.Errorf("%q is not a positive number", field)
		}
		o.levels = append(o.levels, level)
	}
	return nil
}

func (o *options) run(ctx context.Context) error {
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; choose workloads with -w", flag.Arg(0))
	case o.runner.Rounds < 1 || o.runner.Duration <= 0:
		return errors.New("-rounds and -duration must be positive")
	case o.list:
		return list(os.Stdout, suites())
	case o.reportOnly:
		return report.Write(o.runner.Out)
	}
	jobs, err := harness.Select(suites(), o.workloads, o.servers)
	if err != nil {
		return err
	}
	for i := range jobs {
		if jobs[i].Workload.Levels != nil && o.levels != nil {
			jobs[i].Workload.Levels = o.levels
		}
	}
	if err := errors.Join(os.MkdirAll(o.runner.Out, 0o755), os.MkdirAll(o.runner.Bin, 0o755)); err != nil {
		return err
	}
	switch {
	case o.serve && (len(jobs) != 1 || len(jobs[0].Servers) != 1):
		return errors.New("-serve needs one workload in -w and one server in -s")
	case o.serve:
		return o.runner.Serve(ctx, jobs[0].Workload, jobs[0].Servers[0], o.address)
	case o.address != "" && (len(jobs) != 1 || o.pid <= 0):
		return errors.New("-addr needs one workload in -w, and the server's -pid")
	case o.address != "":
		record, err := o.runner.Load(ctx, jobs[0].Workload, o.address, o.pid)
		if err != nil {
			return err
		}
		return show(record)
	}
	if err := o.build(ctx, jobs); err != nil || o.buildOnly {
		return err
	}
	return o.compare(ctx, jobs)
}

func (o *options) build(ctx context.Context, jobs []harness.Job) error {
	for _, job := range jobs {
		for _, server := range job.Servers {
			if err := o.runner.Build(ctx, server); err != nil {
				return err
			}
		}
	}
	return nil
}

// compare saves each workload as it ends, so an interrupted run keeps what it finished.
func (o *options) compare(ctx context.Context, jobs []harness.Job) error {
	var failures error
	for _, job := range jobs {
		record, err := o.runner.Run(ctx, job)
		if err != nil {
			return err
		}
		failures = errors.Join(failures, show(record))
		if o.runner.Profile || o.runner.Attach != "" {
			continue // an observed server is slower, so its figures must not replace honest ones
		}
		record.Command = o.commandFor(job.Workload)
		if err := record.Save(o.runner.Out); err != nil {
			return err
		}
	}
	return errors.Join(failures, report.Write(o.runner.Out))
}

// commandFor is the command that repeats one workload of this run.
func (o *options) commandFor(workload harness.Workload) string {
	command := fmt.Sprintf("go run . -w %s -rounds %d -duration %v", workload.Name, o.runner.Rounds, o.runner.Duration)
	if o.servers != "" {
		command += " -s '" + o.servers + "'"
	}
	if o.levels != nil && workload.Levels != nil {
		command += " -conns " + strings.ReplaceAll(strings.Trim(fmt.Sprint(o.levels), "[]"), " ", ",")
	}
	return command
}

// show prints a record, and returns an error if any of its trials failed.
func show(record *report.Record) error {
	fmt.Print("\n", record.Markdown())
	for _, series := range record.Series {
		if len(series.Failures) > 0 {
			return fmt.Errorf("%s has failed trials", record.Workload)
		}
	}
	return nil
}
