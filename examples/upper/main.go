// Upper is the smallest server: it answers each line in capitals.
//
//	go run ./examples/upper &
//	echo hello | nc -N 127.0.0.1 8888
package main

import (
	"bytes"
	"context"
	"flag"
	"log"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
)

func newServer() *hsha.Server {
	return &hsha.Server{
		Codec: codec.Lines(),
		Handler: func(_ context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
			return append(reply, bytes.ToUpper(request)...), nil
		},
	}
}

func main() {
	address := flag.String("listen", "127.0.0.1:8888", "host:port or unix:/path")
	flag.Parse()
	log.Fatal(newServer().ListenAndServe(*address))
}
