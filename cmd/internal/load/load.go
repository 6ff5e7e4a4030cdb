// Package load puts NetCal load on a server, checks every reply and measures latency.
//
// Each connection is an hsha.Client on one of a few reactors, where each reply lets the next request go. A paced run
// has a goroutine that sends requests as they fall due. The caller's goroutine keeps the time and makes the reports.
package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/netcal"
)

// Config describes a run. Address, Conns and Duration are required.
type Config struct {
	Address string
	Dialer  netcal.Dialer
	Conns   int
	// Depth is the most requests in flight on a connection. The default is 1, or no limit in a paced run.
	Depth int
	// Rate, in requests a second over all connections, paces the run: latency then counts from the time a request was
	// due, so a stall cannot hide the requests that it held back. At 0, each reply lets the next request go.
	Rate float64
	// Duration is how long requests are sent. The run then waits for the replies that it is owed.
	Duration time.Duration
	// Timeout is how long a connection may wait without any reply before it is given up. The default is 10 s.
	Timeout time.Duration
	// Reconnect makes a lost connection dial again and resend what was unanswered, within Timeout.
	Reconnect bool
	// Progress, if set, is given the report so far every second, on the goroutine that called Run.
	Progress func(Report)
}

const (
	defaultTimeout = 10 * time.Second
	// lastCall lets a paced run send the requests that fell due in its final moments.
	lastCall = 100 * time.Millisecond
	// interruptGrace is how long an interrupted run waits for the replies in flight.
	interruptGrace = 2 * time.Second
	// parallelDials stays well under the shortest usual listen backlog.
	parallelDials = 32
	// reviewsPerTimeout keeps timers out of the cost of a request, and makes a timeout at most 5% late.
	reviewsPerTimeout = 20
)

// A run is what its connections share.
type run struct {
	Config
	script      *script
	tallies     []tally
	connections []*connection
	running     sync.WaitGroup // counts the connections that have not ended
	start       time.Time
	stopped     atomic.Bool   // no new request may be sent
	stopAt      time.Duration // valid once stopped is set
}

func (r *run) now() time.Duration { return time.Since(r.start) }

// Run connects, sends load for the duration or until ctx ends, and reports what came back. An error means that the
// run could not start; [Report.Err] says whether it went well.
func Run(ctx context.Context, config Config) (Report, error) {
	if config.Conns < 1 || config.Duration <= 0 || config.Depth < 0 || config.Timeout < 0 || !(config.Rate >= 0) {
		return Report{}, errors.New("load: Conns and Duration must be positive, and no setting negative")
	}
	config.Timeout = cmp.Or(config.Timeout, defaultTimeout)
	if config.Rate == 0 {
		config.Depth = max(config.Depth, 1)
	}
	r := &run{
		Config:  config,
		script:  newScript(),
		tallies: newTallies(min(config.Conns, runtime.GOMAXPROCS(0))),
	}
	var alarm *alarm
	if r.Rate > 0 {
		var err error
		if alarm, err = newAlarm(); err != nil {
			return Report{}, err
		}
		defer alarm.close()
	}
	hosts := make([]hsha.Server, len(r.tallies))
	for i := range hosts {
		hosts[i].Limits = hsha.Limits{MaxConns: hsha.Off, MaxMemory: hsha.Off} // the windows are the bound
		hosts[i].Logger = zerolog.Nop()
		defer func() { _ = hosts[i].Close() }()
	}
	for i := range r.Conns {
		r.connections = append(r.connections, newConnection(r, i, &hosts[i%len(hosts)], &r.tallies[i%len(hosts)]))
	}
	if err := r.connect(ctx); err != nil {
		return Report{}, err
	}
	r.drive(ctx, alarm)
	return r.report(), nil
}

// connect opens every connection before the clock starts.
func (r *run) connect(ctx context.Context) error {
	dialers, ctx := errgroup.WithContext(ctx)
	dialers.SetLimit(parallelDials)
	for _, c := range r.connections {
		dialers.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return c.client.Connect(ctx)
		})
	}
	return dialers.Wait()
}

// drive returns when every connection has finished or failed.
func (r *run) drive(ctx context.Context, alarm *alarm) {
	r.start = time.Now()
	if alarm != nil {
		var pacer sync.WaitGroup
		pacer.Go(func() { r.pace(alarm) })
		defer pacer.Wait()
		defer alarm.close()
	}
	for _, c := range r.connections {
		c.send()
	}
	finished := make(chan struct{})
	go func() {
		r.running.Wait()
		close(finished)
	}()
	r.supervise(ctx, finished)
}

// supervise reports progress, gives up on silent connections, and stops the sending when the time is up or ctx ends.
func (r *run) supervise(ctx context.Context, finished <-chan struct{}) {
	review := func(giveUp error) {
		for _, c := range r.connections {
			c.review(giveUp)
		}
	}
	stopSending := sync.OnceFunc(func() {
		r.stopAt = r.now()
		r.stopped.Store(true)
		review(nil)
	})
	sendFor := r.Duration
	if r.Rate > 0 {
		sendFor = min(sendFor, math.MaxInt64-lastCall) + lastCall
	}
	timeUp, everySecond, interrupted := time.After(sendFor-r.now()), time.Tick(time.Second), ctx.Done()
	reviews := time.Tick(max(r.Timeout/reviewsPerTimeout, time.Millisecond))
	var graceOver <-chan time.Time
	for {
		select {
		case <-finished:
			return
		case <-everySecond:
			if r.Progress != nil {
				r.Progress(r.report())
			}
		case <-reviews:
			review(nil)
		case <-timeUp:
			stopSending()
		case <-interrupted:
			stopSending()
			interrupted, graceOver = nil, time.After(interruptGrace)
		case <-graceOver:
			review(fmt.Errorf("still unanswered %v after the interruption", interruptGrace))
		}
	}
}
