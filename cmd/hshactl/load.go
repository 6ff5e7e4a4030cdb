package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/hsha-go/hsha/cmd/internal/load"
)

// Past these, the generator's own memory would be the thing under test.
const (
	maxLoadConns    = 1_000_000
	maxLoadInFlight = 10_000_000
)

func runLoad(ctx context.Context, inv *invocation) error {
	var config load.Config
	target := declareTarget(inv.flags)
	inv.flags.IntVar(&config.Conns, "conns", 16, "connections to open")
	inv.flags.IntVar(&config.Depth, "depth", 0,
		"the most requests in flight on each connection (default 1, or no limit with -rate)")
	inv.flags.Float64Var(&config.Rate, "rate", 0,
		"send this many `requests` a second in all, each timed from when it was due (default: unpaced)")
	inv.flags.DurationVar(&config.Duration, "duration", 10*time.Second, "how long to send")
	inv.flags.BoolVar(&config.Reconnect, "reconnect", false,
		"replace a lost connection and resend what was unanswered, within -timeout")
	asJSON := inv.flags.Bool("json", false, "print the report as one JSON object, and no progress")
	if err := inv.parse(); err != nil {
		return err
	}
	if err := checkLoadFlags(config); err != nil {
		return err
	}
	var err error
	if config.Dialer, err = target.dialer(); err != nil {
		return err
	}
	config.Address, config.Timeout = target.address, target.timeout
	progress := loadProgress{out: inv.stderr, inPlace: isTerminal(inv.stderr)}
	if !*asJSON {
		config.Progress = progress.show
	}

	ctx, restoreSignals := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer restoreSignals()
	context.AfterFunc(ctx, restoreSignals) // so that a second signal ends the program
	report, err := load.Run(ctx, config)
	progress.erase()
	if err != nil {
		return err
	}
	if *asJSON {
		err = json.NewEncoder(inv.stdout).Encode(report)
	} else {
		_, err = fmt.Fprint(inv.stdout, report)
	}
	if err != nil {
		return err
	}
	return report.Err()
}

func checkLoadFlags(config load.Config) error {
	switch {
	case config.Conns < 1 || config.Conns > maxLoadConns:
		return usagef("-conns must be from 1 to %d", maxLoadConns)
	case config.Depth < 0 || config.Depth > maxLoadInFlight/config.Conns:
		return usagef("-depth must be from 1 to %d with -conns %d", maxLoadInFlight/config.Conns, config.Conns)
	case config.Rate < 0 || math.IsNaN(config.Rate) || math.IsInf(config.Rate, 0):
		return usagef("-rate must be a positive number")
	case config.Duration <= 0:
		return usagef("-duration must be positive")
	}
	return nil
}

// loadProgress shows a line a second: over the previous one on a terminal, and below it elsewhere.
type loadProgress struct {
	out     io.Writer
	inPlace bool
	last    load.Report
}

func (p *loadProgress) show(report load.Report) {
	p.erase()
	perSecond := float64(report.Right-p.last.Right) / (report.Seconds - p.last.Seconds)
	fmt.Fprintf(p.out, "%3.0f s  %s/s  %s", report.Seconds, humanize.Comma(int64(perSecond+0.5)), report.Summary())
	if !p.inPlace {
		fmt.Fprintln(p.out)
	}
	p.last = report
}

func (p *loadProgress) erase() {
	if p.inPlace {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}
