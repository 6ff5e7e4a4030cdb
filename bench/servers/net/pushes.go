package main

import (
	"context"
	"net"
	"sync"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/bench/servers/service"
	"github.com/hsha-go/hsha/bench/servers/wire"
)

// backlog is how many messages a member may be behind before it is dropped.
const backlog = 16

// eachRequest calls handle for every request of a connection. Whatever is sent, handle sends itself.
func eachRequest(s *service.Service, conn net.Conn, handle func(request []byte) error) {
	own := *s
	own.Handler = func(_ context.Context, _ *hsha.Conn, request, _ []byte) ([]byte, error) {
		return nil, handle(request)
	}
	var unsent service.Batch
	service.ReadLoop(conn, func(data []byte) (int, error) { return own.Answer(&unsent, data) })
}

func stream(s *service.Service, conn net.Conn) {
	eachRequest(s, conn, func([]byte) error { return wire.Stream(conn) })
}

// A room shares one framed copy of a message. Each member has a writing goroutine, so a slow one holds up no other.
type room struct {
	mu      sync.Mutex
	members map[net.Conn]chan []byte
}

func (r *room) serve(s *service.Service, conn net.Conn) {
	outbox := make(chan []byte, backlog)
	go func() {
		for frame := range outbox {
			_, _ = conn.Write(frame) // the reader sees a failure too, and leaves
		}
	}()
	eachRequest(s, conn, func(request []byte) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		frame := wire.Frame(request)
		if string(request) == wire.Join {
			r.members[conn] = outbox
			offer(conn, outbox, frame)
			return nil
		}
		for member, outbox := range r.members {
			offer(member, outbox, frame)
		}
		return nil
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.members, conn)
	close(outbox)
}

func offer(member net.Conn, outbox chan<- []byte, frame []byte) {
	select {
	case outbox <- frame:
	default:
		_ = member.Close()
	}
}
