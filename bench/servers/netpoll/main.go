// Command netpoll serves on CloudWeGo's netpoll, which runs one connection's callbacks in order on its own pool.
package main

import (
	"context"
	"flag"
	"log"

	"github.com/cloudwego/netpoll"

	"github.com/hsha-go/hsha/bench/servers/service"
)

func main() {
	pollers := flag.Int("pollers", 0, "number of pollers, or 0 for netpoll's choice")
	s := service.FromFlags()
	if err := netpoll.Configure(netpoll.Config{PollerNum: *pollers}); err != nil {
		log.Fatal(err)
	}
	loop, err := netpoll.NewEventLoop(func(_ context.Context, conn netpoll.Connection) error {
		if err := respond(s, conn); err != nil {
			return conn.Close()
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(loop.Serve(s.Listen()))
}

// respond answers straight from netpoll's buffer. It waits until there is a whole frame, since netpoll would call it
// again at once.
func respond(s *service.Service, conn netpoll.Connection) error {
	batch := service.NewBatch()
	defer batch.Release()
	reader, writer := conn.Reader(), conn.Writer()
	for seen := 0; ; {
		data, err := reader.Peek(max(reader.Len(), seen+1))
		if err != nil {
			return err
		}
		used, err := s.Answer(batch, data)
		if err != nil {
			return err
		}
		if used == 0 {
			seen = len(data)
			continue
		}
		if _, err := writer.WriteBinary(batch.Out); err != nil {
			return err
		}
		if err := writer.Flush(); err != nil {
			return err
		}
		if err := reader.Skip(used); err != nil {
			return err
		}
		return reader.Release()
	}
}
