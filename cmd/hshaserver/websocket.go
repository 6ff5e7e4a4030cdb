package main

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/cmd/internal/sockets"
	"github.com/hsha-go/hsha/services/chat"
	"github.com/hsha-go/hsha/services/echo"
	"github.com/hsha-go/hsha/services/websocket"
)

const webSocketKind sockets.Kind = "ws"

// defaultHeartbeat makes a ping every 30 s, which is within the minute after which proxies commonly cut a silent peer.
const defaultHeartbeat = 90 * time.Second

func (s *settings) defineWebSocket() {
	heading := section{title: "WebSocket, on -listen ws:host:port"}
	for _, service := range services {
		if service.takes(webSocketKind) {
			heading.services = append(heading.services, service.name)
		}
	}
	s.sections = append(s.sections, heading)
	o := &s.webSocket
	s.define("ws-origin", "", "also let pages of this `site` connect, as in https://example.com, *.example.com or *; "+
		"may repeat", list(&o.Origins, parseOrigin))
	s.flags.BoolVar(&o.Compress, "ws-compress", false, "compress messages with permessage-deflate")
	s.place("ws-compress", "")
	o.Heartbeat = defaultHeartbeat
	s.define("ws-heartbeat", "90s",
		"ping a peer three times in this `duration`, and close it if it stays silent; 0 is off",
		into(&o.Heartbeat, parseDuration))
}

func parseOrigin(text string) (string, error) {
	if _, err := websocket.NewRoute(echo.NewServer(), websocket.Options{Origins: []string{text}}); err != nil {
		return "", errors.New("want a page's scheme and host, as in https://example.com, *.example.com or *")
	}
	return text, nil
}

// addWebSocket gives an instance its server for ws: sockets, if its service takes them.
func (s *settings) addWebSocket(i *instance) {
	if s.service.overWebSocket != nil {
		i.servers[webSocketKind] = s.service.overWebSocket(i.servers[sockets.Stream], s.webSocket)
	}
}

// linesOverWebSocket takes each message for a line, with or without the ending that terminal clients leave on it.
func linesOverWebSocket(app *hsha.Server, o websocket.Options) *hsha.Server {
	server := websocket.NewServer(app, o)
	server.Handler = func(ctx context.Context, c *hsha.Conn, message, reply []byte) ([]byte, error) {
		return app.Handler(ctx, c, bytes.Trim(message, "\r\n"), reply)
	}
	return server
}

func chatOverWebSocket(app *hsha.Server, o websocket.Options) *hsha.Server {
	o.Fallback = chat.Page()
	return linesOverWebSocket(app, o)
}
