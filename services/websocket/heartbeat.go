package websocket

import (
	"errors"
	"net"
	"sync"
	"time"

	"github.com/hsha-go/hsha"
)

// pingsPerHeartbeat lets one ping be late and the next find out why, before the heartbeat is missed.
const pingsPerHeartbeat = 3

// A pinger gives a silent peer something to answer. It is a connection's state, and has no goroutine between pings.
type pinger struct {
	mu    sync.Mutex
	timer *time.Timer // nil once stopped
}

func (p *pinger) start(c *hsha.Conn, heartbeat time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.SetHeartbeat(heartbeat)
	p.timer = time.AfterFunc(heartbeat/pingsPerHeartbeat, func() { p.ping(c, heartbeat) })
}

func (p *pinger) ping(c *hsha.Conn, heartbeat time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.Backlog() > 0 {
		// A ping waits behind a slow handler or a long download. The peer cannot answer what it has not got, and if
		// it reads nothing, the write timeout says so.
		c.SetHeartbeat(heartbeat)
	} else if errors.Is(c.SendTag(nil, opPing), net.ErrClosed) {
		return
	}
	if p.timer != nil {
		p.timer.Reset(heartbeat / pingsPerHeartbeat)
	}
}

func (p *pinger) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
}
