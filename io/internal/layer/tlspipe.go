package layer

import (
	"errors"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/hsha-go/hsha/internal/buffer"
)

// mostUnsealed bounds what crypto/tls may write that nobody asked for, such as answers to a flood of key updates.
const mostUnsealed = 1 << 20

var errTLSFlood = errors.New("tls: the peer asks for messages that it does not read")

// Addresses are those of a connection.
type Addresses interface {
	LocalAddr() net.Addr
	RemoteAddr() net.Addr
}

// A pipe is the net.Conn under a tls.Conn: memory on both sides, which the reactor fills and empties.
// Read blocks during the handshake, which has a goroutine of its own. Afterwards it returns a bare EAGAIN instead,
// the one error that crypto/tls does not remember.
type pipe struct {
	Addresses

	mu      sync.Mutex
	arrived sync.Cond
	in      []byte // whole records
	left    int    // of the first of them
	inErr   error  // what follows in
	out     *buffer.Buffer
	// waits is set during the handshake, and called before Read blocks.
	waits func()
}

// Read gives one record at a time, since crypto/tls keeps for good a buffer as large as its largest read.
func (p *pipe) Read(into []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.in) == 0 && p.inErr == nil && p.waits != nil {
		p.waits()
		p.arrived.Wait()
	}
	switch {
	case len(p.in) > 0:
		if p.left == 0 {
			p.left = recordSize(p.in)
		}
		n := copy(into, p.in[:min(p.left, len(p.in))])
		if p.in, p.left = p.in[n:], p.left-n; len(p.in) == 0 {
			p.in, p.left = nil, 0
		}
		return n, nil
	case p.inErr != nil:
		return 0, p.inErr
	}
	return 0, syscall.EAGAIN
}

// Write takes everything, because crypto/tls never recovers from a failed write. Back-pressure sits above it.
func (p *pipe) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.out != nil && len(p.out.B) > mostUnsealed {
		return 0, errTLSFlood
	}
	p.out = buffer.Append(p.out, data)
	return len(data), nil
}

func (p *pipe) takeOutput() *buffer.Buffer {
	p.mu.Lock()
	defer p.mu.Unlock()
	out := p.out
	p.out = nil
	return out
}

func (p *pipe) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
	p.arrived.Signal()
}

func (p *pipe) buffered() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.in)
}

func (p *pipe) Close() error {
	p.change(func() { p.in, p.inErr = nil, net.ErrClosed })
	return nil
}

// The session keeps the deadlines.

func (*pipe) SetDeadline(time.Time) error      { return nil }
func (*pipe) SetReadDeadline(time.Time) error  { return nil }
func (*pipe) SetWriteDeadline(time.Time) error { return nil }
