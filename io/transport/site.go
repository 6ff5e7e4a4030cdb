package transport

import (
	"net"
	"slices"

	"github.com/hsha-go/hsha/io/socket"
	"github.com/hsha-go/hsha/session"
	"github.com/hsha-go/hsha/workers"
)

// A site is what the connections to one local address on one reactor share, so that each need not hold it.
type site struct {
	hub     *hub
	driver  driver
	env     *session.Env
	service *workers.Service
	local   net.Addr
	packets bool
}

func (h *hub) streamSite(local net.Addr) *site {
	return &site{hub: h, driver: h.sockets, env: h.env, service: &h.engine.config.Service, local: local}
}

// adopt makes a connection of a descriptor, or of whatever number the site's driver knows it by.
func (s *site) adopt(fd int, peer socket.Address) *Conn {
	h := s.hub
	c := &Conn{site: s, id: h.engine.lastID.Add(1), fd: int32(fd), peer: peer, index: int32(len(h.conns))}
	if len(h.conns) == cap(h.conns) { // append's smaller steps would leave four times as much garbage
		h.conns = slices.Grow(h.conns, len(h.conns))
	}
	h.conns = append(h.conns, c)
	c.touch()
	if !s.packets {
		h.stats.Accepted++
		h.stats.Conns++
		h.engine.log.opened(c)
	}
	err := s.driver.attach(c)
	if s.packets || !c.startOpening() {
		c.session.Init(s.env, h.now())
	}
	switch {
	case err != nil:
		c.abort(err)
	case h.draining: // the kernel had completed the accept already
		c.drain()
	}
	return c
}

func (h *hub) forget(c *Conn) {
	last := len(h.conns) - 1
	h.conns[c.index] = h.conns[last]
	h.conns[c.index].index = c.index
	h.conns[last], h.conns = nil, h.conns[:last]
	c.set(forgotten)
}
