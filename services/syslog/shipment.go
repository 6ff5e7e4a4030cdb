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
	origin  record.Origin
	size    int
	parcels []spool.Parcel // by sink
	filled  routes.Choice
}

func (s *Service) newShipment(from *sender, size int) shipment {
	s.mu.RLock()
	sinks := len(s.routing.spools)
	from.parcels = slices.Grow(from.parcels[:0], sinks)[:sinks]
	origin := record.Origin{Received: time.Now(), Peer: from.peer, Certified: from.certified}
	return shipment{service: s, origin: origin, size: size, parcels: from.parcels}
}

func (s *shipment) release() {
	clear(s.parcels)
	s.service.mu.RUnlock()
}

func (s *shipment) add(message framing.Message) {
	if len(message.Text) == 0 {
		return
	}
	to := s.service.routing.table.Route(message.Text, s.origin)
	for i := range each(to) {
		// A sink that takes the first message tends to take them all.
		if s.filled == 0 {
			s.parcels[i].Reserve(s.size)
		}
		s.parcels[i].Add(message)
	}
	s.filled |= to
}

// post hands the parcels to their sinks, and defers the answer until all have committed them. It returns the answer
// for the handler to return, which sends it only if there was nothing to wait for.
//
// The end of ctx changes nothing: what has been received is stored, whatever became of its sender.
func (s *shipment) post(ctx context.Context, answer []byte) []byte {
	if s.filled == 0 {
		return answer
	}
	receipt := spool.NewReceipt(hsha.Defer(ctx), bytes.Clone(answer), bits.OnesCount64(uint64(s.filled)))
	for i := range each(s.filled) {
		s.parcels[i].Origin, s.parcels[i].Receipt = s.origin, receipt
		s.service.routing.spools[i].Post(s.parcels[i])
	}
	return answer
}

func each(chosen routes.Choice) iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := uint64(chosen); rest != 0 && yield(bits.TrailingZeros64(rest)); rest &= rest - 1 {
		}
	}
}
