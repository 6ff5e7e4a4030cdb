package sockets

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hsha-go/hsha/internal/sharing"
	"github.com/hsha-go/hsha/io/socket"
)

// A handle is a bare descriptor. An os.File can put the socket back into blocking mode for every process that shares
// it, and a net.Listener would wake an idle master for each new connection.
type handle struct{ FD int }

// keepListener closes the listener, and returns s with a descriptor of its own for the same socket. Taking it as the
// engine does sets the options that connections inherit, so even those that arrive before it serves have them.
func (s Socket) keepListener(listener net.Listener) (_ Socket, err error) {
	s.FD, err = socket.TakeListener(listener)
	return s.boundTo(listener.Addr()), errors.Join(err, listener.Close())
}

func (s Socket) keepPackets(conn net.PacketConn) (_ Socket, err error) {
	s.FD, err = socket.TakePacketConn(conn)
	return s.boundTo(conn.LocalAddr()), errors.Join(err, conn.Close())
}

// Listener returns a listener on a duplicate of the socket. Closing it leaves the socket and its file as they are.
func (s Socket) Listener() (Listener, error) {
	listener, err := wrap(s, net.FileListener)
	if err != nil {
		return nil, err
	}
	return listener.(Listener), nil
}

// PacketConn is [Socket.Listener] for a datagram socket.
func (s Socket) PacketConn() (net.PacketConn, error) { return wrap(s, net.FilePacketConn) }

func wrap[T any](s Socket, fromFile func(*os.File) (T, error)) (wrapped T, err error) {
	fd, err := unix.FcntlInt(uintptr(s.FD), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return wrapped, fmt.Errorf("listen %s: %w", s.Bound, err)
	}
	file := os.NewFile(uintptr(fd), s.Bound)
	defer func() { _ = file.Close() }()
	return fromFile(file)
}

// Close closes the descriptors. A socket stops listening when no process holds one for it.
func (set Set) Close() {
	for _, s := range set {
		_ = unix.Close(s.FD)
	}
}

// RefuseNew turns new clients away from the listeners that are this program's, for good and in all of its processes.
// It returns once the clients that believe they have got through are queued, so that a last accept finds them all.
func (set Set) RefuseNew() {
	const roundTrip = 50 * time.Millisecond
	set.Unlink()
	for _, s := range set {
		if s.Kind == LocalPacket && !s.Activated {
			_ = unix.Shutdown(s.FD, unix.SHUT_RD) // a sender gets an error, and what is queued can still be read
		}
	}
	refusing := set.Only(func(s Socket) bool { return !s.Activated && !s.Kind.IsPacket() && sharing.RefuseNew(s.FD) })
	if len(refusing) > 0 {
		time.Sleep(roundTrip)
	}
}

// Refuses reports whether a process that shares the sockets has called RefuseNew.
func (set Set) Refuses() bool {
	return slices.ContainsFunc(set, func(s Socket) bool { return sharing.Refuses(s.FD) })
}
