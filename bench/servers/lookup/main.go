// Command lookup answers each key with the value that a back end has for it. Its flags choose the engine that serves
// and the client that asks, so every engine runs the very same handler. hsha keeps its default settings.
package main

import (
	"encoding/binary"
	"flag"
	"log"
	"net"
	"net/http"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/bench/servers/hello"
	"github.com/hsha-go/hsha/bench/servers/profile"
	"github.com/hsha-go/hsha/bench/servers/service"
	"github.com/hsha-go/hsha/bench/servers/wire"
	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/services/httpd"
)

func main() {
	s := service.Service{Codec: codec.LengthPrefixed(wire.PrefixWidth, binary.BigEndian)}
	flag.StringVar(&s.Address, "listen", "127.0.0.1:8888", "address")
	backend := flag.String("backend", "", "the back end's address")
	engine := flag.String("on", "hsha", "hsha or net, with framed keys; httpd or nethttp, with the key as the path")
	client := flag.String("via", "go-redis", "client (hsha.Client), go-redis, rueidis, pgx or http-client")
	profile.Flag()
	flag.Parse()

	connect, known := clients[*client]
	if !known {
		log.Fatalf("there is no client %q", *client)
	}
	var err error
	if s.Handler, err = connect(*backend); err != nil {
		log.Fatal(err)
	}
	switch *engine {
	case "hsha":
		log.Fatal((&hsha.Server{Codec: s.Codec, Handler: s.Handler}).ListenAndServe(s.Address))
	case "net":
		s.Accept(func(conn net.Conn) {
			var batch service.Batch
			service.ReadLoop(conn, func(data []byte) (int, error) { return s.Respond(conn, &batch, data) })
		})
	case "httpd":
		log.Fatal(httpd.NewServer(byPath(s.Handler)).Serve(s.Listen()))
	case "nethttp":
		log.Fatal(http.Serve(s.Listen(), byPath(s.Handler)))
	}
	log.Fatalf("there is no engine %q", *engine)
}

func byPath(find hsha.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := find(r.Context(), nil, []byte(r.URL.Path), nil)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		w.Header().Set("Content-Type", hello.ContentType)
		_, _ = w.Write(value)
	}
}
