package driver

import (
	"context"
	"errors"
	"io"
	"net"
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

type memoryListener struct {
	backlog
	driver *inMemory
}

func (d *inMemory) Listen(original net.Listener, door Door, _ ListenOptions) (Listener, error) {
	source, ok := original.(*memnet.Listener)
	if !ok {
		return nil, errors.New("a server is either under hshatest or on real sockets")
	}
	d.network.Store(source)
	l := &memoryListener{driver: d}
	l.init(d.loop, door, func() {})
	source.Serve(func(pipe *memnet.Pipe) bool {
		return d.loop.Post(func() { l.push(arrival{socket: d.add(pipe), peer: pipe.ClientAddr}) })
	})
	return l, nil
}

func (l *memoryListener) Stop() {
	for _, a := range l.waiting {
		l.driver.pipe(&a.socket).Down.End(syscall.ECONNRESET)
	}
	l.waiting = nil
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

func (d *inMemory) pipe(s *Socket) *memnet.Pipe {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.pipes[s.fd]
}

func (d *inMemory) Attach(c Conn) error {
	d.pipe(c.Socket()).OnChange(func() { d.pollSoon(c) })
	d.pollSoon(c)
	return nil
}

func (d *inMemory) pollSoon(c Conn) { d.loop.Post(func() { d.Ready(c, 0) }) }

func (d *inMemory) Ready(c Conn, _ reactor.Events) {
	pipe, s := d.pipe(c.Socket()), c.Socket()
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
		n := d.pipe(c.Socket()).Down.Offer(piece)
		if total += n; n < len(piece) {
			c.Socket().set(sending)
			break
		}
	}
	if c.Sent(total, c.Socket().is(sending)); d.pipe(c.Socket()).WasAbandoned() {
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
	pipe := d.pipe(c.Socket())
	if pipe.Down.End(io.EOF); both {
		pipe.Up.End(io.EOF)
		d.pollSoon(c)
	}
}

func (d *inMemory) Release(c Conn, reset bool) {
	if reset {
		d.pipe(c.Socket()).Down.End(syscall.ECONNRESET)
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
