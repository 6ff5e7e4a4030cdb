package hsha

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"sync"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/io/socket"
	"github.com/hsha-go/hsha/io/transport"
)

// A Handler answers one request. It runs on a worker and may block.
//
// The reply arrives empty and non-nil: append to it and return it. Returning nil sends nothing. Both slices are the
// handler's until it returns, and no longer. An error other than [ErrClose] goes to [Server.OnError].
//
// The context ends when the connection is reset or closed, at [Limits.RequestTimeout], and on a forced stop.
// It does not end because the handler returned, and it may be kept.
type Handler func(ctx context.Context, c *Conn, request, reply []byte) ([]byte, error)

// A Server serves one protocol on any number of listeners. Only Handler is required.
// Its fields must not change once it serves.
type Server struct {
	Handler Handler
	// Codec frames requests and replies. The default is [codec.Lines].
	Codec codec.Codec
	// Limits bounds memory, connections and time.
	Limits Limits

	// Workers is the most handlers that run at once. They start on demand. The default is [DefaultWorkers].
	Workers int
	// Parallel is how many of one connection's requests may run at once, within its fair share of the workers.
	// Replies stay in order; side effects do not. The default is 1.
	Parallel int
	// ReserveProcs raises GOMAXPROCS above workers plus reactors, so that CPU-bound handlers cannot starve the
	// reactor. It affects the whole process.
	ReserveProcs bool
	// CancelAtEOF also ends the handlers' contexts when the peer closes its sending side. It suits protocols, such as
	// HTTP, in which that means the peer has left.
	CancelAtEOF bool
	// OneWay is for protocols without replies, whose peers cannot learn what was dropped. Shutdown then reads on
	// until each peer pauses, for at most half its time, and makes the peer's next write fail. A reset, a stop or a
	// timeout counts as the end of input, and loses none of the bytes that had arrived.
	OneWay bool

	// Inline runs handlers and hooks on the reactor, with no pool. They must never block.
	Inline bool
	// Reactors above 1 makes a main reactor accept and this many sub-reactors serve.
	Reactors int
	// Balance chooses the sub-reactor of a new connection. The default is [RoundRobin].
	Balance Balance
	// Poller is the kernel interface that the reactors use. The default is [Epoll].
	Poller Poller

	// OnOpen runs on a worker before the connection's first request. It may greet with [Conn.Send].
	// An error rejects the connection, after what was sent.
	OnOpen func(ctx context.Context, c *Conn) error
	// OnDrain runs on a worker during [Server.Shutdown], after the connection's last handler. It may say goodbye with
	// [Conn.Send] and finish deferred replies.
	OnDrain func(ctx context.Context, c *Conn)
	// OnClose runs on a worker once the connection is closed and its handlers have returned: once, and last.
	// The cause is nil after an orderly close by either side, and [ErrServerClosed] after a stop.
	OnClose func(c *Conn, cause error)
	// OnError turns a failure into the protocol's error reply, appended to reply, and says whether the connection
	// stays open. The failure is [ErrBusy], a codec's error, a handler's error or a [*PanicError]. The request is
	// empty where the codec found none. Broken framing closes the connection whatever OnError says.
	//
	// It may run on the reactor, so it must not block. Without it, a failure closes the connection after the earlier
	// replies.
	OnError func(c *Conn, err error, request, reply []byte) (errorReply []byte, stayOpen bool)

	// Prepare runs when the server starts, before its settings are read. A service's constructor sets it, to fill in
	// the protocol's own defaults and to refuse settings that the protocol cannot work with.
	Prepare func(*Server) error

	// TLS, if set, secures every stream connection.
	TLS *tls.Config
	// ProxyFrom lists the peers whose connections must start with a PROXY protocol header, version 1 or 2.
	// No other peer's header is believed.
	ProxyFrom []netip.Prefix
	// Logger gets the server's messages on a goroutine of its own, so a stalled writer loses lines and stops nothing.
	// The zero value writes warnings and errors to standard error; zerolog.Nop() writes nothing.
	Logger zerolog.Logger

	mu      sync.Mutex
	engine  *transport.Engine
	stopped bool
}

// DefaultWorkers is the pool's size where [Server.Workers] is 0.
const DefaultWorkers = 256

// Balance is a way to spread connections over sub-reactors.
type Balance string

// The values of [Server.Balance].
const (
	RoundRobin Balance = "round-robin"
	// Hash keeps the connections of one IP address on one reactor.
	Hash Balance = "hash"
)

// Poller names a kernel interface for socket I/O.
type Poller string

// The values of [Server.Poller].
const (
	Epoll  Poller = "epoll"
	Poll   Poller = "poll"
	Select Poller = "select"
	// Uring is io_uring, in which the kernel completes accepts, reads and writes.
	Uring Poller = "uring"
)

// ListenAndServe listens on "host:port" or "unix:/path" and calls [Server.Serve].
func (s *Server) ListenAndServe(address string) error {
	listener, err := socket.Listen(address)
	if err != nil {
		return err
	}
	return s.Serve(listener)
}

// Serve answers the connections of a TCP or unix listener until [Server.Shutdown] or [Server.Close] is called; then
// it closes the listener and returns [ErrServerClosed] at once. It may be called for several listeners.
//
// The listener must expose its descriptor through [syscall.Conn], so set [Server.TLS] instead of wrapping it.
// Closing the listener does not stop the server.
func (s *Server) Serve(listener net.Listener) error {
	engine, err := s.start(listener)
	if err != nil {
		_ = listener.Close()
		return err
	}
	return engine.Serve(listener)
}

// ServePacket answers the datagrams of a UDP socket, and otherwise behaves as [Server.Serve]. Each datagram is one
// request and each reply one datagram; the codec and the open, drain and close hooks are not used. One sender's
// datagrams share a [Conn] and are handled in order, and a failure costs only its own. Those that arrive past a
// limit are dropped and counted.
func (s *Server) ServePacket(conn net.PacketConn) error {
	engine, err := s.start(nil)
	if err != nil {
		_ = conn.Close()
		return err
	}
	return engine.ServePacket(conn)
}

// Start checks the settings and starts the reactors. Serve does so itself: call Start only to learn of a bad setting
// or a forbidden poller before announcing that the server is ready.
func (s *Server) Start() error {
	_, err := s.start(nil)
	return err
}

// Shutdown closes the listeners, answers every request already read, flushes, closes the connections and stops the
// pool. If ctx ends first it forces the rest, and returns an error that wraps ctx.Err() and says what was dropped.
func (s *Server) Shutdown(ctx context.Context) error {
	if engine := s.stop(); engine != nil {
		return engine.Shutdown(ctx)
	}
	return nil
}

// Close closes the listeners and connections at once and ends the handlers' contexts. It does not wait for handlers.
func (s *Server) Close() error {
	if engine := s.stop(); engine != nil {
		engine.Close()
	}
	return nil
}

func (s *Server) start(first net.Listener) (*transport.Engine, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return nil, ErrServerClosed
	}
	if s.engine != nil {
		return s.engine, nil
	}
	if s.Prepare != nil {
		if err := s.Prepare(s); err != nil {
			return nil, err
		}
	}
	config, err := s.config()
	if err != nil {
		return nil, err
	}
	s.engine, err = transport.Start(config, first)
	return s.engine, err
}

func (s *Server) stop() *transport.Engine {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	return s.engine
}

func (s *Server) started() *transport.Engine {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.engine
}
