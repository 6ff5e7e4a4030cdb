package main

import (
	"flag"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/services/httpd"
	"github.com/hsha-go/hsha/services/httpd/site"
)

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
