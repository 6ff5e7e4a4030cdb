// Eventloop is an echo server on the bare reactor: one goroutine, callbacks and timers, and no hsha.Server.
// It shows the pattern, and how much the Server does for a handler. It needs Linux.
//
//	go run ./examples/eventloop &
//	echo hello | nc -N 127.0.0.1 8888
package main

import (
	"context"
	"flag"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/hsha-go/hsha/io/reactor"
	"github.com/hsha-go/hsha/io/socket"
)

func main() {
	address := flag.String("listen", "127.0.0.1:8888", "host:port or unix:/path")
	flag.Parse()
	listener, err := socket.Listen(*address)
	if err != nil {
		log.Fatal(err)
	}
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if err := serve(ctx, listener, time.Minute); err != nil {
		log.Fatal(err)
	}
}

// serve echoes until ctx ends, and closes connections that move no bytes for idleTimeout.
func serve(ctx context.Context, listener net.Listener, idleTimeout time.Duration) error {
	defer func() { _ = listener.Close() }()
	listenFD, err := socket.TakeListener(listener)
	if err != nil {
		return err
	}
	defer socket.Close(listenFD)
	loop, err := reactor.New(reactor.Options{})
	if err != nil {
		return err
	}
	s := &server{loop: loop, idleTimeout: idleTimeout, conns: map[int]*conn{}}
	if _, err := loop.Accept(listenFD, s.open); err != nil {
		return err
	}
	// Another goroutine may not touch the connections, so it asks the loop to.
	context.AfterFunc(ctx, func() { loop.Post(s.stop) })
	return loop.Run()
}
