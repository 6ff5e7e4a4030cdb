// Command syslog times the log server: beside rsyslog, through each sink, and through each query of hshactl.
// Run it in bench/ as "go run ./syslog". Every trial checks that each record arrived.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/hsha-go/hsha/bench/report"
)

var (
	perCPUSecond = report.Metric{Name: "Records per CPU-second", Unit: "1/s", HigherIsBetter: true}
	perSecond    = report.Metric{Name: "Records", Unit: "1/s", HigherIsBetter: true}
	peakMemory   = report.Metric{Name: "Peak memory", Unit: "MiB"}
	elapsed      = report.Metric{Name: "Time", Unit: "ms"}
	printed      = report.Metric{Name: "Printed", Unit: "records"}
)

// A bench is the settings of one run.
type bench struct {
	records, conns, rounds, hosts, rate int
	bin, only, postgres                 string
}

// A contender is one row of a table.
type contender struct {
	name  string
	role  report.Role
	trial func() (report.Figures, error)
}

func main() {
	var b bench
	workload := flag.String("w", "rsyslog", "the `workload`: rsyslog, files, tcp, relp, udp, sinks or queries")
	flag.IntVar(&b.records, "records", 1_000_000, "records in a trial")
	flag.IntVar(&b.conns, "conns", 4, "connections that share them")
	flag.IntVar(&b.rounds, "rounds", 5, "trials of each row")
	flag.IntVar(&b.hosts, "hosts", 50, "hosts that the records name")
	flag.IntVar(&b.rate, "rate", 100_000, "datagrams a second")
	flag.StringVar(&b.only, "s", "", "run only the rows whose names contain this `text`")
	flag.StringVar(&b.bin, "bin", "", "a `folder` that holds hshaserver and hshactl (default: build them)")
	flag.StringVar(&b.postgres, "postgres", "", "also time this scratch database, a `URL`; rows are added to it")
	flag.Parse()
	if err := b.run(*workload); err != nil {
		fmt.Fprintln(os.Stderr, "syslog:", err)
		os.Exit(1)
	}
}

func (b *bench) run(workload string) error {
	if b.conns < 1 || b.rounds < 1 || b.hosts < 1 || b.rate < 1 || b.records < b.conns {
		return errors.New("-conns, -rounds, -hosts and -rate must be positive, and -records at least -conns")
	}
	scratch, err := os.MkdirTemp("", "hsha-bench")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	if b.bin == "" {
		b.bin = scratch
		build := exec.Command("go", "build", "-o", b.bin, "./cmd/hshaserver", "./cmd/hshactl")
		build.Dir, build.Stderr = "..", os.Stderr
		if err := build.Run(); err != nil {
			return fmt.Errorf("building the programs: %w", err)
		}
	}
	switch intake := []report.Metric{perCPUSecond, perSecond, peakMemory}; workload {
	case "rsyslog":
		return b.compare(workload, "TCP to a text file; each batch is written and none is synced.", intake, b.rivals(false))
	case "files":
		return b.compare(workload, "TCP to 200 text files, by host; none is synced.", intake, b.rivals(true))
	case "tcp", "relp":
		return b.compare(workload, "TCP, forwarded to another hshaserver, whose CPU time is not counted.", intake,
			b.relays(workload))
	case "udp":
		about := fmt.Sprintf("UDP to a text file, evenly at %d datagrams a second.", b.rate)
		return b.compare(workload, about, intake, b.datagrams())
	case "sinks":
		return b.compare(workload, "CPU time includes a command's, but not PostgreSQL's.", intake, b.sinks())
	case "queries":
		queries, err := b.queries(scratch)
		if err != nil {
			return err
		}
		return b.compare(workload, "The whole run of hshactl logs.", []report.Metric{elapsed, printed}, queries)
	}
	return fmt.Errorf("unknown workload %q: want rsyslog, files, tcp, relp, udp, sinks or queries", workload)
}

// compare interleaves the contenders' trials and prints their table.
func (b *bench) compare(workload, about string, metrics []report.Metric, contenders []contender) error {
	contenders = slices.DeleteFunc(contenders, func(c contender) bool { return !strings.Contains(c.name, b.only) })
	if len(contenders) == 0 {
		return fmt.Errorf("no row's name contains %q", b.only)
	}
	record := report.Record{
		Workload: "syslog-" + workload, About: about, Metrics: metrics, Levels: []int{0},
		Method: fmt.Sprintf("%d records on %d connections. Rounds: %d.", b.records, b.conns, b.rounds),
	}
	for _, c := range contenders {
		record.Series = append(record.Series, report.Series{Server: c.name, Role: c.role})
	}
	for round := range b.rounds {
		for turn := range contenders {
			i := (turn + round) % len(contenders)
			figures, err := contenders[i].trial()
			if err != nil {
				return fmt.Errorf("%s: %w", contenders[i].name, err)
			}
			record.Series[i].Rounds = append(record.Series[i].Rounds, figures)
		}
	}
	fmt.Print(record.Markdown())
	return nil
}
