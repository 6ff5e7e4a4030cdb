package hsha

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"os"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/client"
	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/io/transport"
)

// A Client calls a back end that gives one answer to each request; for one that also pushes, see [Server.Dial].
// Only Address is required. Any goroutine may use it, and its fields must not change once it has been used.
//
// It dials on first use, and again with back-off when the connection is lost. All callers' requests are pipelined over
// one connection for each reactor: that of the handler whose context they pass, or else the Host's or the client's own.
// Nothing is ever sent twice. A failure that matches [ErrNotSent] says that the request did not leave; after any other
// it may have.
type Client struct {
	// Address is "host:port" or "unix:/path".
	Address string
	// Codec frames requests with Encode, and finds answers with Decode. The default is [codec.Lines].
	// A request that a [codec.Checker] refuses is not sent.
	Codec codec.Codec
	// Tagged pairs answers with requests by their frames' tags, and not by their order. The Codec must write and read
	// the tags, which count from 1 and are reused.
	Tagged bool
	// TLS, if set, secures the connections.
	TLS *tls.Config
	// Greeting, if set, runs on each new connection before any other request is sent, to log in for example.
	// A nil request sends nothing, and waits for a frame that the back end sends by itself, such as its banner.
	Greeting func(ctx context.Context, call func(request []byte) (answer []byte, err error)) error
	// OnClose, if set, is told when a connection that was ready for calls has ended. It must not block.
	OnClose func(cause error)
	// Limits applies as for a server. MaxFrame bounds an answer, RequestTimeout a call, and ReadTimeout also connecting.
	// Past MaxPending bytes of calls Call waits, and past a quarter of MaxMemory Go fails with [ErrBusy].
	Limits Limits
	// Host, if set, is the server whose reactors carry the calls that are not made with a handler's context.
	Host *Server

	links  atomic.Pointer[map[transport.Home]*client.Link]
	mu     sync.Mutex
	own    *Server // has the protocol, and an engine if a call has needed one
	closed bool
}

// ErrNotSent is matched by the failure of a [Client]'s request that certainly did not reach the back end.
var ErrNotSent = client.ErrNotSent

// ErrUnasked is why a [Client] drops a connection whose back end sends an answer that matches no request.
var ErrUnasked = client.ErrUnasked

// Connect dials now, unless there is a connection, and returns the outcome of that attempt.
func (c *Client) Connect(ctx context.Context) error {
	link, err := c.link(ctx)
	if err != nil {
		return err
	}
	return link.Connect(ctx)
}

// Call sends a request, waits for its answer, and appends that to reply. If ctx ends first, it fails within 10 ms, and
// the answer is discarded when it comes. A handler whose call is that slow holds no place in the pool.
func (c *Client) Call(ctx context.Context, request, reply []byte) ([]byte, error) {
	link, err := c.link(ctx)
	if err == nil {
		err = handler.RefuseInline(ctx)
	}
	if err != nil {
		return reply, errors.Join(ErrNotSent, err)
	}
	return link.Call(ctx, request, reply)
}

// Go is [Client.Call] that does not wait, and fails at once while the back end is known to be down. It calls done
// once, perhaps on a reactor and perhaps before it returns, so done must not block, nor keep the answer.
func (c *Client) Go(ctx context.Context, request []byte, done func(answer []byte, err error)) {
	if link, err := c.link(ctx); err != nil {
		done(nil, errors.Join(ErrNotSent, err))
	} else {
		link.Go(ctx, request, done, nil)
	}
}

// Forward is [Client.Go] for a handler whose reply is the answer: it calls [Defer], and gives Done the outcome.
func (c *Client) Forward(ctx context.Context, request []byte) {
	reply := handler.Defer(ctx)
	if link, err := c.link(ctx); err != nil {
		reply.Done(nil, errors.Join(ErrNotSent, err))
	} else {
		link.Go(ctx, request, nil, reply)
	}
}

func (c *Client) link(ctx context.Context) (*client.Link, error) {
	var home transport.Home // zero stands for the calls that are not a handler's
	if conn, _ := handler.ConnOf(ctx); conn != nil {
		home = transport.HomeOf(conn)
	}
	if links := c.links.Load(); links != nil && (*links)[home] != nil {
		return (*links)[home], nil
	}
	return c.newLink(ctx, home)
}

func (c *Client) newLink(ctx context.Context, key transport.Home) (*client.Link, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, client.ErrClosed
	}
	if c.own == nil {
		c.own = &Server{Codec: c.Codec, TLS: c.TLS, Limits: c.Limits, Host: c.Host, Inline: true}
		// The callers get the failures, so only panics need a log.
		c.own.Logger = zerolog.New(os.Stderr).Level(zerolog.ErrorLevel)
	}
	home := key
	if key == (transport.Home{}) {
		if err := c.own.start(false); err != nil {
			return nil, err
		}
		home = c.own.engine.Home(ctx)
	}
	protocol, err := c.own.protocolOn(home.Engine())
	if err != nil {
		return nil, err
	}
	links := map[transport.Home]*client.Link{}
	if old := c.links.Load(); old != nil {
		links = maps.Clone(*old)
	}
	if links[home] == nil {
		config := client.Config{
			Address: c.Address, Tagged: c.Tagged, Greeting: c.Greeting, OnClose: c.OnClose, Protocol: *protocol,
		}
		config.Checker, _ = within[codec.Checker](protocol.Codec)
		links[home] = client.NewLink(config, home)
	}
	links[key] = links[home]
	c.links.Store(&links)
	return links[key], nil
}

// Stats counts the client's open connections, its calls as Requests, those unanswered as Queued, and its Timeouts,
// Panics and bytes. A server's own count includes the connections and bytes on its reactors.
func (c *Client) Stats() (stats Stats) {
	for _, link := range c.distinctLinks() {
		stats.addCounters(link.Counters())
	}
	return stats
}

func (c *Client) distinctLinks() (distinct []*client.Link) {
	if links := c.links.Load(); links != nil {
		for home, link := range *links {
			if home != (transport.Home{}) {
				distinct = append(distinct, link)
			}
		}
	}
	return distinct
}

// Shutdown takes no more calls, waits for the outcomes of those that have been made, and closes. If ctx ends first,
// the rest fail, and the error says how many. A server's Shutdown does the same for the calls on its reactors,
// after its last request.
func (c *Client) Shutdown(ctx context.Context) (err error) {
	c.mu.Lock()
	c.closed = true
	own := c.own
	c.mu.Unlock()
	for _, link := range c.distinctLinks() {
		err = errors.Join(err, link.Shutdown(ctx))
		link.Close()
	}
	if own != nil && c.Host == nil {
		_ = own.Shutdown(ctx) // its connections have been dropped on purpose
	}
	return err
}

// Close fails the calls that are under way, and closes the connections.
func (c *Client) Close() error {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = c.Shutdown(ended) // the callers get the errors
	return nil
}
