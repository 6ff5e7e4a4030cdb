// Package driver is the engine's only door to the system: it accepts, reads, writes and closes, by readiness, by
// completion, through package net, with datagrams or in memory. It knows nothing of requests. A driver belongs to one
// reactor.
package driver

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/hsha-go/hsha/internal/memnet"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/io/poller"
	"github.com/hsha-go/hsha/io/reactor"
)

// A Socket is a driver's part of one connection.
type Socket struct {
	fd    int32 // or whatever number the driver knows it by
	flags flags
}

type flags uint8

const (
	inputWaiting flags = 1 << iota
	readToEnd          // a short read does not mean that it is drained
	sending
	ended // the peer's input has
	writeShut
	unixSocket
	onNet
	onlyStuck // sending is set with no output refused
)

func (s *Socket) is(f flags) bool { return s.flags&f != 0 }
func (s *Socket) set(f flags)     { s.flags |= f }
func (s *Socket) clear(f flags)   { s.flags &^= f }

// InputWaiting reports whether the socket may hold unread input.
func (s *Socket) InputWaiting() bool { return s.is(inputWaiting) }

// Sending reports whether the driver takes no more output for now.
func (s *Socket) Sending() bool { return s.is(sending) }

// OnNet reports whether the socket is for a portable driver.
func (s *Socket) OnNet() bool { return s.is(onNet) }

// A Conn is the owner of a Socket. A driver touches it before it reports anything, or changes what the Socket says.
type Conn interface {
	// Handler must call the driver's Ready.
	reactor.Handler
	Socket() *Socket
	// Touch has the connection looked at before the turn ends.
	Touch()
	// ReadBuffer returns where the next read should go, such as a part of shared. It is empty to pause.
	ReadBuffer(shared []byte) []byte
	// Received takes bytes, which the driver may reuse afterwards.
	Received(data []byte)
	// Ended takes the end of input.
	Ended()
	// Failed takes a socket error. The driver reads on for as long as ReadBuffer has room.
	Failed(err error)
	// Lend says whether the kernel is reading the bytes of a Send that has returned.
	Lend(lent bool)
	// Sent says that the socket took n of the bytes offered. If blocked, it refused the rest.
	Sent(n int, blocked bool)
}

// A Driver does the I/O of connections.
type Driver interface {
	// Attach starts reading. Even if it fails, Release follows.
	Attach(c Conn) error
	// Ready takes the events of the connection's descriptor.
	Ready(c Conn, events reactor.Events)
	// Send offers output. The list is the driver's only during the call, the bytes until it reports them sent.
	Send(c Conn, pieces [][]byte)
	// Await ends a turn's work on c: the driver is to go on reading, or not, and to finish what it is sending.
	Await(c Conn, read bool) error
	// Shut ends the output, and with both also the input after what has arrived.
	Shut(c Conn, both bool)
	// Unread is how much input the kernel holds, and Undelivered how much output the peer has not acknowledged.
	Unread(c Conn) int
	Undelivered(c Conn) int
	// LimitUnsent sets how much output the kernel takes beyond what the peer has room for.
	LimitUnsent(c Conn, bytes int)
	// Release closes the socket, with a reset if asked, and ends all reports about c.
	Release(c Conn, reset bool)
}

// Streams is the driver of a reactor's stream connections.
type Streams interface {
	Driver
	// Start is called once the reactor has its loop.
	Start(loop *reactor.Loop) error
	// Listen accepts the connections of a listener, which stays the caller's to close.
	Listen(listener net.Listener, door Door, options ListenOptions) (Listener, error)
	// Dial connects to "host:port" or "unix:/path", for any reactor to attach. It blocks, and any goroutine may call it.
	Dial(ctx context.Context, address string, options ListenOptions) (s Socket, remote, local net.Addr, err error)
	// Discard closes a socket that was never attached. Any goroutine may call it.
	Discard(Socket)
}

// ListenOptions are the limits that the kernel or the driver keeps for accepted connections.
type ListenOptions struct {
	// Unsent is the first value for [Driver.LimitUnsent].
	Unsent int
	// Silence is how long a peer may acknowledge nothing, or 0 for as long as the kernel likes.
	Silence time.Duration
	// Opening is the time for a handshake that the connection makes by itself.
	Opening time.Duration
}

// A Door decides about the new connections of a listener.
type Door interface {
	// Room is how many more connections may open. After 0, the driver waits for [Listener.Resume].
	Room() int
	// Crowded says that so many are waiting while there is no room. It is repeated for as long as that lasts.
	Crowded(waiting int)
	// Accepted takes a connection, which any reactor's driver may attach. The local address is zero if it is the
	// listener's own.
	Accepted(s Socket, peer, local netip.AddrPort)
	// Failed is told when accepting fails. The driver tries again by itself.
	Failed(error)
}

// A Listener is a source of connections or datagrams. One that is also an io.Closer has taken the original over, and
// is closed in its place: off the reactor, before Stop.
type Listener interface {
	// Resume goes on after the door had no room.
	Resume()
	// Stop takes in what the kernel has queued, whose peers believe that they have got through, and then no more.
	Stop()
}

// Config is what a driver needs to know of its engine.
type Config struct {
	// Name is that of a poller.
	Name     string
	Budget   *memory.Budget
	Net      *Net
	Reactors int
}

// These are the Names of the portable driver, and of the one that serves package hshatest.
const (
	Portable = "net"
	InMemory = "memory"
)

const (
	// readBufferSize is the most that one read takes.
	readBufferSize = 256 << 10
	// crowdedRetry is how often a door with no room hears that connections wait.
	crowdedRetry = 250 * time.Millisecond
	// mostAcceptedAtStop keeps a stop from chasing a stream of new connections.
	mostAcceptedAtStop = 4096
)

// Open returns a driver, and the poller that its loop must use.
func Open(config Config) (Streams, poller.Poller, error) {
	switch config.Name {
	case Portable:
		return config.Net.Driver(), memnet.NewPoller(), nil
	case InMemory:
		return &inMemory{buffer: make([]byte, readBufferSize)}, memnet.NewPoller(), nil
	case "epoll", "poll", "select", "uring":
		d, p, err := openNative(config)
		if err != nil {
			return nil, nil, fmt.Errorf("start poller %s: %w", config.Name, err)
		}
		return d, p, nil
	}
	return nil, nil, fmt.Errorf("unknown poller %q: want epoll, poll, select, uring or net", config.Name)
}

func fdOf(c Conn) int { return int(c.Socket().fd) }

func sizeOf(pieces [][]byte) (total int) {
	for _, piece := range pieces {
		total += len(piece)
	}
	return total
}

func endInput(c Conn) {
	c.Socket().clear(inputWaiting)
	c.Socket().set(ended)
	c.Ended()
}
