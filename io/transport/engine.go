// Package transport connects sockets to sessions, and sessions to the pool. It is a part of the engine, not of
// hsha's API.
//
// An [Engine] has reactors, a pool and a memory budget, and serves any number of protocols on them. Any goroutine may
// use it. A reactor, its parts and its connections belong to that reactor's goroutine; other goroutines know a
// connection only as a [handler.Conn].
package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/stats"
	"github.com/hsha-go/hsha/io/internal/driver"
	"github.com/hsha-go/hsha/workers"
)

// Config is an engine's settings, checked and with defaults filled in. A limit that is off is math.MaxInt.
// Package hsha documents them.
type Config struct {
	Workers, Reactors       int
	HashBalance             bool
	Poller                  string
	MaxConns, MaxConnsPerIP int
	MaxMemory               int
	Logger                  zerolog.Logger
	// InMemory makes the engine serve the listeners of package hshatest, and no others.
	InMemory bool
}

// A Protocol is how connections are served. Package hsha documents the fields.
type Protocol struct {
	handler.Protocol
	// Calls is set for a client's connection.
	Calls       Calls
	TLS         *tls.Config
	ProxyFrom   []netip.Prefix
	CancelAtEOF bool
	LogPayloads bool
	OnShutdown  func()
	BaseContext context.Context
}

// An Engine is a running server.
type Engine struct {
	config Config
	epoch  time.Time
	log    *logger
	budget *memory.Budget
	host   *handler.Host
	pool   *workers.Pool
	net    *driver.Net
	// The first reactor accepts. Alone it is also the only one of serving.
	reactors, serving []*reactor

	lastID    atomic.Uint64
	admission admission
	fairness  fairness
	stop      stopper
}

// Start starts the reactors.
func Start(config Config) (*Engine, error) {
	if config.InMemory {
		config.Poller, config.Reactors = driver.InMemory, 1
	}
	e := &Engine{config: config, epoch: time.Now(), log: newLogger(config.Logger)}
	e.budget = memory.NewBudget(config.MaxMemory)
	e.net = &driver.Net{Budget: e.budget, AsksKernel: config.Poller != driver.Portable}
	e.host = &handler.Host{Budget: e.budget, Epoch: e.epoch, OnFailure: e.log.requestFailed}
	e.pool = workers.NewPool(config.Workers, e.host)
	e.admission.maxConns, e.admission.maxPerIP = config.MaxConns, config.MaxConnsPerIP
	e.stop.begun, e.stop.done, e.stop.hooked = make(chan struct{}), make(chan struct{}), map[*Protocol]bool{}
	err := e.makeReactors()
	var running sync.WaitGroup
	for _, r := range e.reactors {
		if err != nil {
			r.loop.Stop()
		}
		running.Go(r.run)
	}
	if err != nil {
		running.Wait()
		return nil, err
	}
	go e.finishAfter(&running)
	return e, nil
}

func (e *Engine) makeReactors() error {
	count := e.config.Reactors
	if count > 1 {
		count++
	}
	for number := range count {
		r, err := newReactor(e, number)
		if err != nil {
			return err
		}
		e.reactors = append(e.reactors, r)
	}
	e.serving = e.reactors[count-e.config.Reactors:]
	return nil
}

func (e *Engine) main() *reactor { return e.reactors[0] }

// Register must be called before anything else is done with a protocol on this engine. Calls for one protocol must not
// overlap, and may be repeated.
func (e *Engine) Register(p *Protocol) {
	if p.LogPayloads && p.Handler != nil {
		e.log.tracePayloads(&p.Protocol)
		p.LogPayloads = false // done
	}
	if p.OnShutdown == nil {
		return
	}
	e.stop.mu.Lock()
	defer e.stop.mu.Unlock()
	switch known := e.stop.hooked[p]; {
	case known:
	case e.stop.hooksRun:
		go e.runHook(p.OnShutdown)
	default:
		e.stop.hooks = append(e.stop.hooks, p.OnShutdown)
	}
	e.stop.hooked[p] = true
}

// Counters returns what each reactor last published, and then what they have in common.
func (e *Engine) Counters() []stats.Counters {
	var all []stats.Counters
	for _, r := range e.reactors {
		all = append(all, r.counters.load(r.loop))
	}
	load := e.pool.Load()
	return append(all, stats.Counters{
		Buffered: max(e.budget.Used(), 0), Queued: load.Ready + load.Held, Workers: load.Busy,
		Busy: e.log.busy.Load(), Panics: e.log.panics.Load(), Timeouts: e.log.timeouts.Load(),
	})
}

// Conns asks each reactor for its open connections.
func (e *Engine) Conns(ctx context.Context) ([]stats.ConnInfo, error) {
	var all []stats.ConnInfo
	for _, r := range e.reactors {
		conns, err := ask(ctx, r, r.describeConns)
		if err != nil {
			return nil, err
		}
		all = append(all, conns...)
	}
	slices.SortFunc(all, func(a, b stats.ConnInfo) int { return cmp.Compare(a.ID, b.ID) })
	return all, nil
}

// ask runs f on a reactor and waits for its result. A reactor that has stopped gives the zero value.
func ask[T any](ctx context.Context, r *reactor, f func() T) (result T, err error) {
	answer := make(chan T, 1)
	if !r.loop.Post(func() { answer <- f() }) {
		return result, nil
	}
	select {
	case result = <-answer:
		return result, nil
	case <-ctx.Done():
		return result, ctx.Err()
	}
}
