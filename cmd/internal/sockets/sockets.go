// Package sockets owns the program's listening sockets, whether it opened them, got them from systemd or inherited
// them from the process that it replaces. The program's main goroutine owns them.
package sockets

import (
	"net"
	"os"
	"slices"
	"strings"
	"syscall"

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
	handle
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

// Only returns the sockets that keep accepts.
func (set Set) Only(keep func(Socket) bool) Set {
	return slices.DeleteFunc(slices.Clone(set), func(s Socket) bool { return !keep(s) })
}

// Service returns the sockets on which the service answers.
func (set Set) Service() Set { return set.Only(func(s Socket) bool { return s.Kind.IsService() }) }

// Endpoints returns the admin and debug sockets.
func (set Set) Endpoints() Set { return set.Only(func(s Socket) bool { return !s.Kind.IsService() }) }

// Unlink removes the files of the unix sockets that this program made.
func (set Set) Unlink() {
	for _, s := range set {
		if network, path := socket.SplitAddress(s.Place); network == "unix" && !s.Activated && path[0] != '@' {
			_ = os.Remove(path)
		}
	}
}
