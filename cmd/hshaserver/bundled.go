package main

import (
	"github.com/hsha-go/hsha/cmd/internal/sockets"
	"github.com/hsha-go/hsha/netcal"
	"github.com/hsha-go/hsha/services/chat"
	"github.com/hsha-go/hsha/services/echo"
	"github.com/hsha-go/hsha/services/websocket"
)

var netcalService = service{
	name:    "netcal",
	summary: "the network calculator: framed JSON, or lines such as 6*7",
	define:  withoutFlags(netcal.NewServer),

	kinds: []sockets.Kind{webSocketKind}, overWebSocket: linesOverWebSocket,
}

var echoService = service{
	name:    "echo",
	summary: "sends every byte back",
	define:  withoutFlags(echo.NewServer),

	noQueueWait: `it cannot answer "busy", so the stream would be cut short`,

	kinds: []sockets.Kind{webSocketKind}, overWebSocket: websocket.NewServer,
}

var chatService = service{
	name:        "chat",
	summary:     "a chat for nc and browsers, with nicknames, rooms and private messages",
	noProcesses: "members in different processes could not hear each other",
	define:      withoutFlags(chat.NewServer),

	kinds: []sockets.Kind{webSocketKind}, overWebSocket: chatOverWebSocket,
}
