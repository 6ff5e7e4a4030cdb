package syslog

import (
	"bytes"
	"context"
	"math"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/services/syslog/framing"
)

// NewStreamServer returns a server for syslog over TCP, TLS or a unix socket.
func (s *Service) NewStreamServer() *hsha.Server {
	var limits hsha.Limits
	return &hsha.Server{
		Codec:   framing.Stream(),
		OneWay:  true,
		Prepare: func(server *hsha.Server) error { return prepare(server, &limits) },
		Handler: func(ctx context.Context, c *hsha.Conn, request, _ []byte) ([]byte, error) {
			from := senderOf(c)
			shipment := s.newShipment(from, len(request))
			defer shipment.release()
			for message := range from.splitter.Messages(request, hsha.Tag(ctx), sizeLimit(limits.MaxFrame)) {
				shipment.add(message)
			}
			return shipment.post(ctx, nil), nil
		},
	}
}

func sizeLimit(limit int) int {
	if limit == hsha.Off {
		return math.MaxInt
	}
	return limit
}

// NewPacketServer returns a server for syslog over UDP or a unix datagram socket, to be run with
// [hsha.Server.ServePacket].
func (s *Service) NewPacketServer() *hsha.Server {
	return &hsha.Server{
		OneWay:  true,
		Prepare: s.preparePackets,
		Handler: func(ctx context.Context, c *hsha.Conn, request, _ []byte) ([]byte, error) {
			shipment := s.newShipment(senderOf(c), len(request))
			defer shipment.release()
			shipment.add(framing.Whole(request))
			return shipment.post(ctx, nil), nil
		},
	}
}

// NewRELPServer returns a server for RELP. It acknowledges a record once its sinks have committed it.
func (s *Service) NewRELPServer() *hsha.Server {
	var limits hsha.Limits
	return &hsha.Server{
		Codec: framing.RELP(),
		// A failing sink lets go of the records of a sender that has left, since it will send them again.
		CancelAtEOF: true,
		Prepare:     func(server *hsha.Server) error { return prepare(server, &limits) },
		Handler: func(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
			from := senderOf(c)
			from.courier.SetMaxPending(sizeLimit(limits.MaxPending))
			return s.handleRELP(ctx, from, request, reply)
		},
		OnDrain: func(_ context.Context, c *hsha.Conn) {
			_ = c.Send([]byte(framing.ServerClose)) // a client that has left needs no hint
		},
		OnError: func(_ *hsha.Conn, _ error, _, reply []byte) ([]byte, bool) {
			return append(reply, framing.ServerClose...), false
		},
	}
}

func (s *Service) handleRELP(ctx context.Context, from *sender, request, reply []byte) ([]byte, error) {
	shipment := s.newShipment(from, len(request))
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
