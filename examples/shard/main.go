// Shard is a proxy that spreads keys over Redis servers. No handler waits: each passes its request on, and the reactor
// finishes the reply when the answer comes.
//
//	go run ./examples/shard -backend 127.0.0.1:7001 -backend 127.0.0.1:7002 &
//	redis-cli mget one two three
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	address := flag.String("listen", "127.0.0.1:6379", "host:port or unix:/path")
	var backends []string
	flag.Func("backend", "a Redis server's `address`; one for each shard, always in one order", func(a string) error {
		backends = append(backends, a)
		return nil
	})
	if flag.Parse(); len(backends) == 0 || flag.NArg() > 0 {
		log.Fatal("usage: shard [-listen ADDRESS] -backend ADDRESS [-backend ADDRESS ...]")
	}
	srv := newServer(backends)
	stopping, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	go func() {
		if err := srv.ListenAndServe(*address); stopping.Err() == nil {
			log.Fatal(err)
		}
	}()
	<-stopping.Done()
	grace, cancel := context.WithTimeout(context.Background(), 8*time.Second)
	err := srv.Shutdown(grace)
	cancel()
	if err != nil {
		log.Fatal(err)
	}
}
