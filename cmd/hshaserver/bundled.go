package main

import (
	"flag"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/netcal"
	"github.com/hsha-go/hsha/services/chat"
	"github.com/hsha-go/hsha/services/echo"
	"github.com/hsha-go/hsha/services/httpd"
	"github.com/hsha-go/hsha/services/httpd/site"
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
}

var chatService = service{
	name:        "chat",
	summary:     "a chat for nc, with nicknames, rooms and private messages",
	noProcesses: "members in different processes could not hear each other",
	define:      withoutFlags(chat.NewServer),
}

var httpService = service{
	name:        "http",
	summary:     "an HTTP/1.1 server",
	idleTimeout: httpd.DefaultIdleTimeout,
	noInline:    "HTTP handlers block, on files and on streamed bodies",
	define: func(flags *flag.FlagSet) opener {
		root := flags.String("root", "", "serve the files in this `directory`")
		return func(zerolog.Logger) (*instance, error) {
			handler, err := site.New(*root)
			if err != nil {
				return nil, usagef("-root: %w", err)
			}
			web := serving(httpd.NewServer(handler))
			web.filePerConn = *root != ""
			return web, nil
		}
	},
}
