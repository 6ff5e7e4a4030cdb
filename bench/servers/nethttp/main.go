// Command nethttp is the standard library's HTTP server, with no timeouts, which is its fastest setting.
package main

import (
	"log"
	"net/http"

	"github.com/hsha-go/hsha/bench/servers/hello"
)

func main() { log.Fatal(http.Serve(hello.Listen(), http.HandlerFunc(hello.Handle))) }
