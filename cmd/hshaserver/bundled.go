package main

import (
	"github.com/hsha-go/hsha/netcal"
	"github.com/hsha-go/hsha/services/chat"
	"github.com/hsha-go/hsha/services/echo"
)

var netcalService = service{
	name:    "netcal",
	summary: "the network calculator: framed JSON, or lines such as 6*7",
	define:  withoutFlags(netcal.NewServer),
}

var echoService = service{
	name:    "echo",
	summary: "sends every byte back",
	define:  withoutFlags(echo.NewServer),

	noQueueWait: `it cannot answer "busy", so the stream would be cut short`,
}

var chatService = service{
	name:        "chat",
	summary:     "a chat for nc, with nicknames, rooms and private messages",
	noProcesses: "members in different processes could not hear each other",
	define:      withoutFlags(chat.NewServer),
}
