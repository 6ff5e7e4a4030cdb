package syslog

import (
	"bytes"
	"context"
	"iter"
	"math/bits"
	"net/netip"
	"slices"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/services/syslog/framing"
	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/routes"
	"github.com/hsha-go/hsha/services/syslog/spool"
)

// A sender is the state of one connection. Its handlers run one at a time.
type sender struct {
	peer      []byte
	certified [][]byte
	splitter  framing.Splitter
	courier   spool.Courier
	parcels   []spool.Parcel // a shipment's, kept for the next
}

func senderOf(c *hsha.Conn) *sender {
	from := hsha.State[sender](c)
	if from.peer == nil {
		from.certified = routes.CertifiedNames(c.TLS())
		from.peer = []byte("localhost") // a unix socket's peer has no address
		if address, err := netip.ParseAddrPort(c.RemoteAddr().String()); err == nil {
			from.peer = address.Addr().Unmap().AppendTo(nil)
		}
	}
	return from
}

// A shipment sorts the messages of one request into a parcel for each sink. No reload completes until it is released.
type shipment struct {
	service *Service
	from    *sender
	origin  record.Origin
	size    int
	parcels []spool.Parcel // by sink
	filled  routes.Choice

	received, unrouted uint64
}

func (s *Service) newShipment(from *sender, size int) shipment {
	s.mu.RLock()
	sinks := len(s.routing.spools)
	from.parcels = slices.Grow(from.parcels[:0], sinks)[:sinks]
	origin := record.Origin{Received: time.Now(), Peer: from.peer, Certified: from.certified}
	return shipment{service: s, from: from, origin: origin, size: size, parcels: from.parcels}
}

func (s *shipment) release() {
	s.service.received.Add(s.received)
	s.service.unrouted.Add(s.unrouted)
	clear(s.parcels)
	s.service.mu.RUnlock()
}

func (s *shipment) add(message framing.Message) {
	if len(message.Text) == 0 {
		return
	}
	to := s.service.routing.table.Route(message.Text, s.origin)
	if s.received++; to == 0 {
		s.unrouted++
	}
	for i := range each(to) {
		// A sink that takes the first message tends to take them all.
		if s.filled == 0 {
			s.parcels[i].Reserve(s.size)
		}
		s.parcels[i].Sink = 1 << i
		s.parcels[i].Add(message, uint64(to))
	}
	s.filled |= to
}

// post hands the parcels to their sinks, and defers the answer until all have committed them. It returns the answer
// for the handler to return, which sends it only if there was nothing to wait for.
//
// Without an answer the end of ctx changes nothing: what has been received is stored, whatever became of its sender.
func (s *shipment) post(ctx context.Context, answer []byte) []byte {
	if s.filled == 0 {
		return answer
	}
	filled := s.parcels[:0]
	for i := range each(s.filled) {
		s.parcels[i].Origin, s.parcels[i].To = s.origin, s.service.routing.spools[i]
		filled = append(filled, s.parcels[i])
	}
	request := spool.Request{Context: ctx, Reply: hsha.Defer(ctx), Answer: bytes.Clone(answer), Size: s.size}
	s.from.courier.Post(request, filled)
	return answer
}

func each(chosen routes.Choice) iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := uint64(chosen); rest != 0 && yield(bits.TrailingZeros64(rest)); rest &= rest - 1 {
		}
	}
}
