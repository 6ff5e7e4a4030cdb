// Package crowd plays slow and stalled peers against a server, over real sockets, for tests and benchmarks.
// The server runs [Handler] or [HTTPHandler].
package crowd

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A Target is a server, and how to speak to it.
type Target struct {
	Address string
	TLS     *tls.Config // or nil
	HTTP    bool
	// Wide leaves the receive buffer to the kernel. With Dial's, a peer that is 100 ms away gets under 1 MB/s.
	Wide bool
}

// An Act is what one peer does. Its connection stays open afterwards.
type Act func(*Peer) error

// A Peer is one connection of a crowd.
type Peer struct {
	target  Target
	socket  net.Conn
	conn    net.Conn // the socket, or TLS over it
	reader  *bufio.Reader
	hurried <-chan struct{}
}

// Dial connects with the receive buffer and segment size of a real link. Loopback's own would swallow a slow peer's
// whole reply.
func Dial(ctx context.Context, address string) (net.Conn, error) {
	dialer := net.Dialer{KeepAlive: -1, Control: narrow}
	return dialer.DialContext(ctx, "tcp", address)
}

// A Crowd is peers that all do the same.
type Crowd struct {
	hurry, leave context.CancelFunc
	done         chan struct{}
	failed       atomic.Int64
	failure      atomic.Pointer[error]
}

// Gather starts count peers. They leave when ctx ends.
func (t Target) Gather(ctx context.Context, count int, act Act) *Crowd {
	c := &Crowd{done: make(chan struct{})}
	ctx, c.leave = context.WithCancel(ctx)
	hurried, hurry := context.WithCancel(ctx)
	c.hurry = hurry
	dial := Dial
	if t.Wide {
		dial = func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	var acting sync.WaitGroup
	// More at once would overflow the listener's queue, and the kernel's retries would set the pace.
	dialling := make(chan struct{}, 256)
	for range count {
		acting.Go(func() {
			dialling <- struct{}{}
			socket, err := dial(ctx, t.Address)
			if <-dialling; err == nil {
				context.AfterFunc(ctx, func() {
					_ = socket.(*net.TCPConn).SetLinger(0) // leaves no port in TIME_WAIT for the next crowd
					_ = socket.Close()
				})
				p := &Peer{target: t, socket: socket, conn: socket, hurried: hurried.Done()}
				if t.TLS != nil {
					p.conn = tls.Client(socket, t.TLS)
				}
				p.reader = bufio.NewReaderSize(p.conn, 512)
				err = act(p)
			}
			if err != nil {
				c.failed.Add(1)
				c.failure.CompareAndSwap(nil, &err)
			}
		})
	}
	go func() {
		acting.Wait()
		close(c.done)
	}()
	return c
}

// Done is closed once every peer's act has ended.
func (c *Crowd) Done() <-chan struct{} { return c.done }

// Hurry makes the slow peers go at full speed from now on.
func (c *Crowd) Hurry() { c.hurry() }

// Wait returns, once the acts have ended, how many failed and why the first did.
func (c *Crowd) Wait() error {
	if <-c.done; c.failed.Load() > 0 {
		return fmt.Errorf("%d peers failed, the first with: %w", c.failed.Load(), *c.failure.Load())
	}
	return nil
}

// Leave resets the connections.
func (c *Crowd) Leave() {
	c.leave()
	<-c.done
}

// Visit has one fresh client do an act, and returns how long that took, connecting included.
func (t Target) Visit(ctx context.Context, act Act) (time.Duration, error) {
	start := time.Now()
	c := t.Gather(ctx, 1, act)
	defer c.Leave()
	err := c.Wait()
	return time.Since(start), err
}

// pause reports false if the peer is to hurry instead.
func (p *Peer) pause(until time.Time) bool {
	select {
	case <-p.hurried:
		return false
	case <-time.After(time.Until(until)):
		return true
	}
}
