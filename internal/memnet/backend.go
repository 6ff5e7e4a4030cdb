package memnet

import (
	"context"
	"net"
	"sync"
	"syscall"
)

// backlog is how many connections a back end takes before it has accepted any.
const backlog = 128

// A BackEnd is a [net.Listener] for the connections that the server dials.
type BackEnd struct {
	address  address
	arrivals chan *Conn
	closed   chan struct{}
	close    func()
}

type address string

func (address) Network() string  { return "memory" }
func (a address) String() string { return string(a) }

// BackEnd makes an address reachable, in place of any earlier back end there.
func (l *Listener) BackEnd(at string) *BackEnd {
	b := &BackEnd{address: address(at), arrivals: make(chan *Conn, backlog), closed: make(chan struct{})}
	b.close = sync.OnceFunc(func() { close(b.closed) })
	l.backEnds.Store(at, b)
	return b
}

// Reach is the server's dial.
func (l *Listener) Reach(ctx context.Context, at string) (*Pipe, net.Addr, error) {
	refused := &net.OpError{Op: "dial", Net: "memory", Addr: address(at), Err: syscall.ECONNREFUSED}
	found, _ := l.backEnds.Load(at)
	b, _ := found.(*BackEnd)
	if b == nil || b.isClosed() {
		return nil, nil, refused
	}
	pipe := newPipe()
	select {
	case b.arrivals <- NewConn(pipe, b.address):
		return pipe, b.address, nil
	case <-b.closed:
		return nil, nil, refused
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
}

func (b *BackEnd) isClosed() bool {
	select {
	case <-b.closed:
		return true
	default:
		return false
	}
}

// Accept waits for the server to dial.
func (b *BackEnd) Accept() (net.Conn, error) {
	select {
	case conn := <-b.arrivals:
		return conn, nil
	case <-b.closed:
		return nil, net.ErrClosed
	}
}

// Close refuses later connections, and closes those that were never accepted.
func (b *BackEnd) Close() error {
	for b.close(); ; {
		select {
		case conn := <-b.arrivals:
			_ = conn.Close()
		default:
			return nil
		}
	}
}

// Addr is the address that the back end was given.
func (b *BackEnd) Addr() net.Addr { return b.address }
