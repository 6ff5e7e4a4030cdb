// Command gws serves WebSocket on gws's own server, which spares it net/http.
package main

import (
	"iter"
	"log"

	"github.com/lxzan/gws"

	"github.com/hsha-go/hsha/bench/servers/hello"
	"github.com/hsha-go/hsha/bench/servers/room"
)

type handler struct {
	gws.BuiltinEventHandler
	everyone *room.Room[*gws.Conn]
}

// OnMessage leaves a failed write to end the connection's read loop.
func (h *handler) OnMessage(c *gws.Conn, message *gws.Message) {
	defer message.Close()
	if h.everyone.Echoes(c, message.Bytes()) {
		_ = c.WriteMessage(message.Opcode, message.Bytes())
		return
	}
	framed := gws.NewBroadcaster(message.Opcode, message.Bytes())
	defer framed.Close()
	_ = h.everyone.Broadcast(func(members iter.Seq[*gws.Conn]) error {
		for member := range members {
			_ = framed.Broadcast(member)
		}
		return nil
	})
}

func main() {
	server := gws.NewServer(&handler{everyone: room.New[*gws.Conn]()}, nil)
	log.Fatal(server.RunListener(hello.Listen()))
}
