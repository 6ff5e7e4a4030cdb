package transport

import (
	"net"
	"net/netip"
	"time"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/io/internal/driver"
	"github.com/hsha-go/hsha/session"
)

// An endpoint is what the connections of one protocol and local address on one reactor share.
type endpoint struct {
	handler.Endpoint
	protocol *Protocol
	reactor  *reactor
	driver   driver.Driver
	env      *session.Env
	dial     *dial // nil if the connections are accepted
}

// A cache lets connections share what could be made again. It starts afresh when it is full: a program may make a
// protocol for each connection, and all of 127.0.0.0/8 is local.
type cache[K comparable, V any] map[K]*V

func (c *cache[K, V]) put(key K, value *V) *V {
	const most = 128
	if *c == nil || len(*c) >= most {
		*c = cache[K, V]{}
	}
	(*c)[key] = value
	return value
}

// endpoints lets a reactor's connections share theirs.
type endpoints struct {
	envs     cache[*Protocol, session.Env]
	known    cache[endpointKey, endpoint]
	deferred int // requests, in all the envs
}

type endpointKey struct {
	protocol *Protocol
	listener net.Addr
	local    netip.AddrPort // zero if it is the listener's own
	onNet    bool
}

func (r *reactor) endpointFor(key endpointKey) *endpoint {
	es := &r.endpoints
	e := es.known[key]
	if e != nil {
		return e
	}
	if e = r.newEndpoint(key.protocol, key.listener); key.local.IsValid() {
		e.Local = net.TCPAddrFromAddrPort(key.local)
	}
	if key.onNet {
		e.driver, r.usesNet = r.portable, true
	}
	return es.known.put(key, e)
}

func (r *reactor) newEndpoint(p *Protocol, local net.Addr) *endpoint {
	es := &r.endpoints
	if es.envs[p] == nil {
		es.envs.put(p, &session.Env{
			Config: p.Config, Account: r.keeper.Account, Guard: &r.dispatcher.guard, Deferred: &es.deferred,
			OnPanic: func(err *fault.PanicError) { r.engine.log.panicked(nil, err) },
			OnPause: func() { r.counters.Pauses++ },
		})
	}
	return &endpoint{
		Endpoint: handler.Endpoint{
			Protocol: &p.Protocol, Host: r.engine.host, Mailbox: r.mailbox, Local: local,
			Values: p.BaseContext, Home: r,
		},
		protocol: p, reactor: r, driver: r.driver, env: es.envs[p],
	}
}

// adopt makes a connection of a socket.
func (e *endpoint) adopt(socket driver.Socket, peer netip.AddrPort) *conn {
	r := e.reactor
	c := &conn{endpoint: e, socket: socket, openedAt: uint32(r.now() / time.Second)}
	c.handle.Init(r.engine.lastID.Add(1), r.conns.add(c), peer, &e.Endpoint)
	c.Touch()
	if e.dial == nil && !e.Datagrams {
		r.counters.Accepted++
	}
	if e.Duplex {
		r.conns.serving++
	}
	if !e.Datagrams {
		r.counters.Conns++
		r.engine.log.opened(&c.handle)
	}
	err := e.driver.Attach(c)
	if c.begin(peer.Addr()); err != nil {
		c.abort(err)
	} else if r.stop.begun { // the kernel had completed the accept already
		c.session.Stop(r.now(), r.stop.oneWayUntil)
	}
	return c
}
