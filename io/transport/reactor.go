package transport

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/hsha-go/hsha/internal/fifo"
	"github.com/hsha-go/hsha/internal/guard"
	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
	"github.com/hsha-go/hsha/internal/stats"
	"github.com/hsha-go/hsha/io/internal/driver"
	"github.com/hsha-go/hsha/io/internal/layer"
	"github.com/hsha-go/hsha/io/internal/sys"
	eventloop "github.com/hsha-go/hsha/io/reactor"
	"github.com/hsha-go/hsha/session"
	"github.com/hsha-go/hsha/wake"
)

// A reactor is one event loop, with its share of the connections.
type reactor struct {
	engine *Engine
	number int
	loop   *eventloop.Loop
	driver driver.Streams
	// portable serves the listeners that driver cannot.
	portable driver.Streams
	mailbox  *wake.Queue[handler.Message]

	conns     table
	endpoints endpoints
	listeners listeners
	changes   changes
	// A connection that something has happened to is in touched until its jobs have started, and then in unsettled.
	touched, unsettled fifo.Queue[*conn]

	dispatcher dispatcher
	keeper     keeper
	handshakes *layer.Handshakes
	counters   counters
	scratch    scratch
	stop       reactorStop
	inTurn     bool
	usesNet    bool // some of its I/O is done by goroutines
}

// scratch is memory that a connection uses only for the length of a call.
type scratch struct {
	pieces [][]byte
	plain  []byte
}

func (s *scratch) plaintext() []byte {
	if s.plain == nil {
		s.plain = make([]byte, handoff.MaxRead)
	}
	return s.plain
}

func newReactor(e *Engine, number int) (*reactor, error) {
	r := &reactor{engine: e, number: number, scratch: scratch{pieces: make([][]byte, 0, sys.MaxPieces)}}
	config := driver.Config{Name: e.config.Poller, Budget: e.budget, Net: e.net, Reactors: e.config.Reactors}
	streams, poller, err := driver.Open(config)
	if err != nil {
		return nil, err
	}
	r.driver, r.portable = streams, e.net.Driver()
	if r.loop, err = eventloop.New(eventloop.Options{Poller: poller, Epoch: e.epoch, EndTurn: r.endTurn}); err == nil {
		err = errors.Join(streams.Start(r.loop), r.portable.Start(r.loop))
	}
	if err != nil {
		return nil, fmt.Errorf("start reactor: %w", err)
	}
	_, tied := poller.(interface{ TiedToThread() })
	r.mailbox = wake.NewQueue[handler.Message](r.loop.Signal())
	r.dispatcher.init(e, r.loop, guard.Guard{Tied: tied})
	r.keeper.Account, r.keeper.timer = &memory.Account{Budget: e.budget}, r.loop.NewTimer(r.sweepMemory)
	cores := min(runtime.GOMAXPROCS(0), runtime.NumCPU()) / 2 / e.config.Reactors
	r.handshakes = layer.NewHandshakes(r.loop, r.keeper.Account, max(cores, 1))
	r.usesNet = e.config.Poller == driver.Portable
	return r, nil
}

func (r *reactor) run() {
	runningReactors.Add(1)
	err := r.loop.Run()
	runningReactors.Add(-1)
	if r.mailbox.Close(); err != nil {
		r.fail(fmt.Errorf("reactor failed: %w", err))
	}
}

// discard may be called from any goroutine.
func (r *reactor) discard(socket driver.Socket) {
	if socket.OnNet() {
		r.portable.Discard(socket)
	} else {
		r.driver.Discard(socket)
	}
}

func (r *reactor) now() mono.Time { return r.loop.Now() }

// endTurn follows the loop's reads and timers with the rest of a turn's work.
func (r *reactor) endTurn() (spin time.Duration) {
	r.recoverTurn()
	r.startJobs()
	if r.takeMessages(); r.touched.Len() > 0 { // requests were waiting for those results
		r.startJobs()
	}
	r.settleConns()
	r.shareMemory()
	r.finishTurn()
	if r.usesNet { // those goroutines need Go's poller, and the cores that spinning would take
		r.dispatcher.spinner.off = true
	}
	return r.dispatcher.prepareToWait(r.usesNet || r.endpoints.deferred > 0 || r.conns.serving > 0)
}

