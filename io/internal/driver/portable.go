package driver

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/io/reactor"
	"github.com/hsha-go/hsha/io/socket"
)

// A Net is the connections and goroutines that an engine's portable drivers share. Any goroutine may use it.
type Net struct {
	Budget *memory.Budget
	// AsksKernel lets the drivers use the descriptor beneath a connection, as only Linux can.
	AsksKernel bool

	conns   sync.Map // of *netConn, by the socket's fd
	lastFD  atomic.Int32
	running sync.WaitGroup
}

// Driver returns a reactor's portable driver, which serves any net.Conn. It can run beside another driver.
func (n *Net) Driver() Streams { return &portable{Net: n} }

// Wait is for once the reactors have ended. It returns when all is closed.
func (n *Net) Wait() { n.running.Wait() }

func (n *Net) add(conn net.Conn, options ListenOptions) Socket {
	c := newNetConn(n, conn, options)
	for {
		fd := n.lastFD.Add(1)
		if _, taken := n.conns.LoadOrStore(fd, c); !taken {
			return Socket{fd: fd, flags: onNet}
		}
	}
}

// of returns nil once the connection is released.
func (n *Net) of(c Conn) *netConn {
	found, _ := n.conns.Load(c.Socket().fd)
	conn, _ := found.(*netConn)
	return conn
}

// portable is the reactor's side of netConns. It never calls what may block.
type portable struct {
	*Net
	loop *reactor.Loop
}

// yardstick lets ReadBuffer say how much room there is. Nothing is written to it.
var yardstick [readBufferSize]byte

func roomOf(c Conn) int { return len(c.ReadBuffer(yardstick[:])) }

func (d *portable) Start(loop *reactor.Loop) error {
	d.loop = loop
	return nil
}

func (d *portable) Dial(ctx context.Context, address string, options ListenOptions) (
	s Socket, remote, local net.Addr, err error,
) {
	network, rest := socket.SplitAddress(address)
	conn, err := new(net.Dialer).DialContext(ctx, network, rest)
	if err != nil {
		return s, nil, nil, err
	}
	return d.add(conn, options), conn.RemoteAddr(), conn.LocalAddr(), nil
}

func (d *portable) Discard(s Socket) {
	conn, _ := d.conns.LoadAndDelete(s.fd)
	go conn.(*netConn).reset()
}

func (d *portable) Attach(c Conn) error {
	conn, ready := d.of(c), func() { d.Ready(c, 0) }
	conn.notify = func() { d.loop.Post(ready) }
	d.running.Go(conn.read)
	return nil
}

func (d *portable) Ready(c Conn, _ reactor.Events) {
	if conn := d.of(c); conn != nil {
		c.Touch()
		takeInput(c, &conn.in)
		reportOutput(c, &conn.out)
	}
}

func takeInput(c Conn, in *inbox) {
	data, waits, end := in.take(roomOf(c) > 0)
	if c.Socket().clear(inputWaiting); waits {
		c.Socket().set(inputWaiting)
	}
	if len(data) > 0 {
		c.Received(data)
	}
	if end != nil {
		if !errors.Is(end, io.EOF) {
			c.Failed(end)
		}
		endInput(c)
	}
}

// reportOutput calls output that is stuck in the outbox blocked, even with nothing behind it. The session then times
// the peer, and can be closed for the memory.
func reportOutput(c Conn, out *outbox) {
	s := c.Socket()
	switch full, stuck, err := out.state(); {
	case err != nil:
		s.clear(sending)
		c.Failed(err)
	case stuck && !s.is(sending):
		s.set(sending | onlyStuck)
		c.Sent(0, true)
	case !stuck && s.is(onlyStuck):
		s.clear(sending | onlyStuck)
		c.Sent(0, false)
	case !stuck && !full:
		s.clear(sending)
	}
}

func (d *portable) Send(c Conn, pieces [][]byte) {
	n, full, err := d.of(c).offer(pieces)
	if err != nil {
		c.Failed(err)
		return
	}
	if full {
		c.Socket().set(sending)
	}
	c.Sent(n, full)
}

func (d *portable) Await(c Conn, read bool) error {
	conn := d.of(c)
	if conn.readOn(roomOf(c)); read && c.Socket().is(inputWaiting) {
		conn.notify()
	}
	return nil
}

func (d *portable) Shut(c Conn, both bool) {
	if c.Socket().set(writeShut); both {
		d.of(c).ask(shutBoth)
	} else {
		d.of(c).ask(shutWrite)
	}
}

func (d *portable) Unread(c Conn) int {
	conn := d.of(c)
	if conn == nil || c.Socket().is(ended) {
		return 0
	}
	if conn.kernel != nil {
		return conn.in.unread() + conn.kernel.unread()
	}
	return conn.in.unread()
}

// Undelivered has to guess where no kernel can be asked. A closing connection then waits for its peer to close, for
// as long as a slow one might take over the latest output.
func (d *portable) Undelivered(c Conn) int {
	conn, s := d.of(c), c.Socket()
	if conn == nil {
		return 0
	}
	if conn.kernel != nil && s.is(ended) { // no Read is left to meet a reset, after which the kernel's count stands still
		conn.failOutput(conn.kernel.takeError())
	}
	held, unconfirmed := conn.out.held(time.Now())
	switch {
	case conn.kernel != nil && s.is(writeShut) && conn.halfCloser != nil: // the kernel counts the FIN
		return held + max(conn.kernel.unacknowledged()-1, 0)
	case conn.kernel != nil:
		return held + conn.kernel.unacknowledged()
	case s.is(writeShut) && !conn.local && roomOf(c) > 0: // the room ends with the input, also by close_notify
		return held + unconfirmed
	}
	return held
}

func (d *portable) Silence(c Conn) (quiet time.Duration, lost bool) {
	if conn := d.of(c); conn != nil && conn.kernel != nil {
		return conn.kernel.silence()
	}
	return 0, false
}

// LimitUnsent leaves the queue short: a Write that returns is the only sure sign of a slow peer's progress.
func (*portable) LimitUnsent(Conn, int) {}

func (d *portable) Release(c Conn, reset bool) {
	conn := d.of(c)
	d.conns.Delete(c.Socket().fd)
	c.Socket().clear(sending)
	if close(conn.in.next); reset {
		d.running.Go(conn.reset)
	} else {
		conn.ask(shutAll)
	}
}
