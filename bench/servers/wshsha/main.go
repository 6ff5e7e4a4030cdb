// Command wshsha serves WebSocket on our library, with its default limits.
package main

import (
	"context"
	"flag"
	"iter"
	"log"
	"net/http"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/bench/servers/hello"
	"github.com/hsha-go/hsha/bench/servers/room"
	"github.com/hsha-go/hsha/services/httpd"
	"github.com/hsha-go/hsha/services/websocket"
)

type userKey struct{}

func main() {
	everyone := room.New[*hsha.Conn]()
	app := &hsha.Server{Handler: func(_ context.Context, c *hsha.Conn, message, _ []byte) ([]byte, error) {
		if everyone.Echoes(c, message) {
			return message, nil
		}
		return nil, everyone.Broadcast(func(members iter.Seq[*hsha.Conn]) error { return hsha.Broadcast(message, members) })
	}}
	asRoute := flag.Bool("route", false, "serve as a route of an HTTP server, behind middleware that names the user")
	flag.BoolVar(&app.Inline, "inline", false, "Server.Inline")
	listener := hello.Listen()
	server := websocket.NewServer(app, websocket.Options{})
	if *asRoute {
		route, err := websocket.NewRoute(app, websocket.Options{})
		if err != nil {
			log.Fatal(err)
		}
		server = httpd.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			route.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, "ann")))
		}))
	}
	log.Fatal(server.Serve(listener))
}
