// Command relay copies each connection's bytes to and from a connection of its own to a back end.
package main

import (
	"context"
	"flag"
	"io"
	"log"
	"net"
	"sync"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/bench/servers/profile"
	"github.com/hsha-go/hsha/bench/servers/service"
)

func main() {
	var s service.Service
	flag.StringVar(&s.Address, "listen", "127.0.0.1:8888", "address")
	backend := flag.String("backend", "", "the back end's address")
	size := flag.Int("copy", 0, "in place of hsha, use two io.CopyBuffer loops with buffers of this many `bytes`")
	profile.Flag()
	flag.Parse()
	if *size > 0 {
		s.Accept(func(conn net.Conn) { copyBothWays(conn, *backend, *size) })
	}
	log.Fatal(newRelay(*backend).ListenAndServe(s.Address))
}

func newRelay(backend string) *hsha.Server {
	front := &hsha.Server{Handler: func(context.Context, *hsha.Conn, []byte, []byte) ([]byte, error) {
		return nil, hsha.ErrClose // a joined connection has no requests
	}}
	back := &hsha.Server{Host: front}
	front.OnOpen = func(ctx context.Context, c *hsha.Conn) error {
		other, err := back.Dial(ctx, backend)
		if err == nil {
			hsha.Join(c, other)
		}
		return err
	}
	return front
}

func copyBothWays(front net.Conn, backend string, size int) {
	back, err := net.Dial("tcp", backend)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = back.Close() }()
	var loops sync.WaitGroup
	for _, pair := range [][2]net.Conn{{front, back}, {back, front}} {
		loops.Go(func() {
			// The wrappers hide ReadFrom and WriteTo, with which io.CopyBuffer would splice.
			_, _ = io.CopyBuffer(struct{ io.Writer }{pair[0]}, struct{ io.Reader }{pair[1]}, make([]byte, size))
			_ = pair[0].(*net.TCPConn).CloseWrite()
		})
	}
	loops.Wait()
}
