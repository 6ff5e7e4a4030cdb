// Package sockets owns the program's listening sockets, whether it opened them, got them from systemd or inherited
// them from the process that it replaces. The program's main goroutine owns them.
//
// They are kept as bare descriptors. An os.File can put the socket back into blocking mode for every process that
// shares it, and a net.Listener would wake an idle master for each new connection.
package sockets

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hsha-go/hsha/internal/sharing"
	"github.com/hsha-go/hsha/io/socket"
)

// A Kind says what is spoken on a socket. Beside the kinds below, a service may name stream kinds of its own.
type Kind string

// The kinds that the program itself knows.
const (
	// Stream is the service's ordinary protocol, over TCP or a unix socket.
	Stream Kind = "tcp"
	// Packet is the service's protocol over UDP.
	Packet Kind = "udp"
	// LocalPacket is the same over a unix datagram socket.
	LocalPacket Kind = "unixgram"
	Admin       Kind = "admin"
	Debug       Kind = "debug"
)

// Plain ends the name of a stream kind that has no TLS even if the program has a certificate.
const Plain = "+plain"

// IsPlain reports whether the kind was chosen to do without TLS.
func (k Kind) IsPlain() bool { return k == LocalPacket || strings.HasSuffix(string(k), Plain) }

// IsPacket reports whether the socket takes datagrams.
func (k Kind) IsPacket() bool { return k == Packet || k == LocalPacket }

// IsService reports whether the service answers on the socket, rather than the program's own endpoints.
func (k Kind) IsService() bool { return k != Admin && k != Debug }

// An Address is a socket that the user asked for.
type Address struct {
	Kind Kind
	// Place is "host:port" or "unix:/path".
	Place string
}

// A Socket is an open listening socket.
type Socket struct {
	Address
	// Bound is Place as the kernel has it, with port 0 and host names resolved.
	Bound string
	FD    int
	// Activated says that systemd made the socket, and so owns its file, if any.
	Activated bool
}

// A Set is a list of open sockets.
type Set []Socket

// Open returns a socket for each wanted address, and every activated one. It takes from have what fits, opens the
// rest, and closes what is left of have.
func Open(wanted []Address, have Set) (Set, error) {
	var set, opened Set
	have = slices.Clone(have)
	for _, address := range wanted {
		if i := slices.IndexFunc(have, func(s Socket) bool { return s.fits(address) }); i >= 0 {
			set = append(set, have[i])
			have = slices.Delete(have, i, i+1)
			continue
		}
		fresh, err := open(address)
		if err != nil {
			opened.Unlink()
			opened.Close()
			return nil, err
		}
		set, opened = append(set, fresh), append(opened, fresh)
	}
	have.Only(func(s Socket) bool { return !s.Activated }).Close()
	return append(set, have.Only(func(s Socket) bool { return s.Activated })...), nil
}

func (s Socket) fits(wanted Address) bool {
	if s.Kind != wanted.Kind {
		return false
	}
	host, sameEnd := strings.CutSuffix(s.Place, wanted.Place)
	return sameEnd && (host == "" || host == "[::]" || host == "0.0.0.0") // systemd spells out what :port means
}

func open(address Address) (Socket, error) {
	fresh := Socket{Address: address}
	if address.Kind.IsPacket() {
		conn, err := socket.ListenPacket(address.Place)
		if err != nil {
			return Socket{}, err
		}
		return fresh.keepPackets(conn)
	}
	listener, err := socket.Listen(address.Place)
	if err != nil {
		return Socket{}, err
	}
	if local, ok := listener.(*net.UnixListener); ok {
		local.SetUnlinkOnClose(false)
	}
	return fresh.keepListener(listener)
}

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

func (s Socket) boundTo(local net.Addr) Socket {
	if s.Bound = local.String(); strings.HasPrefix(local.Network(), "unix") {
		s.Bound = "unix:" + s.Bound
	}
	if s.Activated {
		s.Place = s.Bound
	}
	return s
}

// A Listener is a net.Listener that shows its descriptor, as a server needs.
type Listener interface {
	net.Listener
	syscall.Conn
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

// Only returns the sockets that keep accepts.
func (set Set) Only(keep func(Socket) bool) Set {
	return slices.DeleteFunc(slices.Clone(set), func(s Socket) bool { return !keep(s) })
}

// Service returns the sockets on which the service answers.
func (set Set) Service() Set { return set.Only(func(s Socket) bool { return s.Kind.IsService() }) }

// Endpoints returns the admin and debug sockets.
func (set Set) Endpoints() Set { return set.Only(func(s Socket) bool { return !s.Kind.IsService() }) }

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

// Unlink removes the files of the unix sockets that this program made.
func (set Set) Unlink() {
	for _, s := range set {
		if network, path := socket.SplitAddress(s.Place); network == "unix" && !s.Activated && path[0] != '@' {
			_ = os.Remove(path)
		}
	}
}
