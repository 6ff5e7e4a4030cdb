// Command nbio serves on nbio, with handlers on its pollers.
package main

import (
	"log"
	"net"

	"github.com/lesismal/nbio"
	"github.com/lesismal/nbio/logging"

	"github.com/hsha-go/hsha/bench/servers/service"
)

func main() {
	s := service.FromFlags()
	logging.SetLevel(logging.LevelError)
	engine := nbio.NewEngine(nbio.Config{
		Network: "tcp", Addrs: []string{s.Address},
		Listen: func(string, string) (net.Listener, error) { return s.Listen(), nil },
	})
	engine.OnData(func(c *nbio.Conn, data []byte) {
		batch := service.NewBatch()
		defer batch.Release()
		held, _ := c.Session().(*service.Buffer)
		held, err := s.Feed(batch, held, data)
		c.SetSession(held)
		if err == nil && len(batch.Out) > 0 {
			_, err = c.Write(batch.Out)
		}
		if err != nil {
			_ = c.Close()
		}
	})
	if err := engine.Start(); err != nil {
		log.Fatal(err)
	}
	select {}
}
