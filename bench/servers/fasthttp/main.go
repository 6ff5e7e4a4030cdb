// Command fasthttp is that library's server. The handler is written for its own API, which recycles every request.
package main

import (
	"flag"
	"log"

	"github.com/valyala/fasthttp"

	"github.com/hsha-go/hsha/bench/servers/hello"
)

func main() {
	server := fasthttp.Server{Handler: greet, NoDefaultServerHeader: true}
	flag.BoolVar(&server.ReduceMemoryUsage, "lean", false, "give up an idle connection's buffers")
	listener := hello.Listen()
	log.Fatal(server.Serve(listener))
}

func greet(ctx *fasthttp.RequestCtx) {
	ctx.SetContentType(hello.ContentType)
	_, _ = ctx.WriteString(hello.Greeting)
	_, _ = ctx.Write(ctx.Path())
}
