// Command gnet serves on gnet, with handlers on its ants pool or on the event loop.
package main

import (
	"flag"
	"log"

	"github.com/panjf2000/gnet/v2"
	"github.com/panjf2000/gnet/v2/pkg/logging"

	"github.com/hsha-go/hsha/bench/servers/service"
)

func main() {
	inline := flag.Bool("inline", false, "run handlers on the event loop")
	multicore := flag.Bool("multicore", false, "run an event loop for each core")
	edge := flag.Bool("edge", false, "use edge-triggered epoll")
	s := service.FromFlags()
	var events gnet.EventHandler = &pooledServer{service: s}
	if *inline {
		events = &inlineServer{service: s}
	}
	log.Fatal(gnet.Run(events, "tcp://"+s.Address, gnet.WithMulticore(*multicore), gnet.WithEdgeTriggeredIO(*edge),
		gnet.WithReuseAddr(true), gnet.WithLogLevel(logging.ErrorLevel)))
}

type inlineServer struct {
	gnet.BuiltinEventEngine
	service *service.Service
}

// OnTraffic holds a partial frame itself, because gnet's Peek would copy all of it again after every read.
func (s *inlineServer) OnTraffic(c gnet.Conn) gnet.Action {
	batch := service.NewBatch()
	defer batch.Release()
	data, _ := c.Next(-1) // cannot be short
	held, _ := c.Context().(*service.Buffer)
	held, err := s.service.Feed(batch, held, data)
	c.SetContext(held)
	if err == nil && len(batch.Out) > 0 {
		_, err = c.Write(batch.Out)
	}
	if err != nil {
		return gnet.Close
	}
	return gnet.None
}
