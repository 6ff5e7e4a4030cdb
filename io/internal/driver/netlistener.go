package driver

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/io/reactor"
)

const (
	// A failed Accept is tried again after acceptRetry.
	acceptRetry = 50 * time.Millisecond
	// addressPatience is how long the next Accept waits for a connection that must read to know its addresses.
	// A stop waits for lastAddresses.
	addressPatience = 10 * time.Millisecond
	lastAddresses   = 250 * time.Millisecond
)

// An arrival is a connection that its door has yet to take.
type arrival struct {
	socket      Socket
	peer, local netip.AddrPort
}

// A backlog stands for the kernel's, where a listener cannot be told to wait.
type backlog struct {
	door    Door
	waiting []arrival
	retry   *reactor.Timer
	onTaken func()
}

func (b *backlog) init(loop *reactor.Loop, door Door, onTaken func()) {
	b.door, b.retry, b.onTaken = door, loop.NewTimer(b.Resume), onTaken
}

func (b *backlog) push(a arrival) {
	b.waiting = append(b.waiting, a)
	b.Resume()
}

func (b *backlog) pop() {
	a := b.waiting[0]
	b.waiting = b.waiting[1:]
	b.door.Accepted(a.socket, a.peer, a.local)
	b.onTaken()
}

func (b *backlog) Resume() {
	for len(b.waiting) > 0 && b.door.Room() > 0 {
		b.pop()
	}
	if len(b.waiting) > 0 {
		b.door.Crowded(len(b.waiting))
		b.retry.Reset(crowdedRetry)
	}
}

// A netListener accepts on a goroutine of its own, one connection ahead of its door.
type netListener struct {
	backlog
	stopped bool // the reactor's

	driver   *portable
	original net.Listener
	options  ListenOptions

	ahead   atomic.Int64  // connections that the door has yet to take
	taken   chan struct{} // says that it took one
	closing chan struct{}
	closed  atomic.Bool     // the original is
	asking  sync.WaitGroup  // for addresses
	ctx     context.Context // ends when a stop gives up on those
	cancel  context.CancelFunc
	lull    lull
	ended   chan struct{}
}

func (d *portable) Listen(original net.Listener, door Door, options ListenOptions) (Listener, error) {
	l := &netListener{
		driver: d, original: original, options: options,
		taken: make(chan struct{}, 1), closing: make(chan struct{}), ended: make(chan struct{}),
	}
	if timed, ok := original.(interface{ SetDeadline(time.Time) error }); ok {
		l.lull.setDeadline = timed.SetDeadline
	}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.init(d.loop, door, l.noteTaken)
	go l.accept()
	return l, nil
}

func (l *netListener) noteTaken() {
	l.ahead.Add(-1)
	select {
	case l.taken <- struct{}{}:
	default:
	}
}

func (l *netListener) accept() {
	defer close(l.ended)
	for {
		conn, err := l.original.Accept()
		if l.lull.note(err) {
			continue
		}
		if err == nil {
			l.hand(conn)
			continue
		}
		if l.closed.Load() {
			return
		}
		if l.driver.loop.Post(func() { l.door.Failed(socketError(err)) }); errors.Is(err, net.ErrClosed) {
			return
		}
		time.Sleep(acceptRetry)
	}
}

// hand returns when the next connection may be accepted.
func (l *netListener) hand(conn net.Conn) {
	known := make(chan struct{})
	l.asking.Go(func() {
		spare := context.AfterFunc(l.ctx, func() { _ = conn.Close() })
		a := arrival{peer: AddrPort(conn.RemoteAddr()), local: AddrPort(conn.LocalAddr())}
		if spare() {
			l.post(conn, a)
		}
		close(known)
	})
	select {
	case <-known:
	case <-time.After(addressPatience):
	}
	for l.ahead.Load() > 0 {
		select {
		case <-l.taken:
		case <-l.closing:
			return
		}
	}
}

func (l *netListener) post(conn net.Conn, a arrival) {
	l.ahead.Add(1)
	if a.socket = l.driver.add(conn, l.options); !l.driver.loop.Post(func() { l.arrive(a) }) {
		l.driver.Discard(a.socket)
	}
}

// AddrPort is zero for an address that is not TCP's or UDP's.
func AddrPort(address net.Addr) netip.AddrPort {
	ip, ok := address.(interface{ AddrPort() netip.AddrPort })
	if !ok {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(ip.AddrPort().Addr().Unmap(), ip.AddrPort().Port())
}

func (l *netListener) arrive(a arrival) {
	if l.stopped {
		l.driver.Discard(a.socket)
		return
	}
	l.push(a)
}

// Close first takes in what the kernel has queued.
func (l *netListener) Close() error {
	close(l.closing)
	l.lull.await(mostAcceptedAtStop)
	l.closed.Store(true)
	err := l.original.Close()
	<-l.ended
	giveUp := time.AfterFunc(lastAddresses, l.cancel)
	defer giveUp.Stop()
	l.asking.Wait() // on a socket that a successor shares, one may have been accepted just now
	return err
}

// Stop serves all that was accepted, even past the limit: no other process can take those any more.
func (l *netListener) Stop() {
	for l.stopped = true; len(l.waiting) > 0; {
		l.pop()
	}
}
