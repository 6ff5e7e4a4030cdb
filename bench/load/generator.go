// Package load is the load generator: one edge-triggered epoll loop that sends prepared requests, checks every reply
// and allocates nothing per request. It knows no protocol, only a [Script]. One goroutine owns a [Generator].
package load

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hsha-go/hsha/bench/rawio"
)

const (
	// patience is how long replies may stay owed with no byte arriving.
	patience = 10 * time.Second
	// connectBatch keeps the listener's backlog from overflowing, which would cost a second per lost SYN.
	connectBatch = 100
	timerEvent   = -1
)

// Config says where and how a [Generator] connects.
type Config struct {
	// Server must be an IPv4 loopback address.
	Server netip.AddrPort
	// Spin polls instead of sleeping, so that the server never pays for waking the load. It needs a core of its own.
	Spin bool
	// TLS, if set, secures the connections that Connect makes.
	TLS *tls.Config
}

// A Generator holds connections to one server and runs traffic on them.
type Generator struct {
	config       Config
	epoll, timer int
	alarm        time.Duration // when the timer is set to fire
	epoch        time.Time
	conns        []*conn // indexed by the epoll event's data
	dialed       int
	events       []unix.EpollEvent
	buffer       []byte
}

// A Group is some of a generator's connections.
type Group []*conn

// New returns a generator with no connections.
func New(config Config) (*Generator, error) {
	if address := config.Server.Addr(); !address.Is4() || !address.IsLoopback() {
		return nil, fmt.Errorf("load: %s is not an IPv4 loopback address", config.Server)
	}
	g := &Generator{
		config: config, epoch: time.Now(), events: make([]unix.EpollEvent, 1024), buffer: make([]byte, 256<<10),
	}
	var epollErr, timerErr error
	g.epoll, epollErr = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	// Unlike a timeout, a timerfd has no slack, which paced requests would count as latency.
	g.timer, timerErr = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC)
	if err := errors.Join(epollErr, timerErr, rawio.Watch(g.epoll, g.timer, timerEvent)); err != nil {
		g.Close()
		return nil, fmt.Errorf("load: %w", err)
	}
	return g, nil
}

// Connect opens connections and makes one exchange of the script on each, so the server has accepted them all.
func (g *Generator) Connect(count int, greeting *Script) (Group, error) {
	group := g.add(count)
	for batch := range slices.Chunk(group, connectBatch) {
		for _, c := range batch {
			if err := g.dial(c); err != nil {
				return nil, err
			}
			if g.config.TLS != nil {
				if err := c.secure(g.config.TLS); err != nil {
					return nil, err
				}
			}
		}
		if _, err := g.Run(0, Traffic{Conns: batch, Script: greeting}); err != nil {
			return nil, err
		}
	}
	return group, nil
}

// Transient returns connections that are opened anew for each request and closed after its reply.
// Their traffic must be unpaced and one request deep.
func (g *Generator) Transient(count int) Group {
	group := g.add(count)
	for _, c := range group {
		c.transient = true
	}
	return group
}

// Close resets the connections, which leaves none in TIME_WAIT for the next trial to step over.
func (g *Generator) Close() {
	for _, c := range g.conns {
		if c.fd >= 0 {
			_ = unix.SetsockoptLinger(c.fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
			c.close()
		}
	}
	_ = unix.Close(g.timer)
	_ = unix.Close(g.epoll)
}

// Run sends the traffic for the duration and then waits for every reply, so the server's work between the call and
// the return is exactly the requests counted. With a duration of 0, each connection sends its first requests only.
// A wrong, missing or unasked reply is an error, after which the generator can only be closed.
func (g *Generator) Run(duration time.Duration, traffic ...Traffic) (Outcome, error) {
	flows := make([]*flow, len(traffic))
	for i := range traffic {
		flows[i] = newFlow(traffic[i])
	}
	cpuBefore, start := processCPU(), g.now()
	for _, f := range flows {
		if err := g.begin(f, start, start+duration); err != nil {
			return Outcome{}, err
		}
	}
	spun, err := g.loop(flows)
	outcome := Outcome{Elapsed: g.now() - start, Busy: processCPU() - cpuBefore}
	if g.config.Spin {
		outcome.Busy = outcome.Elapsed - spun
	}
	for _, f := range flows {
		outcome.Tallies = append(outcome.Tallies, f.tally)
	}
	return outcome, err
}

// loop serves the flows to their end, and returns the time that it spent polling in vain.
func (g *Generator) loop(flows []*flow) (spun time.Duration, err error) {
	for heard := g.now(); ; {
		now := g.now()
		wake, owed := never, 0
		for _, f := range flows {
			due, err := g.sendDue(f, now)
			if err != nil {
				return 0, err
			}
			if due <= f.end {
				wake = min(wake, due)
			}
			owed += f.owed
		}
		switch {
		case owed == 0 && wake == never:
			return spun, nil
		case owed == 0:
			heard = now
		case now-heard > patience:
			return 0, fmt.Errorf("%d replies did not come within %v", owed, patience)
		}
		events, err := g.wait(min(wake, now.Truncate(time.Second)+time.Second))
		if err != nil {
			return 0, fmt.Errorf("waiting for replies: %w", err)
		}
		if len(events) == 0 && g.config.Spin {
			spun += g.now() - now
		}
		for _, event := range events {
			if event.Fd == timerEvent {
				continue
			}
			heard = now
			if err := g.serve(g.conns[event.Fd], event.Events); err != nil {
				return 0, fmt.Errorf("connection %d: %w", event.Fd, err)
			}
		}
	}
}

func (g *Generator) wait(until time.Duration) ([]unix.EpollEvent, error) {
	if g.config.Spin {
		return rawio.Wait(g.epoll, g.events, 0)
	}
	if until != g.alarm {
		g.alarm = until
		setting := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(until-g.now(), 1)))}
		if err := unix.TimerfdSettime(g.timer, 0, &setting, nil); err != nil {
			return nil, err
		}
	}
	return rawio.Wait(g.epoll, g.events, -1)
}

func (g *Generator) add(count int) Group {
	first := len(g.conns)
	for i := range count {
		g.conns = append(g.conns, &conn{id: first + i, fd: -1})
	}
	return slices.Clone(g.conns[first:])
}

func (g *Generator) now() time.Duration { return time.Since(g.epoch) }

func processCPU() time.Duration {
	var spec unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &spec) // a process can always read its own clock
	return time.Duration(spec.Nano())
}
