//go:build linux

// Package supervisor runs the program as several processes. The master holds the listening sockets and serves none of
// them; each child accepts from the same sockets, taking turns through shared memory, so a child's death resets no
// waiting connection. In the master one goroutine per child starts it, waits for it and starts it again.
package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/cmd/internal/admin"
	"github.com/hsha-go/hsha/cmd/internal/process"
	"github.com/hsha-go/hsha/cmd/internal/sockets"
)

const (
	// The wait before a restart doubles from firstBackoff to maxBackoff, and starts over once a child has lived
	// for steadyAge.
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 10 * time.Second
	steadyAge    = 10 * time.Second
	// statusTimeout keeps a health check within the second that probes usually allow.
	statusTimeout = 500 * time.Millisecond
	// forcePatience lets a child that is forced to stop log what it dropped, before it is killed.
	forcePatience = time.Second
)

// Config says what to supervise.
type Config struct {
	Children int
	// Binary is the program, for a system with no /proc.
	Binary string
	// Sockets must stay open until StopRestarting or Shutdown has been called.
	Sockets sockets.Set
	Log     zerolog.Logger
}

// A Master keeps its children running. Any goroutine may use it.
type Master struct {
	config  Config
	board   board
	boardFD int
	// restarting ends when children are no longer to be replaced.
	restarting     context.Context
	stopRestarting context.CancelFunc
	supervisors    sync.WaitGroup

	mu       sync.Mutex
	children []*child // by slot; nil while one is down
	departed admin.Status
	restarts int
}

type child struct {
	*process.Process
	*link
}

// Start launches the children and returns once all of them serve. If one cannot, it stops the rest and says why.
func Start(config Config) (*Master, error) {
	m := &Master{config: config, children: make([]*child, config.Children)}
	var err error
	if m.boardFD, m.board, err = createBoard(config.Children); err != nil {
		return nil, err
	}
	m.restarting, m.stopRestarting = context.WithCancel(context.Background())
	outcomes := make(chan error)
	for slot := range config.Children {
		m.supervisors.Go(func() {
			first, err := m.launch(slot)
			outcomes <- err
			if err == nil {
				m.supervise(slot, first)
			}
		})
	}
	for range config.Children {
		if outcome := <-outcomes; err == nil {
			err = outcome
		}
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.Background(), forcePatience)
		defer cancel()
		_ = m.Shutdown(ctx)
		return nil, err
	}
	return m, nil
}

func (m *Master) launch(slot int) (*child, error) {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	defer func() { _ = syscall.Close(ends[1]) }()
	conn, err := connOf(ends[0])
	if err != nil {
		return nil, err
	}
	launched, err := process.Launch(m.restarting, m.binary(), process.Inheritance{
		Sockets: m.config.Sockets, Files: map[string]int{linkFile: ends[1], boardFile: m.boardFD}, Child: slot + 1,
	})
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	c := &child{launched, newLink(conn)}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.children[slot] = c
	return c, nil
}

// binary is the master's own image, so that a restarted child is not a new release that was copied over the file.
func (m *Master) binary() string {
	const self = "/proc/self/exe"
	if _, err := os.Stat(self); err != nil {
		return m.config.Binary
	}
	return self
}

// supervise replaces the slot's child whenever it ends. The last one stays in the slot, for Shutdown.
func (m *Master) supervise(slot int, c *child) {
	log := m.config.Log.With().Int("process", slot+1).Logger()
	for backoff := firstBackoff; ; {
		born := time.Now()
		select {
		case <-m.restarting.Done():
			return
		case <-c.Done():
		}
		m.bury(slot, c)
		if time.Since(born) >= steadyAge {
			backoff = firstBackoff
		}
		level := zerolog.ErrorLevel
		if c.ExitCode() == 0 { // it was told to stop, perhaps by a signal that this process is about to see too
			level = zerolog.InfoLevel
		}
		log.WithLevel(level).Int("child", c.Pid).Str("cause", c.Ending()).Stringer("restart_in", backoff).
			Msg("process ended")
		for c = nil; c == nil; {
			select {
			case <-m.restarting.Done():
				return
			case <-time.After(backoff):
			}
			backoff = min(2*backoff, maxBackoff)
			var err error
			if c, err = m.launch(slot); err != nil && m.restarting.Err() == nil {
				log.Error().Err(err).Stringer("restart_in", backoff).Msg("process failed to start")
			}
		}
		m.mu.Lock()
		m.restarts++
		m.mu.Unlock()
		log.Info().Int("child", c.Pid).Msg("process restarted")
	}
}

