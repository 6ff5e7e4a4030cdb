package httpd_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"

	"github.com/hsha-go/hsha/services/httpd"
)

func ExampleNewServer() {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /hello/{name}", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, "Hello, %s.\n", r.PathValue("name"))
	})
	server := httpd.NewServer(mux)
	server.Workers = 16

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()

	response, err := http.Get("http://" + listener.Addr().String() + "/hello/reactor")
	if err != nil {
		log.Fatal(err)
	}
	_, _ = io.Copy(os.Stdout, response.Body)
	_ = response.Body.Close()
	_ = server.Shutdown(context.Background())
	// Output: Hello, reactor.
}
