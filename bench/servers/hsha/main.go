// Command hsha serves the benchmark's services on our library, with its default limits.
package main

import (
	"context"
	"flag"
	"log"
	"maps"
	"sync"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/bench/servers/service"
	"github.com/hsha-go/hsha/bench/servers/wire"
	"github.com/hsha-go/hsha/netcal"
)

func main() {
	server := netcal.NewServer()
	flag.IntVar(&server.Workers, "workers", 0, "Server.Workers")
	flag.IntVar(&server.Parallel, "parallel", 0, "Server.Parallel")
	flag.IntVar(&server.Reactors, "reactors", 0, "Server.Reactors")
	flag.BoolVar(&server.Inline, "inline", false, "Server.Inline")
	flag.BoolVar(&server.ReserveProcs, "reserve-procs", false, "Server.ReserveProcs")
	flag.StringVar((*string)(&server.Poller), "poller", "", "Server.Poller")
	flag.DurationVar(&server.Limits.MaxQueueWait, "max-queue-wait", 0, "Limits.MaxQueueWait")
	s := service.FromFlags(service.TLS, service.Stream, service.Broadcast)

	server.Codec, server.Handler, server.TLS = s.Codec, s.Handler, s.TLS
	if s.Name != service.NetCal {
		server.OnError = nil
	}
	switch s.Name {
	case service.Stream:
		server.Handler = stream
	case service.Broadcast:
		everyone := room{members: map[*hsha.Conn]struct{}{}}
		server.Handler, server.OnClose = everyone.handle, everyone.leave
	}
	log.Fatal(server.ListenAndServe(s.Address))
}

func stream(ctx context.Context, _ *hsha.Conn, _, _ []byte) ([]byte, error) {
	reply := hsha.Defer(ctx)
	reply.Done(nil, wire.Stream(reply))
	return nil, nil
}

type room struct {
	mu      sync.Mutex
	members map[*hsha.Conn]struct{}
}

func (r *room) handle(_ context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if string(request) != wire.Join {
		return nil, hsha.Broadcast(request, maps.Keys(r.members))
	}
	r.members[c] = struct{}{}
	return append(reply, request...), nil
}

func (r *room) leave(c *hsha.Conn, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.members, c)
}
