// Package memnet is a network made of memory, on which package hshatest runs the real engine. It waits only on
// channels and condition variables, so testing/synctest can tell when everything has settled.
package memnet

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
)

// A Listener hands new pipes to one server. Any goroutine may use it.
type Listener struct {
	mu     sync.Mutex
	adopt  func(*Pipe) bool
	idle   func() bool
	dialed uint16

	backEnds sync.Map // of *BackEnd, by address
}

// The addresses are from TEST-NET-1, which is reserved for examples.
var (
	serverAddr = netip.MustParseAddrPort("192.0.2.1:8888")
	clientIP   = netip.MustParseAddr("192.0.2.2")
)

// Serve makes Dial pass each new pipe to adopt, which reports whether it took it.
func (l *Listener) Serve(adopt func(*Pipe) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.adopt = adopt
}

// OnIdle sets what Idle calls.
func (l *Listener) OnIdle(f func() bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.idle = f
}

// Idle tells the server that every goroutine is blocked, so that it does now what it would do once a handler has
// run for a moment. It reports whether there was anything to do.
func (l *Listener) Idle() bool {
	l.mu.Lock()
	idle := l.idle
	l.mu.Unlock()
	return idle != nil && idle()
}

// Dial connects to the server, from a standard address if from is the zero value.
func (l *Listener) Dial(from netip.Addr) (*Pipe, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dialed++
	pipe := newPipe()
	pipe.ClientAddr = netip.AddrPortFrom(cmp.Or(from, clientIP), l.dialed)
	if l.adopt == nil || !l.adopt(pipe) {
		return nil, errors.New("connection refused: the server is not listening")
	}
	return pipe, nil
}

// Accept fails: only the engine can serve a Listener.
func (*Listener) Accept() (net.Conn, error) { return nil, errors.ErrUnsupported }

// Close makes Dial fail.
func (l *Listener) Close() error {
	l.Serve(nil)
	return nil
}

// Addr is the same for every Listener.
func (*Listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(serverAddr) }

// A Pipe is one connection. Any goroutine may use it.
type Pipe struct {
	ClientAddr netip.AddrPort
	// Up runs from the client to the server, and Down back.
	Up, Down Stream

	reset, abandoned atomic.Bool
	onChange         atomic.Pointer[func()]
}

func newPipe() *Pipe {
	p := new(Pipe)
	p.Up.changed.L, p.Down.changed.L = &p.Up.mu, &p.Down.mu
	return p
}

// OnChange sets how the server hears of Notify.
func (p *Pipe) OnChange(f func()) { p.onChange.Store(&f) }

// Notify is called by the client after it has used either stream.
func (p *Pipe) Notify() {
	if f := p.onChange.Load(); f != nil {
		(*f)()
	}
}

// Reset is the client's abrupt close.
func (p *Pipe) Reset() { p.reset.Store(true) }

// Abandon says that the client will read no more.
func (p *Pipe) Abandon() { p.abandoned.Store(true) }

// WasAbandoned reports whether Abandon was called.
func (p *Pipe) WasAbandoned() bool { return p.abandoned.Load() }

// WasReset reports whether Reset was called, or output waits for a client that has left.
func (p *Pipe) WasReset() bool {
	return p.reset.Load() || p.WasAbandoned() && p.Down.Readable() && !p.Down.Ended()
}
