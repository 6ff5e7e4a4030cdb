package hsha

import (
	"context"
	"crypto/tls"
	"net/netip"
	"sync"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/io/transport"
)

// A Handler answers one request. It runs on a worker and may block.
//
// The reply arrives empty and non-nil: append to it and return it. Returning nil sends nothing. Both slices are the
// handler's until it returns, and no longer. An error other than [ErrClose] goes to [Server.OnError].
//
// The context ends when the connection is reset or closed, at [Limits.RequestTimeout], and on a forced stop.
// It is this request's own, does not end because the handler returned, and may be kept. It reports no deadline,
// since streaming renews the timeout.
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
	// With [Off], only [Limits.MaxMemory] bounds them.
	Workers int
	// Parallel is how many of one connection's requests may run at once, within its fair share of the workers.
	// Replies stay in order; side effects do not. The default is 1.
	Parallel int
	// Unordered lets replies leave as they finish, for protocols whose frames carry a tag that pairs them with their
	// requests. It matters with Parallel or [Defer].
	Unordered bool
	// ReserveProcs raises GOMAXPROCS above workers plus reactors, so that CPU-bound handlers cannot starve the
	// reactor. It affects the whole process.
	ReserveProcs bool
	// CancelAtEOF also ends the handlers' contexts when the peer closes its sending side. It suits protocols, such as
	// HTTP, in which that means the peer has left.
	CancelAtEOF bool
	// OneWay is for protocols without replies, whose peers cannot learn what was dropped. Shutdown then reads on
	// until each peer pauses, for at most three quarters of its time, makes the peer's next write fail, and reports
	// those that were still ahead. A reset, a stop or a timeout counts as the end of input, and loses none of the bytes
	// that had arrived.
	OneWay bool

	// Inline runs handlers and hooks on the reactor, with no pool. They must never block.
	Inline bool
	// Reactors above 1 makes a main reactor accept and this many sub-reactors serve.
	Reactors int
	// Balance chooses the sub-reactor of a new connection. The default is [RoundRobin].
	Balance Balance
	// Poller is the kernel interface that the reactors use. The default is [Epoll] on Linux, else [Net].
	Poller Poller
	// Host, if set, is a server whose reactors, workers and memory this one shares. The host's Workers, ReserveProcs,
	// Reactors, Balance, Poller, Logger, MaxConns, MaxConnsPerIP and MaxMemory then apply to both, and so do Stats,
	// Conns, Shutdown and Close of either.
	Host *Server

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
	// It takes turns with the connection's handlers, also for an error given to [Reply.Done]. It may run on the reactor,
	// so it must not block. Without it, a failure closes the connection after the earlier replies.
	OnError func(c *Conn, err error, request, reply []byte) (errorReply []byte, stayOpen bool)
	// OnFarewell gives the bytes that end every orderly close, whoever began it. They go out unframed, after the last
	// reply and push. The cause is as for OnClose. It runs on the reactor, so it must not block.
	OnFarewell func(c *Conn, cause error) []byte
	// OnShutdown is called once as a stop begins, before any connection is closed. It must not block.
	OnShutdown func()

	// Prepare runs when the server starts, before its settings are read. A service's constructor sets it, to fill in
	// the protocol's own defaults and to refuse settings that the protocol cannot work with.
	Prepare func(*Server) error

	// BaseContext, if set, gives its values to the contexts of all handlers and hooks. Its end has no effect.
	BaseContext context.Context

	// TLS, if set, secures every stream connection.
	TLS *tls.Config
	// ProxyFrom lists the peers whose connections must start with a PROXY protocol header, version 1 or 2.
	// No other peer's header is believed.
	ProxyFrom []netip.Prefix
	// Logger gets the server's messages on a goroutine of its own, so a stalled writer loses lines and stops nothing.
	// The zero value writes warnings and errors to standard error; zerolog.Nop() writes nothing.
	Logger zerolog.Logger
	// LogPayloads also logs the start of each request and reply, at trace level. They may hold credentials.
	LogPayloads bool

	mu      sync.Mutex
	stopped bool
	// These are set once it has started.
	engine   *transport.Engine
	protocol *transport.Protocol
	limits   Limits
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
	// Net leaves the I/O to package net, and is the only one that does not need Linux.
	Net Poller = "net"
)
