// Package transport moves bytes between sockets and sessions: it accepts, reads within budgets, hands jobs to the
// pool, writes, and closes.
//
// An [Engine] has one hub per reactor. A hub and its connections belong to that reactor's goroutine; only the
// exported methods of Engine, [Conn] and [Broadcast] may be called from elsewhere.
package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/internal/memnet"
	"github.com/hsha-go/hsha/session"
	"github.com/hsha-go/hsha/workers"
)

// Config is a server's settings, checked and with defaults filled in. Package hsha documents them.
type Config struct {
	Session             session.Config
	Service             workers.Service
	Workers, Reactors   int
	HashBalance         bool
	Poller              string
	MaxConns, MaxMemory int
	CancelAtEOF         bool
	TLS                 *tls.Config
	ProxyFrom           []netip.Prefix
	Logger              zerolog.Logger
}

// An Engine is a running server.
type Engine struct {
	config Config
	epoch  time.Time
	log    *logger
	budget *session.Budget
	pool   *workers.Pool // nil if inline
	// main accepts. With one reactor it is also the only one of serving.
	main    *hub
	serving []*hub
	hubs    []*hub

	lastID       atomic.Uint64
	open         atomic.Int64
	full         atomic.Bool  // a listener waits for a connection to close
	busyConns    atomic.Int64 // those with jobs out; counted only with Parallel
	lastHoard    atomic.Int64 // when a reactor last saw memory that a peer could free
	busy, panics atomic.Uint64
	handshakeCPU chan struct{}

	stopOnce sync.Once
	stopping chan struct{} // closed once the listeners are
	done     chan struct{} // closed once nothing runs
	failure  atomic.Pointer[error]
}

// Start starts the reactors. If the first listener is an in-memory one, the engine serves only such.
func Start(config Config, first net.Listener) (*Engine, error) {
	e := &Engine{
		config: config, epoch: time.Now(), log: newLogger(config.Logger), budget: session.NewBudget(config.MaxMemory),
		handshakeCPU: newHandshakeCPU(), stopping: make(chan struct{}), done: make(chan struct{}),
	}
	if _, ok := first.(*memnet.Listener); ok {
		e.config.Poller, e.config.Reactors, e.config.Session.Unbatched = memoryPoller, 1, true
	}
	e.completeService()
	if !config.Session.Inline {
		e.pool = workers.NewPool(config.Workers, e.budget)
	}
	err := e.makeHubs()
	var running sync.WaitGroup
	for _, h := range e.hubs {
		if err != nil {
			h.loop.Stop()
		}
		running.Go(h.run)
	}
	if err != nil {
		running.Wait()
		return nil, err
	}
	go e.finishAfter(&running)
	return e, nil
}

func (e *Engine) completeService() {
	service, hooks := &e.config.Service, &e.config.Session.Hooks
	service.Epoch, service.OnFailure = e.epoch, e.requestFailed
	e.log.traceFrames(service)
	if service.OnOpen != nil {
		*hooks |= session.OpenHook
	}
	if service.OnDrain != nil {
		*hooks |= session.DrainHook
	}
	if service.OnClose != nil {
		*hooks |= session.CloseHook
	}
}

func (e *Engine) makeHubs() error {
	count := e.config.Reactors
	if count > 1 {
		count++
	}
	for number := range count {
		h, err := newHub(e, number)
		if err != nil {
			return err
		}
		e.hubs = append(e.hubs, h)
	}
	e.main, e.serving = e.hubs[0], e.hubs[count-e.config.Reactors:]
	return nil
}

// Stats sums what the reactors last published.
func (e *Engine) Stats() Stats {
	total := Stats{Buffered: max(e.budget.Used(), 0), Busy: e.busy.Load(), Panics: e.panics.Load()}
	if e.pool != nil {
		total.Queued, total.Workers = e.pool.Waiting(), e.pool.Busy()
	}
	for _, h := range e.hubs {
		stats := h.publishedStats()
		total.Add(&stats)
	}
	return total
}

// Conns asks each reactor for its open connections.
func (e *Engine) Conns(ctx context.Context) ([]ConnInfo, error) {
	var all []ConnInfo
	for _, h := range e.hubs {
		conns, err := ask(ctx, h, h.describeConns)
		if err != nil {
			return nil, err
		}
		all = append(all, conns...)
	}
	slices.SortFunc(all, func(a, b ConnInfo) int { return cmp.Compare(a.ID, b.ID) })
	return all, nil
}

// ask runs f on a reactor and waits for its result. A reactor that has stopped gives the zero value.
func ask[T any](ctx context.Context, h *hub, f func() T) (result T, err error) {
	answer := make(chan T, 1)
	if !h.loop.Post(func() { answer <- f() }) {
		return result, nil
	}
	select {
	case result = <-answer:
		return result, nil
	case <-ctx.Done():
		return result, ctx.Err()
	}
}
