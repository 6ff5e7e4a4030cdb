package driver

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hsha-go/hsha/internal/memnet"
	"github.com/hsha-go/hsha/io/reactor"
)

// inMemory serves the connections of package hshatest.
type inMemory struct {
	loop   *reactor.Loop
	buffer []byte
	// network is the test's listener, which knows its back ends.
	network atomic.Pointer[memnet.Listener]

	mu    sync.Mutex     // for Dial
	pipes []*memnet.Pipe // by the socket's fd
}

func (d *inMemory) Start(loop *reactor.Loop) error {
	d.loop = loop
	return nil
}

// A memoryListener holds the pipes that its door has no room for yet.
type memoryListener struct {
	driver  *inMemory
	door    Door
	backlog []*memnet.Pipe
	retry   *reactor.Timer
}

func (d *inMemory) Listen(original net.Listener, door Door, _ ListenOptions) (Listener, error) {
	source, ok := original.(*memnet.Listener)
	if !ok {
		return nil, errors.New("a server is either under hshatest or on real sockets")
	}
	d.network.Store(source)
	l := &memoryListener{driver: d, door: door}
	l.retry = d.loop.NewTimer(l.Resume)
	source.Serve(func(pipe *memnet.Pipe) bool {
		return d.loop.Post(func() {
			l.backlog = append(l.backlog, pipe)
			l.Resume()
		})
	})
	return l, nil
}

func (l *memoryListener) Resume() {
	for d := l.driver; len(l.backlog) > 0 && l.door.Room() > 0; l.backlog = l.backlog[1:] {
		l.door.Accepted(d.add(l.backlog[0]), l.backlog[0].ClientAddr, netip.AddrPort{})
	}
	if len(l.backlog) > 0 {
		l.door.Crowded(len(l.backlog))
		l.retry.Reset(crowdedRetry)
	}
}

func (l *memoryListener) Stop() {
	for _, pipe := range l.backlog {
		pipe.Down.End(syscall.ECONNRESET)
	}
	l.backlog = nil
}

func (d *inMemory) Dial(ctx context.Context, address string, _ ListenOptions) (
	s Socket, remote, local net.Addr, err error,
) {
	network := d.network.Load()
	pipe, remote, err := network.Reach(ctx, address)
	if err != nil {
		return s, nil, nil, err
	}
	return d.add(pipe), remote, network.Addr(), nil
}

func (d *inMemory) add(pipe *memnet.Pipe) Socket {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pipes = append(d.pipes, pipe)
	return Socket{fd: int32(len(d.pipes) - 1)}
}

func (d *inMemory) pipe(c Conn) *memnet.Pipe {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.pipes[fdOf(c)]
}

func (d *inMemory) Attach(c Conn) error {
	d.pipe(c).OnChange(func() { d.pollSoon(c) })
	d.pollSoon(c)
	return nil
}

func (d *inMemory) pollSoon(c Conn) { d.loop.Post(func() { d.Ready(c, 0) }) }

func (d *inMemory) Ready(c Conn, _ reactor.Events) {
	pipe, s := d.pipe(c), c.Socket()
	if pipe == nil {
		return
	}
	c.Touch()
	if s.clear(sending | inputWaiting); pipe.WasReset() {
		c.Failed(syscall.ECONNRESET)
		pipe.Up.End(io.EOF)
	}
	for !s.is(ended) && pipe.Up.Readable() {
		into := c.ReadBuffer(d.buffer)
		if len(into) == 0 {
			s.set(inputWaiting)
			return
		}
		if n, err := pipe.Up.Read(into); err != nil {
			endInput(c)
		} else {
			c.Received(into[:n])
		}
	}
}

func (d *inMemory) Send(c Conn, pieces [][]byte) {
	total := 0
	for _, piece := range pieces {
		n := d.pipe(c).Down.Offer(piece)
		if total += n; n < len(piece) {
			c.Socket().set(sending)
			break
		}
	}
	if c.Sent(total, c.Socket().is(sending)); d.pipe(c).WasAbandoned() {
		d.pollSoon(c) // to hear of the reset
	}
}

func (d *inMemory) Await(c Conn, read bool) error {
	if read && c.Socket().is(inputWaiting) {
		d.pollSoon(c)
	}
	return nil
}

func (d *inMemory) Shut(c Conn, both bool) {
	if d.pipe(c).Down.End(io.EOF); both {
		d.pipe(c).Up.End(io.EOF)
		d.pollSoon(c)
	}
}

func (d *inMemory) Release(c Conn, reset bool) {
	if reset {
		d.pipe(c).Down.End(syscall.ECONNRESET)
	}
	d.Discard(*c.Socket())
}

func (d *inMemory) Discard(s Socket) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pipes[s.fd].Down.End(io.EOF)
	d.pipes[s.fd].Up.End(io.EOF)
	d.pipes[s.fd] = nil
}

// What a pipe holds stands for the peer's own buffers, so there is no kernel to ask.

func (*inMemory) Unread(Conn) int       { return 0 }
func (*inMemory) Undelivered(Conn) int  { return 0 }
func (*inMemory) LimitUnsent(Conn, int) {}
