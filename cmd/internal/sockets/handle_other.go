//go:build !linux

package sockets

import (
	"errors"
	"io"
	"net"
	"os"
)

// A handle holds the socket until it is handed to its one user, who then closes it.
type handle struct{ held *io.Closer }

func (s Socket) keepListener(listener net.Listener) (Socket, error) {
	s.held = new(io.Closer(listener))
	return s.boundTo(listener.Addr()), nil
}

func (s Socket) keepPackets(conn net.PacketConn) (Socket, error) {
	s.held = new(io.Closer(conn))
	return s.boundTo(conn.LocalAddr()), nil
}

func take[T any](s Socket) (T, error) {
	taken, ok := (*s.held).(T)
	if !ok {
		return taken, net.ErrClosed
	}
	*s.held = nil
	return taken, nil
}

// Listener hands over the socket. Closing it leaves its file, if any.
func (s Socket) Listener() (Listener, error) { return take[Listener](s) }

// PacketConn is [Socket.Listener] for a datagram socket.
func (s Socket) PacketConn() (net.PacketConn, error) { return take[net.PacketConn](s) }

// Close closes the sockets that were not handed over.
func (set Set) Close() {
	for _, s := range set {
		if unused, err := take[io.Closer](s); err == nil {
			_ = unused.Close()
		}
	}
}

// RefuseNew turns new clients away from the unix sockets. The others take them until their servers stop.
func (set Set) RefuseNew() { set.Unlink() }

// Refuses is never so, since no other process shares the sockets.
func (Set) Refuses() bool { return false }

// Activated fails if this process was passed sockets in systemd's way.
func Activated([]Kind) (Set, error) {
	if os.Getenv("LISTEN_FDS") != "" {
		return nil, errors.New("socket activation (LISTEN_FDS) needs Linux")
	}
	return nil, nil
}
