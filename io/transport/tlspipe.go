package transport

import (
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/hsha-go/hsha/internal/buffer"
)

// mostUnsealed bounds what crypto/tls may write that nobody asked for, such as answers to a flood of key updates.
const mostUnsealed = 1 << 20

var errTLSFlood = errors.New("tls: the peer asks for messages that it does not read")

// A tlsPipe is the net.Conn under a tls.Conn: memory on both sides, which the reactor fills and empties.
// Read blocks during the handshake, which has a goroutine of its own. Afterwards it returns a bare EAGAIN instead,
// the one error that crypto/tls does not remember.
type tlsPipe struct {
	conn *Conn

	mu      sync.Mutex
	arrived sync.Cond
	in      []byte
	inErr   error // what follows in
	out     *buffer.Buffer
	// pause is set during the handshake. It runs wait, which blocks until there is input.
	pause func(wait func())
}

func newTLSPipe(c *Conn) *tlsPipe {
	p := &tlsPipe{conn: c}
	p.arrived.L = &p.mu
	return p
}

func (p *tlsPipe) Read(into []byte) (int, error) {
	if p.pause != nil && !p.readable() {
		p.pause(p.awaitInput)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case len(p.in) > 0:
		n := copy(into, p.in)
		if p.in = p.in[n:]; len(p.in) == 0 {
			p.in = nil
		}
		return n, nil
	case p.inErr != nil:
		return 0, p.inErr
	}
	return 0, syscall.EAGAIN
}

func (p *tlsPipe) readable() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.in) > 0 || p.inErr != nil
}

func (p *tlsPipe) awaitInput() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.in) == 0 && p.inErr == nil {
		p.arrived.Wait()
	}
}

// Write takes everything, because crypto/tls never recovers from a failed write. Back-pressure sits above it.
func (p *tlsPipe) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.out != nil && len(p.out.B) > mostUnsealed {
		return 0, errTLSFlood
	}
	p.out = buffer.Append(p.out, data)
	return len(data), nil
}

func (p *tlsPipe) takeOutput() *buffer.Buffer {
	p.mu.Lock()
	defer p.mu.Unlock()
	out := p.out
	p.out = nil
	return out
}

// feed copies data, for the handshake's goroutine.
func (p *tlsPipe) feed(data []byte) {
	p.change(func() { p.in = append(p.in, data...) })
}

// lend does not copy data. The reactor must read all of it, or cut the pipe, before it reuses the memory.
func (p *tlsPipe) lend(data []byte) { p.in = data }

func (p *tlsPipe) end() { p.change(func() { p.inErr = io.EOF }) }

func (p *tlsPipe) cut() { p.change(func() { p.in, p.inErr = nil, net.ErrClosed }) }

func (p *tlsPipe) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
	p.arrived.Signal()
}

func (p *tlsPipe) buffered() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.in)
}

func (p *tlsPipe) LocalAddr() net.Addr  { return p.conn.LocalAddr() }
func (p *tlsPipe) RemoteAddr() net.Addr { return p.conn.RemoteAddr() }

// The session closes the socket and keeps the deadlines.

func (*tlsPipe) Close() error                     { return nil }
func (*tlsPipe) SetDeadline(time.Time) error      { return nil }
func (*tlsPipe) SetReadDeadline(time.Time) error  { return nil }
func (*tlsPipe) SetWriteDeadline(time.Time) error { return nil }
