package transport

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"net"
	"time"

	"github.com/hsha-go/hsha/internal/memnet"
	"github.com/hsha-go/hsha/io/socket"
	"github.com/hsha-go/hsha/session"
)

const (
	// sharerRetry is how soon a process that left a connection to its siblings looks again.
	sharerRetry = time.Millisecond
	// mostAcceptedAtStop keeps a stop from chasing a stream of new connections.
	mostAcceptedAtStop = 4096
)

// An acceptor is a driver's way to take the connections of one listener.
type acceptor interface {
	// Resume goes on after the listener's admit said no.
	Resume()
	ResumeAfter(time.Duration)
	Stop()
}

// A listener admits new connections on the main reactor and spreads them over the serving ones.
type listener struct {
	hub          *hub
	original     net.Listener
	fd           int
	sharer       socket.Sharer // or nil
	acceptor     acceptor
	wildcard     bool // each connection must be asked for its local address
	sites        map[siteKey]*site
	turn         int
	passesLimits bool // its connections inherit what setLimits sets
	untuned      int  // connections queued before the listener had its options
}

type siteKey struct {
	hub   *hub
	local socket.Address
}

// Serve accepts connections until the engine stops.
func (e *Engine) Serve(original net.Listener) error {
	memory, inMemory := original.(*memnet.Listener)
	return e.serveSource(original, original.Addr(), func() (source, error) {
		switch {
		case inMemory != (e.config.Poller == memoryPoller):
			return nil, errors.New("a server is either under hshatest or on real sockets")
		case inMemory:
			return e.main.listenInMemory(memory), nil
		}
		return e.main.listen(original)
	})
}

func (e *Engine) serveSource(original io.Closer, address net.Addr, open func() (source, error)) error {
	added := false
	err, _ := ask(context.Background(), e.main, func() error {
		if e.main.deafToNew {
			return nil
		}
		s, err := open()
		if added = err == nil; added {
			e.main.sources = append(e.main.sources, s)
		}
		return err
	})
	if added {
		return e.awaitStop()
	}
	_ = original.Close()
	if err != nil {
		return fmt.Errorf("serve %s: %w", address, err)
	}
	return session.ErrServerClosed
}

func (h *hub) listen(original net.Listener) (*listener, error) {
	fd, err := socket.TakeListener(original)
	if err != nil {
		return nil, err
	}
	l := &listener{hub: h, original: original, fd: fd, untuned: socket.Backlog(fd), sites: map[siteKey]*site{}}
	l.passesLimits = l.setLimits(fd)
	l.sharer, _ = original.(socket.Sharer)
	local := socket.LocalAddress(fd)
	l.wildcard = local.IsIP() && local.AddrPort().Addr().IsUnspecified()
	if l.acceptor, err = h.sockets.accept(l); err != nil {
		socket.Close(fd)
		return nil, err
	}
	return l, nil
}

// setLimits passes to the kernel the limits that no session can keep. It reports whether the socket took them.
func (l *listener) setLimits(fd int) bool {
	config := &l.hub.engine.config
	// The kernel's buffers count against a container's memory too. Below 2 MiB, bulk replies cost up to a third more.
	took := socket.LimitUnsent(fd, min(max(config.MaxMemory/128, 128<<10), 2<<20))
	// A peer may vanish behind a write that the kernel took whole. Less than two minutes would cut keep-alive short.
	if timeout := config.Session.WriteTimeout; timeout > 0 {
		took = socket.LimitSilence(fd, max(timeout, 2*time.Minute)) && took
	}
	return took
}

// room is how many more connections the server may hold. When there is none, the next close resumes the acceptor.
func (l *listener) room() int {
	e := l.hub.engine
	if room := e.config.MaxConns - int(e.open.Load()); room > 0 {
		return room
	}
	e.full.Store(true)
	room := e.config.MaxConns - int(e.open.Load()) // one may have closed meanwhile
	if room <= 0 {
		e.log.full(e.config.MaxConns)
	}
	return room
}

// admit reports whether to take the next connection now.
func (l *listener) admit() bool {
	if l.room() <= 0 {
		return false
	}
	if l.sharer != nil && !l.sharer.MayAccept() {
		l.acceptor.ResumeAfter(sharerRetry)
		return false
	}
	return true
}

func (l *listener) failed(err error) { l.hub.engine.log.acceptFailed(l.original.Addr(), err) }

func (l *listener) accepted(fd int, peer socket.Address) {
	l.hub.engine.open.Add(1)
	if l.sharer != nil {
		l.sharer.Accepted()
	}
	if l.untuned > 0 || !l.passesLimits && peer.IsIP() {
		l.setLimits(fd)
	}
	if l.untuned > 0 {
		l.untuned--
		socket.TuneTCP(fd)
	}
	s := l.siteFor(fd, l.choose(peer))
	if s.hub == l.hub {
		s.adopt(fd, peer)
	} else if !s.hub.loop.Post(func() { s.adopt(fd, peer) }) {
		socket.Close(fd)
	}
}

var balanceSeed = maphash.MakeSeed()

func (l *listener) choose(peer socket.Address) *hub {
	e := l.hub.engine
	if e.config.HashBalance && peer.IsIP() {
		return e.serving[maphash.Comparable(balanceSeed, peer.AddrPort().Addr())%uint64(len(e.serving))]
	}
	l.turn = (l.turn + 1) % len(e.serving)
	return e.serving[l.turn]
}

func (l *listener) siteFor(fd int, h *hub) *site {
	const mostSites = 1024 // all of 127.0.0.0/8 is local
	key := siteKey{hub: h}
	if l.wildcard {
		key.local = socket.LocalAddress(fd)
	}
	s := l.sites[key]
	if s == nil {
		s = h.streamSite(l.original.Addr())
		if l.wildcard {
			s.local = key.local.Addr("tcp")
		}
		if len(l.sites) >= mostSites {
			clear(l.sites)
		}
		l.sites[key] = s
	}
	return s
}

// stop first takes the backlog, whose clients believe that they are connected.
func (l *listener) stop() io.Closer {
	l.acceptor.Stop()
	for range min(l.room(), mostAcceptedAtStop) {
		fd, peer, err := socket.Accept(l.fd)
		if err != nil {
			break
		}
		l.accepted(fd, peer)
	}
	socket.Close(l.fd)
	return l.original
}

// connClosed makes room for a connection that waits in a backlog. Any reactor may call it.
func (e *Engine) connClosed() {
	e.open.Add(-1)
	if e.full.Load() && e.full.CompareAndSwap(true, false) {
		e.main.loop.Post(func() {
			for _, s := range e.main.sources {
				if l, ok := s.(*listener); ok {
					l.acceptor.Resume()
				}
			}
		})
	}
}
