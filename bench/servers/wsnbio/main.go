// Command wsnbio serves WebSocket on nbio's pollers, with handlers on its pool and recycled payloads.
package main

import (
	"iter"
	"log"
	"net"
	"net/http"

	"github.com/lesismal/nbio/logging"
	"github.com/lesismal/nbio/nbhttp"
	"github.com/lesismal/nbio/nbhttp/websocket"

	"github.com/hsha-go/hsha/bench/servers/hello"
	"github.com/hsha-go/hsha/bench/servers/room"
)

func main() {
	everyone, upgrader := room.New[*websocket.Conn](), websocket.NewUpgrader()
	listener := hello.Listen()
	logging.SetLevel(logging.LevelError)
	upgrader.KeepaliveTime = 0 // which would set a deadline for each message
	// A failed write closes its connection.
	upgrader.OnMessage(func(c *websocket.Conn, kind websocket.MessageType, message []byte) {
		if everyone.Echoes(c, message) {
			_ = c.WriteMessage(kind, message)
			return
		}
		_ = everyone.Broadcast(func(members iter.Seq[*websocket.Conn]) error {
			for member := range members {
				_ = member.WriteMessage(kind, message)
			}
			return nil
		})
	})
	upgrader.Engine = nbhttp.NewEngine(nbhttp.Config{
		Network: "tcp", Addrs: []string{listener.Addr().String()},
		Listen:  func(string, string) (net.Listener, error) { return listener, nil },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = upgrader.Upgrade(w, r, nil) }),

		ReleaseWebsocketPayload: true, MaxWebsocketFramePayloadSize: 2 << 20,
	})
	if err := upgrader.Engine.Start(); err != nil {
		log.Fatal(err)
	}
	select {}
}