// recoverTurn notices a turn that user code cut short with runtime.Goexit, and looks at every connection again.
func (r *reactor) recoverTurn() {
	if r.inTurn {
		for c := range r.conns.all() {
			c.Touch()
		}
	}
	r.inTurn = true
}

// startJobs comes before anything is written, so that the workers can run meanwhile.
func (r *reactor) startJobs() {
	for r.touched.Len() > 0 {
		c := r.touched.Pop()
		c.in &^= inTouched
		c.unsettle()
		r.dispatcher.gather(c)
	}
	r.dispatcher.submit()
}

func (r *reactor) takeMessages() {
	r.loop.RunPosted()
	r.mailbox.Drain(func(m *handler.Message) {
		if m.Do != nil {
			m.Do()
			return
		}
		if m.Audience == nil {
			r.deliver(m.Conn, &m.Event)
			return
		}
		for _, handle := range m.Audience.Conns {
			m.Backlog = handle.Backlog()
			r.deliverToMember(handle, &m.Event)
		}
		m.Audience.Release()
	})
}

// deliverToMember writes a large broadcast at once. It would gain little from sharing a write, and a whole audience
// would hold the state of a busy session until the turn ends.
func (r *reactor) deliverToMember(handle *handler.Conn, event *handoff.Event) {
	const large = 16 << 10
	c := r.conns.find(handle)
	idle := c != nil && c.in&inUnsettled == 0 && c.session.Phase() == session.Open
	if r.deliver(handle, event); idle && len(event.Data.B) >= large {
		c.settle()
	}
}

func (r *reactor) deliver(handle *handler.Conn, event *handoff.Event) {
	c := r.conns.find(handle)
	if c == nil {
		if event.Kind == handoff.Pushed {
			event.Backlog.Release(event.Data, r.engine.budget)
		}
		return
	}
	if c.unsettle(); event.Kind == handoff.JobDone {
		r.dispatcher.finished(c, event.Job)
		r.counters.countJob(event.Job)
	}
	if c.session.Apply(event, r.now()) {
		r.dispatcher.woke = true
	}
	if event.Kind == handoff.JobDone && !c.endpoint.Inline && c.session.Waiting() {
		c.Touch()
	}
}

func (r *reactor) settleConns() {
	if r.unsettled.Len() > 0 {
		r.counters.publish() // a peer that has its reply must find it counted
	}
	for r.unsettled.Len() > 0 {
		c := r.unsettled.Pop()
		c.in &^= inUnsettled
		c.settle()
	}
}

func (r *reactor) finishTurn() {
	r.dispatcher.scheduleReview()
	r.counters.LoopLag.Observe(r.loop.Stalled(), 1)
	r.counters.publish()
	if r.inTurn = false; r.stop.begun {
		r.closeClients()
	}
	switch {
	case r.stop.begun && r.conns.empty() && len(r.listeners.open) == 0 &&
		(r.stop.forced || r.engine.allServed() && !r.handshakes.Running()):
		r.handshakes.Forget()
		r.loop.Stop()
	case r.touched.Len() > 0 || r.dispatcher.woke:
		r.loop.Signal().Raise()
	}
}

func (r *reactor) describeConns() (infos []stats.ConnInfo) {
	for c := range r.conns.all() {
		if c.released || c.endpoint.Datagrams {
			continue
		}
		load := c.session.Load()
		infos = append(infos, stats.ConnInfo{
			ID: c.handle.ID(), Remote: c.handle.RemoteAddr().String(), Local: c.handle.LocalAddr().String(),
			State: stateName(c.session.Phase(), load.Paused), Reactor: r.number, Requests: load.Requests,
			InputBytes: load.InputBytes, OutputBytes: load.OutputBytes, Idle: r.now() - load.Active,
		})
	}
	return infos
}

func stateName(phase session.Phase, paused bool) string {
	switch {
	case phase == session.Opening:
		return "handshake"
	case phase >= session.Lingering:
		return "lingering"
	case phase > session.Open:
		return "draining"
	case paused:
		return "paused"
	}
	return "open"
}
