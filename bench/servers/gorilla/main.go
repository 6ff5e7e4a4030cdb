// Command gorilla serves WebSocket on gorilla/websocket, with pooled buffers and without the request's goroutine.
package main

import (
	"bytes"
	"iter"
	"log"
	"net/http"
	"sync"

	"github.com/gorilla/websocket"

	"github.com/hsha-go/hsha/bench/servers/hello"
	"github.com/hsha-go/hsha/bench/servers/room"
)

var (
	everyone = room.New[*websocket.Conn]()
	upgrader = websocket.Upgrader{WriteBufferPool: new(sync.Pool)}
	messages = sync.Pool{New: func() any { return new(bytes.Buffer) }}
)

func main() {
	log.Fatal(http.Serve(hello.Listen(), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c, err := upgrader.Upgrade(w, r, nil); err == nil {
			go serve(c)
		}
	})))
}

func serve(c *websocket.Conn) {
	defer c.Close()
	for {
		if answer(c) != nil {
			return
		}
	}
}

func answer(c *websocket.Conn) error {
	kind, reader, err := c.NextReader()
	if err != nil {
		return err
	}
	message := messages.Get().(*bytes.Buffer)
	defer messages.Put(message)
	message.Reset()
	if _, err := message.ReadFrom(reader); err != nil {
		return err
	}
	if everyone.Echoes(c, message.Bytes()) {
		return c.WriteMessage(kind, message.Bytes())
	}
	framed, err := websocket.NewPreparedMessage(kind, message.Bytes())
	if err != nil {
		return err
	}
	// One member that did not read would stop this loop. A real server pays for a writing goroutine each.
	return everyone.Broadcast(func(members iter.Seq[*websocket.Conn]) error {
		for member := range members {
			_ = member.WritePreparedMessage(framed) // which ends that member's own loop
		}
		return nil
	})
}
