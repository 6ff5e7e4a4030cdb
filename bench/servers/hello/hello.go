// Package hello is what the HTTP servers share: their flags, and the handler that greets whoever the path names.
// Any goroutine may call the handler.
package hello

import (
	"flag"
	"io"
	"net"
	"net/http"

	"github.com/hsha-go/hsha/bench/servers/profile"
	"github.com/hsha-go/hsha/bench/servers/service"
)

// Every response has this type, and a body that starts with the Greeting and goes on with the request's path.
const (
	ContentType = "text/plain; charset=utf-8"
	Greeting    = "Hello from "
)

// Handle answers as an ordinary net/http handler would.
func Handle(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", ContentType)
	_, _ = io.WriteString(w, Greeting)
	_, _ = io.WriteString(w, r.URL.Path)
}

// Listen parses the command line, with any flags that the server has added, and opens its address.
func Listen() net.Listener {
	var s service.Service
	flag.StringVar(&s.Address, "listen", "127.0.0.1:8888", "address")
	profile.Flag()
	flag.Parse()
	return s.Listen()
}
