// Kv is a key-value server that speaks the Redis protocol. This file is all of its plumbing: package resp is the
// protocol, and the other files are commands.
//
//	KV_PASSWORD=secret go run ./examples/kv &
//	REDISCLI_AUTH=secret redis-cli set greeting hello
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/examples/resp"
)

func newServer(password string) *hsha.Server {
	db := newDatabase(password)
	return &hsha.Server{Codec: resp.Commands{}, Handler: db.handle, OnClose: db.forget, OnError: resp.ErrorReply}
}

func main() {
	address := flag.String("listen", "127.0.0.1:6379", "host:port or unix:/path")
	flag.Parse()
	srv := newServer(os.Getenv("KV_PASSWORD"))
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
