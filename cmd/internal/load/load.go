// Package load puts NetCal load on a server, checks every reply and measures latency.
//
// Each connection has a goroutine that reads and one that writes. A paced run has one more, which wakes the writers
// when requests fall due. They count into a few shared tallies, from which the caller's goroutine makes reports.
package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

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
)

// A run is what its connections share.
type run struct {
	Config
	script  *script
	tallies []tally
	start   time.Time
	stopped atomic.Bool   // no new request may be sent
	stop    chan struct{} // closed once stopped is set
	stopAt  time.Duration // valid once stopped is set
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
		stop:    make(chan struct{}),
	}
	var alarm *alarm
	if r.Rate > 0 {
		var err error
		if alarm, err = newAlarm(); err != nil {
			return Report{}, err
		}
		defer alarm.close()
	}
	sockets, err := r.connect(ctx)
	if err != nil {
		return Report{}, err
	}
	r.drive(ctx, sockets, alarm)
	return r.report(), nil
}

// connect opens every connection before the clock starts.
func (r *run) connect(ctx context.Context) ([]net.Conn, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	sockets := make([]net.Conn, r.Conns)
	var dialers sync.WaitGroup
	for first := range min(parallelDials, r.Conns) {
		dialers.Go(func() {
			for i := first; i < r.Conns && ctx.Err() == nil; i += parallelDials {
				var err error
				if sockets[i], err = r.Dialer.Connect(ctx, r.Address); err != nil {
					fail(err)
				}
			}
		})
	}
	dialers.Wait()
	if ctx.Err() == nil {
		return sockets, nil
	}
	for _, socket := range sockets {
		if socket != nil {
			_ = socket.Close()
		}
	}
	return nil, context.Cause(ctx)
}

// drive returns when every connection has finished or failed.
func (r *run) drive(ctx context.Context, sockets []net.Conn, alarm *alarm) {
	patience, giveUp := context.WithCancelCause(context.WithoutCancel(ctx))
	defer giveUp(nil)
	connections := make([]*connection, len(sockets))
	for i := range connections {
		connections[i] = newConnection(r, i)
	}
	r.start = time.Now()
	var running, pacer sync.WaitGroup
	for i, c := range connections {
		running.Go(func() { c.work(patience, sockets[i]) })
	}
	if alarm != nil {
		pacer.Go(func() { r.pace(alarm, connections) })
		defer pacer.Wait()
		defer alarm.close()
	}
	finished := make(chan struct{})
	go func() {
		running.Wait()
		close(finished)
	}()
	r.supervise(ctx, finished, giveUp)
}

// supervise reports progress, and stops the sending when the time is up or ctx ends.
func (r *run) supervise(ctx context.Context, finished <-chan struct{}, giveUp func(error)) {
	stopSending := sync.OnceFunc(func() {
		r.stopAt = r.now()
		r.stopped.Store(true)
		close(r.stop)
	})
	sendFor := r.Duration
	if r.Rate > 0 {
		sendFor = min(sendFor, math.MaxInt64-lastCall) + lastCall
	}
	timeUp, everySecond, interrupted := time.After(sendFor), time.Tick(time.Second), ctx.Done()
	var graceOver <-chan time.Time
	for {
		select {
		case <-finished:
			return
		case <-everySecond:
			if r.Progress != nil {
				r.Progress(r.report())
			}
		case <-timeUp:
			stopSending()
		case <-interrupted:
			stopSending()
			interrupted, graceOver = nil, time.After(interruptGrace)
		case <-graceOver:
			giveUp(fmt.Errorf("still unanswered %v after the interruption", interruptGrace))
		}
	}
}
