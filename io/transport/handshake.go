package transport

import (
	"crypto/tls"
	"errors"
	"runtime"
	"time"

	"github.com/hsha-go/hsha/internal/fifo"
	"github.com/hsha-go/hsha/io/reactor"
	"github.com/hsha-go/hsha/session"
)

const (
	// mostHandshakes bounds each reactor's handshake goroutines, and their memory.
	mostHandshakes = 1024
	// crowdedHandshake is how long a handshake may take while others wait for its place.
	crowdedHandshake = 2 * time.Second
	// cpuTenure is how long a handshake may keep its turn on the CPU. One that takes longer is blocked in a callback.
	cpuTenure = 20 * time.Millisecond
)

var errCrowdedOut = errors.New("too slow while other handshakes were waiting")

// handshakes is a hub's TLS handshakes, which run off the reactor.
type handshakes struct {
	queuedHandshakes  fifo.Queue[*Conn]
	startedHandshakes fifo.Queue[startedHandshake] // oldest first; may hold finished ones
	runningHandshakes int
	handshakeTimer    *reactor.Timer
}

type startedHandshake struct {
	conn *Conn
	at   session.Time
}

// newHandshakeCPU makes the semaphore that leaves Ps to the open connections during a storm of handshakes.
func newHandshakeCPU() chan struct{} {
	return make(chan struct{}, max(min(runtime.GOMAXPROCS(0), runtime.NumCPU())/2, 1))
}

func (c *Conn) receiveHandshake(data []byte) {
	h, l := c.site.hub, c.layers
	if l.tls == nil {
		pipe := newTLSPipe(c)
		l.tls = &tlsLayer{pipe: pipe, conn: tls.Server(pipe, h.engine.config.TLS)}
		h.queuedHandshakes.Push(c)
		defer h.admitHandshakes()
	}
	l.tls.pipe.feed(data)
	h.wokeOthers = true
}

func (h *hub) admitHandshakes() {
	for h.queuedHandshakes.Len() > 0 && h.runningHandshakes < mostHandshakes {
		if c := h.queuedHandshakes.Pop(); c.opening() {
			h.runningHandshakes++
			h.startedHandshakes.Push(startedHandshake{c, h.now()})
			h.wokeOthers = true
			go c.shakeHands()
		}
	}
	for h.startedHandshakes.Len() > 0 && !h.startedHandshakes.At(0).conn.opening() {
		h.startedHandshakes.Pop()
	}
	if h.queuedHandshakes.Len() == 0 || h.startedHandshakes.Len() == 0 {
		return
	}
	if oldest := h.startedHandshakes.At(0); h.now()-oldest.at >= crowdedHandshake {
		oldest.conn.failOpening(errCrowdedOut)
	} else {
		h.handshakeTimer.DueBy(oldest.at + crowdedHandshake)
	}
}

// shakeHands runs on a goroutine of its own. It holds a turn on the CPU except while it waits for the peer.
func (c *Conn) shakeHands() {
	h, t := c.site.hub, c.layers.tls
	endTurn := h.engine.takeHandshakeTurn()
	t.pipe.pause = func(wait func()) {
		endTurn()
		h.loop.Post(c.touch) // to send what the handshake wrote, and to read on
		wait()
		endTurn = h.engine.takeHandshakeTurn()
	}
	var err error
	returned := false
	defer func() {
		endTurn()
		if !returned {
			panicErr := session.NewPanicError(recover())
			h.engine.panicked(c, panicErr)
			err = panicErr
		}
		t.pipe.pause = nil
		h.loop.Post(func() { c.handshakeEnded(err) })
	}()
	err = t.conn.Handshake()
	returned = true
}

func (e *Engine) takeHandshakeTurn() (end func()) {
	e.handshakeCPU <- struct{}{}
	expiry := time.AfterFunc(cpuTenure, func() { <-e.handshakeCPU })
	return func() {
		if expiry.Stop() {
			<-e.handshakeCPU
		}
	}
}

func (c *Conn) handshakeEnded(err error) {
	h := c.site.hub
	h.runningHandshakes--
	defer h.admitHandshakes()
	if err != nil || !c.opening() {
		c.failOpening(err)
		return
	}
	c.touch()
	state := c.layers.tls.conn.ConnectionState()
	c.layers.tlsState = &state
	peerEnded := c.is(ended)
	c.clear(ended)
	c.establish()
	c.session.Lend(c.layers.tls.hasOutput())
	c.receiveRecords(nil)
	if peerEnded {
		c.endPlain()
	}
}
