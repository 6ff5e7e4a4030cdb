package driver

import (
	"net"
	"net/netip"
	"time"

	"github.com/hsha-go/hsha/internal/sharing"
	"github.com/hsha-go/hsha/io/internal/sys"
	"github.com/hsha-go/hsha/io/reactor"
)

// sharerRetry is how soon a process that left a connection to its siblings looks again.
const sharerRetry = time.Millisecond

// A listener accepts from a socket when the loop says that it can.
type listener struct {
	*reactor.Acceptor
	fd           int
	door         Door
	options      ListenOptions
	sharer       sharing.Sharer // or nil
	wildcard     bool           // each connection must be asked for its local address
	passesLimits bool           // its connections inherit the options
	untuned      int            // connections queued before the listener had them
}

func listen(loop *reactor.Loop, original net.Listener, door Door, options ListenOptions) (*listener, error) {
	fd, err := sys.TakeListener(original)
	if err != nil {
		return nil, err
	}
	l := &listener{fd: fd, door: door, options: options}
	l.passesLimits, l.untuned = l.setLimits(fd), sys.Backlog(fd)
	l.sharer, _ = original.(sharing.Sharer)
	l.wildcard = sys.LocalAddress(fd).AddrPort().Addr().IsUnspecified()
	if l.Acceptor, err = loop.Accept(fd, l.accepted); err != nil {
		sys.Close(fd)
		return nil, err
	}
	l.Admit, l.OnError = l.admit, door.Failed
	return l, nil
}

// setLimits reports whether the socket took the options.
func (l *listener) setLimits(fd int) bool {
	took := sys.LimitUnsent(fd, l.options.Unsent)
	return (l.options.Silence == 0 || sys.LimitSilence(fd, l.options.Silence)) && took
}

// admit reports whether to take the next connection now.
func (l *listener) admit() bool {
	switch {
	case l.door.Room() <= 0:
		if waiting := sys.Backlog(l.fd); waiting > 0 {
			l.door.Crowded(waiting)
			l.ResumeAfter(crowdedRetry)
		} else {
			l.ResumeAfter(0) // to be asked again when one comes
		}
		return false
	case l.sharer != nil && !l.sharer.MayAccept():
		l.ResumeAfter(sharerRetry)
		return false
	}
	return true
}

func (l *listener) accepted(fd int, peer sys.Address) {
	if l.sharer != nil {
		l.sharer.Accepted()
	}
	s, local := Socket{fd: int32(fd)}, netip.AddrPort{}
	switch {
	case !peer.IsIP():
		s.set(unixSocket)
	case l.untuned > 0:
		l.untuned--
		sys.TuneTCP(fd)
		l.setLimits(fd)
	case !l.passesLimits:
		l.setLimits(fd)
	}
	if l.wildcard {
		local = sys.LocalAddress(fd).AddrPort()
	}
	l.door.Accepted(s, peer.AddrPort(), local)
}

func (l *listener) Stop() {
	l.Acceptor.Stop()
	room := min(l.door.Room(), mostAcceptedAtStop)
	if sharing.Refuses(l.fd) { // no successor will take them
		room = max(room, sys.Backlog(l.fd))
	}
	for range room {
		fd, peer, err := sys.Accept(l.fd)
		if err != nil {
			break
		}
		l.accepted(fd, peer)
	}
	sys.Close(l.fd)
}
