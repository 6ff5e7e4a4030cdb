package syslog

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"math"
	"sync"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/services/syslog/framing"
)

// NewStreamServer returns a server for syslog over TCP, TLS or a unix socket.
func (s *Service) NewStreamServer() *hsha.Server {
	server := &hsha.Server{Codec: framing.Stream(), OneWay: true}
	limit := sync.OnceValue(func() int { return messageLimit(server.Limits) }) // the caller may yet set them
	server.Handler = func(ctx context.Context, c *hsha.Conn, request, _ []byte) ([]byte, error) {
		from := senderOf(c)
		shipment := s.newShipment(from, len(request))
		defer shipment.release()
		for message := range from.splitter.Messages(request, limit()) {
			shipment.add(message)
		}
		return shipment.post(ctx, nil), nil
	}
	return Safeguard(server)
}

func messageLimit(limits hsha.Limits) int {
	limits, _ = limits.Resolved() // a server with bad limits has not started
	if limits.MaxFrame == hsha.Off {
		return math.MaxInt
	}
	return limits.MaxFrame
}

// NewPacketServer returns a server for syslog over UDP, to be run with [hsha.Server.ServePacket].
func (s *Service) NewPacketServer() *hsha.Server {
	return Safeguard(&hsha.Server{
		OneWay: true,
		Handler: func(ctx context.Context, c *hsha.Conn, request, _ []byte) ([]byte, error) {
			shipment := s.newShipment(senderOf(c), len(request))
			defer shipment.release()
			shipment.add(framing.Whole(request))
			return shipment.post(ctx, nil), nil
		},
	})
}

// NewRELPServer returns a server for RELP. It acknowledges a record once all of its sinks have committed it.
func (s *Service) NewRELPServer() *hsha.Server {
	return Safeguard(&hsha.Server{
		Codec:   framing.RELP(),
		Handler: s.handleRELP,
		OnDrain: func(_ context.Context, c *hsha.Conn) {
			_ = c.Send([]byte(framing.ServerClose)) // a client that has left needs no hint
		},
		OnError: func(_ *hsha.Conn, _ error, _, reply []byte) ([]byte, bool) {
			return append(reply, framing.ServerClose...), false
		},
	})
}

func (s *Service) handleRELP(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
	shipment := s.newShipment(senderOf(c), len(request))
	defer shipment.release()
	for command := range framing.Commands(request) {
		switch string(command.Name) {
		case "syslog":
			shipment.add(command.Data)
			reply = command.AppendResponse(reply, "200 OK")
		case "open":
			reply = command.AppendResponse(reply, acceptOffers(command.Data.Text))
		case "close":
			reply = append(command.AppendResponse(reply, ""), framing.ServerClose...)
			return shipment.post(ctx, reply), hsha.ErrClose
		default:
			reply = command.AppendResponse(reply, "500 unknown command")
		}
	}
	return shipment.post(ctx, reply), nil
}

// acceptOffers answers in the client's version: the specification's is 1, but librelp still calls it 0.
func acceptOffers(offers []byte) string {
	const features = "\nrelp_software=hsha\ncommands=syslog"
	if bytes.Contains(offers, []byte("relp_version=0")) {
		return "200 OK\nrelp_version=0" + features
	}
	return "200 OK\nrelp_version=1" + features
}

// Safeguard changes the settings under which a server would lose or reorder records, and returns the server.
// A new server has it applied; apply it again after replacing the Limits or setting TLS.
func Safeguard(server *hsha.Server) *hsha.Server {
	server.Parallel = 1
	server.Limits.MaxQueueWait = hsha.Off
	// A sender with a buffer may pause for long in the middle of a line.
	server.Limits.ReadTimeout = cmp.Or(server.Limits.ReadTimeout, hsha.Off)
	if server.Codec == nil {
		// A sender of datagrams cannot be paused, so its burst needs room for as long as a disk may take to sync.
		server.Limits.MaxPending = cmp.Or(server.Limits.MaxPending, 8<<20)
		if limit := &server.Limits.MaxFrame; *limit > 0 {
			*limit = max(*limit, 64<<10) // the server would refuse a larger datagram, not cut it
		}
	}
	server.TLS = suitingGnuTLS(withoutTickets(server.TLS))
	return server
}

// withoutTickets is for senders that never read. With a session ticket unread, their close would be a reset, which
// discards the records that they have not yet transmitted.
func withoutTickets(config *tls.Config) *tls.Config {
	if config == nil {
		return nil
	}
	config = config.Clone()
	config.SessionTicketsDisabled = true
	if choose := config.GetConfigForClient; choose != nil {
		config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			chosen, err := choose(hello)
			return withoutTickets(chosen), err
		}
	}
	return config
}
