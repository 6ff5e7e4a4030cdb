// Command pond is net with a bounded pool: each connection's goroutine hands a read to a worker, which answers and
// writes, and waits for it so that replies stay in order.
package main

import (
	"flag"
	"net"

	"github.com/alitto/pond/v2"

	"github.com/hsha-go/hsha/bench/servers/service"
)

func main() {
	workers := flag.Int("workers", 16, "pool size")
	s := service.FromFlags()
	pool := pond.NewPool(*workers)
	s.Accept(func(conn net.Conn) {
		var (
			batch service.Batch
			input []byte
			used  int
			done  = make(chan error, 1)
		)
		task := func() {
			var err error
			used, err = s.Respond(conn, &batch, input)
			done <- err
		}
		service.ReadLoop(conn, func(data []byte) (int, error) {
			input = data
			err := pool.Go(task)
			if err == nil {
				err = <-done
			}
			return used, err
		})
	})
}
