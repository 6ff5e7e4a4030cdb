// Command httphsha serves the benchmark's net/http handler on our library, with its default limits.
package main

import (
	"flag"
	"log"
	"net/http"

	"github.com/hsha-go/hsha/bench/servers/hello"
	"github.com/hsha-go/hsha/services/httpd"
)

func main() {
	server := httpd.NewServer(http.HandlerFunc(hello.Handle))
	flag.IntVar(&server.Workers, "workers", 0, "Server.Workers")
	flag.StringVar((*string)(&server.Poller), "poller", "", "Server.Poller")
	listener := hello.Listen()
	log.Fatal(server.Serve(listener))
}
