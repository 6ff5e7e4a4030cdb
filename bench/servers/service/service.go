// Package service is what every benchmark server shares: its flags, the codec and handler that they choose, and the
// peers' one loop that decodes, handles and encodes. Any goroutine may use a [Service] once it is returned.
package service

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"flag"
	"log"
	"net"
	"slices"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/bench/servers/profile"
	"github.com/hsha-go/hsha/bench/servers/wire"
	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/netcal"
)

// The values of -service. Every server offers NetCal and Echo.
const (
	NetCal    = "netcal"
	Echo      = "echo"
	Stream    = "stream"
	Broadcast = "broadcast"
)

// TLS stands, among the extras of [FromFlags], for -tls-cert and -tls-key.
const TLS = "tls"

// A Service is what the command line asks a server to serve.
type Service struct {
	Name    string
	Address string
	Codec   codec.Codec
	// Handler is nil for Stream and Broadcast, which need the server's own connections.
	Handler hsha.Handler
	TLS     *tls.Config
}

// FromFlags parses the command line, with any flags that the server has added. It exits if that asks for anything but
// NetCal, Echo and the extras.
func FromFlags(extras ...string) *Service {
	s := &Service{Codec: codec.LengthPrefixed(wire.PrefixWidth, binary.BigEndian)}
	flag.StringVar(&s.Address, "listen", "127.0.0.1:8888", "address")
	flag.StringVar(&s.Name, "service", NetCal, "netcal, echo, stream or broadcast")
	sleep := flag.Duration("sleep", 0, "how long a request marked slow sleeps")
	spin := flag.Duration("spin", 0, "how long a request marked slow computes")
	var cert, key string
	if slices.Contains(extras, TLS) {
		flag.StringVar(&cert, "tls-cert", "", "certificate file")
		flag.StringVar(&key, "tls-key", "", "key file")
	}
	profile.Flag()
	flag.Parse()

	switch {
	case s.Name == NetCal:
		s.Codec, s.Handler = netcal.Codec(), netcal.Handle
	case s.Name == Echo:
		s.Handler = echo
	case !slices.Contains(extras, s.Name):
		log.Fatalf("this server does not offer -service %s", s.Name)
	}
	if *sleep > 0 || *spin > 0 {
		s.Handler = slowed(s.Handler, *sleep, *spin)
	}
	if cert != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			log.Fatal(err)
		}
		s.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	return s
}

// Listen opens the service's address, or exits. It turns off what package net adds by default and would slow a peer
// down: Multipath TCP, and the four calls that set up keep-alive on each connection.
func (s *Service) Listen() net.Listener {
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp", s.Address)
	if err != nil {
		log.Fatal(err)
	}
	return listener
}

func echo(_ context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
	return append(reply, request...), nil
}

func slowed(handler hsha.Handler, sleep, spin time.Duration) hsha.Handler {
	return func(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
		if bytes.Contains(request, []byte(wire.SlowMark)) {
			time.Sleep(sleep)
			compute(spin)
		}
		return handler(ctx, c, request, reply)
	}
}

// compute keeps its P for the duration, as a CPU-bound handler does.
func compute(duration time.Duration) {
	for start := time.Now(); time.Since(start) < duration; {
		continue
	}
}
