package transport

import (
	"fmt"
	"sync"
	"time"

	"github.com/hsha-go/hsha/internal/fifo"
	"github.com/hsha-go/hsha/io/reactor"
	"github.com/hsha-go/hsha/io/socket"
	"github.com/hsha-go/hsha/session"
	"github.com/hsha-go/hsha/wake"
	"github.com/hsha-go/hsha/workers"
)

// A hub is one reactor's share of the server.
type hub struct {
	engine  *Engine
	number  int
	loop    *reactor.Loop
	sockets socketDriver
	pool    *workers.Pool
	results *wake.Queue[result]
	account session.Account
	env     *session.Env
	// openingEnv serves connections whose PROXY header or TLS handshake is not through: it has no hooks.
	openingEnv *session.Env

	sources  []source
	conns    []*Conn
	touched  fifo.Queue[*Conn] // may have jobs to start
	flushing fifo.Queue[*Conn] // may have output to write, or a new status

	handOff
	reclaimer
	handshakes

	readBuffer, plainBuffer []byte
	pieces                  [][]byte

	inTurn                      bool
	deafToNew, draining, forced bool

	stats     Stats
	statsMu   sync.Mutex
	published Stats
}

// A result is an event on its way to a connection's session, or a message on its way to many.
type result struct {
	conn     *Conn
	event    session.Event
	audience *audience
}

func newHub(e *Engine, number int) (*hub, error) {
	h := &hub{engine: e, number: number, pool: e.pool, account: session.Account{Budget: e.budget}}
	h.readBuffer, h.pieces = make([]byte, session.MaxRead), make([][]byte, 0, socket.MaxPieces)
	if h.pool == nil {
		h.pool = workers.NewInline(e.budget)
	}
	h.env = h.newEnv(e.config.Session)
	h.openingEnv = h.newEnv(openingConfig(e.config.Session))

	poller, sockets, err := newBackEnd(e.config.Poller, h)
	if err != nil {
		return nil, err
	}
	h.sockets = sockets
	h.loop, err = reactor.New(reactor.Options{Poller: poller, Epoch: e.epoch, EndTurn: h.endTurn})
	if err == nil {
		err = sockets.start()
	}
	if err != nil {
		return nil, fmt.Errorf("start reactor: %w", err)
	}
	h.results = wake.NewQueue[result](h.loop.Signal())
	h.reviewTimer, h.shedTimer = h.loop.NewTimer(h.review), h.loop.NewTimer(h.shed)
	h.reclaimTimer, h.handshakeTimer = h.loop.NewTimer(h.reclaim), h.loop.NewTimer(h.admitHandshakes)
	return h, nil
}

func (h *hub) newEnv(config session.Config) *session.Env {
	return &session.Env{
		Config: config, Account: &h.account,
		OnPanic: func(err *session.PanicError) { h.engine.panicked(nil, err) },
		OnPause: func() { h.stats.Pauses++ },
	}
}

func (h *hub) run() {
	err := h.loop.Run()
	h.results.Close()
	if err != nil {
		err = fmt.Errorf("reactor failed: %w", err)
		h.engine.failure.CompareAndSwap(nil, &err)
		for _, original := range h.stopListening() {
			_ = original.Close()
		}
		h.force()
		h.engine.Close()
	}
}

func (h *hub) now() session.Time { return h.loop.Now() }

// endTurn follows the loop's reads and timers with the rest of a turn's work.
func (h *hub) endTurn() (linger time.Duration) {
	h.recoverTurn()
	h.takeResults()
	h.dispatch()
	if h.letJobsRun() {
		h.loop.RunPosted()
		h.takeResults()
		h.dispatch()
	}
	h.flush()
	h.account.Publish()
	h.easeMemory()
	h.finishTurn()
	return h.lingerTime()
}

// recoverTurn notices a turn that user code cut short with runtime.Goexit, and looks at every connection again.
func (h *hub) recoverTurn() {
	if h.inTurn {
		for _, c := range h.conns {
			c.touch()
		}
	}
	h.inTurn = true
}

func (h *hub) flush() {
	if h.flushing.Len() == 0 {
		return
	}
	h.publishStats() // a peer that has its reply must find it counted
	for h.flushing.Len() > 0 {
		c := h.flushing.Pop()
		c.clear(inFlushing)
		c.settle()
	}
	h.submit()
}

func (h *hub) finishTurn() {
	h.scheduleReview()
	h.stats.LoopLag.observe(h.loop.Stalled(), 1)
	h.publishStats()
	h.inTurn = false
	switch {
	case h.draining && len(h.conns) == 0:
		h.loop.Stop()
	case h.letJobsRun() || h.touched.Len() > 0:
		h.loop.Signal().Raise()
	}
}

func (h *hub) publishStats() {
	h.statsMu.Lock()
	h.published = h.stats
	h.published.Listeners = len(h.sources)
	h.statsMu.Unlock()
}

func (h *hub) publishedStats() Stats {
	h.statsMu.Lock()
	defer h.statsMu.Unlock()
	stats := h.published
	stats.Wakeups, stats.Stalled = h.loop.Signal().Rings(), h.loop.Stalled()
	return stats
}

func (h *hub) describeConns() (infos []ConnInfo) {
	for _, c := range h.conns {
		if c.is(released) || c.site.packets {
			continue
		}
		load := c.session.Load()
		infos = append(infos, ConnInfo{
			ID: c.id, Remote: c.RemoteAddr().String(), Local: c.LocalAddr().String(), State: c.stateName(),
			Reactor: h.number, Requests: load.Requests, InputBytes: load.InputBytes, OutputBytes: load.OutputBytes,
			Idle: h.now() - c.session.Active(),
		})
	}
	return infos
}
