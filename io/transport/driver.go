package transport

import (
	"fmt"

	"github.com/hsha-go/hsha/internal/memnet"
	"github.com/hsha-go/hsha/io/poller"
)

// A driver does the I/O of connections, by readiness, by completion, with datagrams or in memory.
//
// It reports back through the connection's received, receivedEOF, failed and sent, asks readRoom before it reads,
// and keeps the flags inputWaiting and sending. Whenever it changes those outside these calls, it calls touch.
type driver interface {
	// attach starts reading. Even if it fails, release follows.
	attach(c *Conn) error
	// send offers output. The list is the driver's only during the call, the bytes until it reports them sent.
	send(c *Conn, pieces [][]byte)
	// await ends a turn's work on c: the driver is to go on reading, or not, and to finish what it is sending.
	await(c *Conn, read bool)
	closeWrite(c *Conn)
	// unacknowledged is how much sent output the peer has not taken.
	unacknowledged(c *Conn) int
	// release closes the socket, with a reset if asked, and ends all reports about c.
	release(c *Conn, reset bool)
}

// A socketDriver is the driver of a hub's stream connections.
type socketDriver interface {
	driver
	// accept calls the listener's admit, accepted and failed.
	accept(l *listener) (acceptor, error)
	// start is called once the hub has its loop.
	start() error
}

const memoryPoller = "memory"

// newBackEnd is called before the hub has a loop.
func newBackEnd(name string, h *hub) (poller.Poller, socketDriver, error) {
	var open func() (poller.Poller, error)
	switch name {
	case "epoll":
		open = poller.NewEpoll
	case "poll":
		open = poller.NewPoll
	case "select":
		open = poller.NewSelect
	case "uring":
		d, err := newUringDriver(h)
		if err != nil {
			return nil, nil, fmt.Errorf("start poller uring: %w", err)
		}
		return d.ring, d, nil
	case memoryPoller:
		return memnet.NewPoller(), &memoryDriver{hub: h}, nil
	default:
		return nil, nil, fmt.Errorf("unknown poller %q: want epoll, poll, select or uring", name)
	}
	p, err := open()
	if err != nil {
		return nil, nil, fmt.Errorf("start poller %s: %w", name, err)
	}
	return p, &readinessDriver{hub: h, edgeTriggered: p.EdgeTriggered()}, nil
}
