// Command net is the standard library's server: a goroutine for each connection, which reads, answers and writes.
package main

import (
	"flag"
	"net"

	"github.com/hsha-go/hsha/bench/servers/service"
)

func main() {
	standardJSON := flag.Bool("json", false, "parse and format NetCal's payloads with encoding/json")
	s := service.FromFlags(service.TLS, service.Stream, service.Broadcast)
	if *standardJSON {
		s.Handler = calculateWithJSON
	}
	switch s.Name {
	case service.Stream:
		s.Accept(func(conn net.Conn) { stream(s, conn) })
	case service.Broadcast:
		everyone := room{members: map[net.Conn]chan []byte{}}
		s.Accept(func(conn net.Conn) { everyone.serve(s, conn) })
	default:
		s.Accept(func(conn net.Conn) {
			var batch service.Batch
			service.ReadLoop(conn, func(data []byte) (int, error) { return s.Respond(conn, &batch, data) })
		})
	}
}
