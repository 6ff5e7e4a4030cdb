// Command importer is a user's own module: it serves the calculator with the library, and prints where.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os/signal"
	"syscall"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/netcal"
)

func main() {
	stopped, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	server := &hsha.Server{Codec: netcal.Codec(), Handler: netcal.Handle, Workers: 16}
	go func() { _ = server.Serve(listener) }()
	fmt.Println("listening on", listener.Addr())
	<-stopped.Done()
	if err := server.Shutdown(context.Background()); err != nil {
		log.Fatal(err)
	}
}
