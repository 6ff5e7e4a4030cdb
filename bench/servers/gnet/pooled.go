package main

import (
	"sync"

	"github.com/panjf2000/gnet/v2"
	"github.com/panjf2000/gnet/v2/pkg/pool/goroutine"

	"github.com/hsha-go/hsha/bench/servers/service"
)

// A pooledServer runs at most one task for each connection, which keeps its replies in order.
type pooledServer struct {
	gnet.BuiltinEventEngine
	service *service.Service
}

type connection struct {
	task    func()
	mu      sync.Mutex
	inbox   *service.Buffer
	running bool
}

// An outgoing is a batch with its write callback, so that a write allocates no closure.
type outgoing struct {
	service.Batch
	written gnet.AsyncCallback
}

var outgoings sync.Pool

func newOutgoing() *outgoing {
	if out, ok := outgoings.Get().(*outgoing); ok {
		return out
	}
	out := new(outgoing)
	out.written = func(gnet.Conn, error) error {
		outgoings.Put(out)
		return nil
	}
	return out
}

func (s *pooledServer) OnOpen(c gnet.Conn) ([]byte, gnet.Action) {
	state := new(connection)
	state.task = func() { s.drain(c, state) }
	c.SetContext(state)
	return nil, gnet.None
}

func (s *pooledServer) OnTraffic(c gnet.Conn) gnet.Action {
	state := c.Context().(*connection)
	data, _ := c.Next(-1) // cannot be short
	state.mu.Lock()
	state.inbox = state.inbox.Append(data)
	start := !state.running && state.inbox != nil
	state.running = state.running || start
	state.mu.Unlock()
	if start && goroutine.DefaultWorkerPool.Submit(state.task) != nil {
		return gnet.Close
	}
	return gnet.None
}

func (s *pooledServer) drain(c gnet.Conn, state *connection) {
	for input := state.exchange(nil); input != nil; {
		out := newOutgoing()
		used, err := s.service.Answer(&out.Batch, input.Bytes)
		if err == nil && len(out.Out) > 0 {
			err = c.AsyncWrite(out.Out, out.written)
		} else {
			outgoings.Put(out)
		}
		if err != nil {
			_ = c.Close()
			return
		}
		input = state.exchange(input.Discard(used))
	}
}

// exchange returns the unanswered rest followed by what has arrived. If nothing has, it keeps the rest, ends the task
// and returns nil.
func (c *connection) exchange(rest *service.Buffer) *service.Buffer {
	c.mu.Lock()
	defer c.mu.Unlock()
	arrived := c.inbox
	if arrived == nil {
		c.inbox, c.running = rest, false
		return nil
	}
	c.inbox = nil
	if rest == nil {
		return arrived
	}
	rest = rest.Append(arrived.Bytes)
	arrived.Discard(len(arrived.Bytes))
	return rest
}
