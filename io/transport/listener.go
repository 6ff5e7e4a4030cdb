package transport

import (
	"context"
	"fmt"
	"hash/maphash"
	"io"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/internal/mono"
	"github.com/hsha-go/hsha/io/internal/driver"
	"github.com/hsha-go/hsha/session"
)

// listeners is the sources of connections and datagrams, which the first reactor has.
type listeners struct {
	open      []driver.Listener
	originals []io.Closer // the user's objects
	closed    bool
}

func (ls *listeners) resume() {
	for _, l := range ls.open {
		l.Resume()
	}
}

// add makes a source on the first reactor. If that fails, it closes the original.
func (e *Engine) add(original io.Closer, address net.Addr, open func(*reactor) (driver.Listener, error)) error {
	r, added := e.main(), false
	err, _ := ask(context.Background(), r, func() error {
		if r.listeners.closed {
			return nil
		}
		l, err := open(r)
		if added = err == nil; added {
			if closer, ok := l.(io.Closer); ok {
				original, r.usesNet = closer, true
			}
			r.listeners.open, r.listeners.originals = append(r.listeners.open, l), append(r.listeners.originals, original)
			r.counters.Listeners++
			r.counters.publish()
		}
		return err
	})
	if added {
		return nil
	}
	if _ = original.Close(); err != nil {
		return fmt.Errorf("serve %s: %w", address, err)
	}
	return fault.ErrServerClosed
}

func (p *Protocol) socketOptions() driver.ListenOptions {
	options := driver.ListenOptions{Unsent: narrowQueue, Opening: p.openingTime()}
	// A peer may vanish behind a write that the kernel took whole. Less than two minutes would cut keep-alive short.
	if p.WriteTimeout != mono.Never {
		options.Silence = max(p.WriteTimeout, 2*time.Minute)
	}
	return options
}

// Listen serves a protocol on a listener, from before it returns until the engine stops.
func (e *Engine) Listen(p *Protocol, original net.Listener) error {
	if test, ok := original.(interface{ OnIdle(func() bool) }); ok && e.config.InMemory {
		test.OnIdle(func() bool {
			acted, _ := ask(context.Background(), e.main(), e.main().dispatcher.reviewEarly)
			return acted
		})
	}
	return e.add(original, original.Addr(), func(r *reactor) (driver.Listener, error) {
		streams := r.driver
		if _, ok := original.(syscall.Conn); !ok && !e.config.InMemory {
			streams = r.portable
		}
		return streams.Listen(original, &door{engine: e, protocol: p, address: original.Addr()}, p.socketOptions())
	})
}

// A door admits the connections of one listener, and spreads them over the serving reactors.
type door struct {
	engine   *Engine
	protocol *Protocol
	address  net.Addr
	turn     int
}

func (d *door) Room() int { return d.engine.admission.room() }

func (d *door) Crowded(waiting int) {
	d.engine.log.full(d.engine.config.MaxConns)
	makeWay(d.engine.serving, waiting)
}

func (d *door) Failed(err error) { d.engine.log.acceptFailed(d.address, err) }

func (d *door) Accepted(socket driver.Socket, peer, local netip.AddrPort) {
	d.engine.admission.open.Add(1)
	r, key := d.choose(peer), endpointKey{protocol: d.protocol, listener: d.address, local: local, onNet: socket.OnNet()}
	if r == d.engine.main() {
		r.endpointFor(key).adopt(socket, peer)
	} else {
		r.adoptLater(key, socket, peer)
	}
}

// adoptLater may be called from any goroutine. Its own copy of the socket keeps the caller's off the heap.
func (r *reactor) adoptLater(key endpointKey, socket driver.Socket, peer netip.AddrPort) {
	if !r.loop.Post(func() { r.endpointFor(key).adopt(socket, peer) }) {
		r.discard(socket)
	}
}

var balanceSeed = maphash.MakeSeed()

func (d *door) choose(peer netip.AddrPort) *reactor {
	serving := d.engine.serving
	if d.engine.config.HashBalance && peer.IsValid() {
		return serving[maphash.Comparable(balanceSeed, peer.Addr())%uint64(len(serving))]
	}
	d.turn = (d.turn + 1) % len(serving)
	return serving[d.turn]
}

// ListenPackets is Listen for a datagram socket. Each sender gets a connection, which lasts for a silent second.
func (e *Engine) ListenPackets(stream *Protocol, original net.PacketConn) error {
	p := &Protocol{Protocol: stream.Protocol, BaseContext: stream.BaseContext}
	p.Codec, p.Datagrams, p.IdleTimeout = driver.PacketCodec(), true, time.Second
	p.Hooks, p.Farewell = 0, false
	// One failed datagram must not cost those behind it, which have nothing to do with it.
	p.OnError = func(c *handler.Conn, err error, request, reply []byte) ([]byte, bool) {
		if stream.OnError == nil {
			return nil, true
		}
		reply, _ = stream.OnError(c, err, request, reply)
		return reply, true
	}
	return e.add(original, original.LocalAddr(), func(r *reactor) (_ driver.Listener, err error) {
		var packets driver.Packets
		door := packetDoor{r.newEndpoint(p, original.LocalAddr())}
		if _, ok := original.(syscall.Conn); ok && e.config.Poller != driver.Portable {
			packets, err = driver.ListenPackets(r.loop, original, door, p.OneWay)
		} else {
			packets, err = e.net.ListenPackets(r.loop, original, door)
		}
		door.endpoint.driver = packets
		return packets, err
	})
}

type packetDoor struct{ endpoint *endpoint }

func (packetDoor) Takes(c driver.Conn) bool { return c.(*conn).session.Phase() == session.Open }

func (d packetDoor) Open(peer netip.AddrPort) driver.Conn {
	if d.endpoint.reactor.engine.budget.Full() {
		return nil
	}
	return d.endpoint.adopt(driver.Socket{}, peer)
}

func (d packetDoor) Dropped(count int, reason string) {
	r := d.endpoint.reactor
	r.counters.DroppedPackets += uint64(count)
	r.engine.log.dropped(d.endpoint.Local, r.counters.DroppedPackets, reason)
}