// bury keeps the child's counters, since the sums must never fall.
func (m *Master) bury(slot int, c *child) {
	m.board.vacate(slot)
	last := c.close()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.children[slot] = nil
	m.departed.Add(&last.Stats)
	m.departed.Samples = admin.Combine(m.departed.Samples, last.Samples)
}

func (m *Master) present() []*child {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.children), func(c *child) bool { return c == nil })
}

// Pids lists the children that are running.
func (m *Master) Pids() (pids []int) {
	for _, c := range m.present() {
		pids = append(pids, c.Pid)
	}
	return pids
}

// Status sums the children's statistics. One that does not answer in time counts with its last, and as stalled.
func (m *Master) Status() admin.Status {
	ctx, cancel := context.WithTimeout(context.Background(), statusTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for _, c := range m.present() {
		asking.Go(func() { _, _ = c.ask(ctx, orderStatus) })
	}
	asking.Wait()

	m.mu.Lock()
	defer m.mu.Unlock()
	status := admin.Status{Stats: m.departed.Stats, Samples: m.departed.Samples, Restarts: m.restarts}
	for _, c := range m.children {
		if c != nil {
			stats := c.latest()
			status.Add(&stats.Stats)
			status.Samples = admin.Combine(status.Samples, stats.Samples)
			status.Processes++
		}
	}
	return status
}

// Conns lists the connections of all children.
func (m *Master) Conns(ctx context.Context) (all []admin.Conn, err error) {
	for _, c := range m.present() {
		heard, err := c.ask(ctx, orderConns)
		if heard.Error != "" {
			err = errors.New(heard.Error)
		}
		if err != nil && !errors.Is(err, errEnded) {
			return nil, fmt.Errorf("process %d: %w", c.Pid, err)
		}
		all = append(all, heard.Conns...)
	}
	return all, nil
}

// Reload passes SIGHUP on.
func (m *Master) Reload() {
	for _, c := range m.present() {
		c.Signal(syscall.SIGHUP)
	}
}

// StopRestarting ends the replacing of children. Once it returns, the master no longer uses the sockets.
func (m *Master) StopRestarting() {
	m.stopRestarting()
	m.supervisors.Wait()
}

// Shutdown has the children drain, and waits for them. If ctx ends first it forces them.
// It fails if any of them did not end cleanly.
func (m *Master) Shutdown(ctx context.Context) error {
	m.StopRestarting()
	failures := make([]error, m.config.Children)
	var stopping sync.WaitGroup
	for slot, c := range slices.Clone(m.children) { // only the supervisors wrote to it
		if c != nil {
			stopping.Go(func() {
				failures[slot] = c.stop(ctx)
				m.bury(slot, c)
			})
		}
	}
	stopping.Wait()
	return errors.Join(failures...)
}

func (c *child) stop(ctx context.Context) error {
	c.tell(orderDrain)
	select {
	case <-c.Done():
	case <-ctx.Done():
		c.tell(orderForce)
		kill := time.AfterFunc(forcePatience, func() { c.Signal(syscall.SIGKILL) })
		defer kill.Stop()
	}
	if c.ExitCode() != 0 {
		return fmt.Errorf("process %d: %s", c.Pid, c.Ending())
	}
	return nil
}
