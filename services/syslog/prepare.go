package syslog

import (
	"cmp"
	"crypto/tls"
	"errors"

	"github.com/hsha-go/hsha"
)

// prepare fills in the log server's defaults, refuses the settings under which it would lose or reorder records, and
// gives the limits that then hold.
func prepare(server *hsha.Server, resolved *hsha.Limits) (err error) {
	limits := &server.Limits
	switch {
	case server.Parallel > 1:
		return errors.New("syslog: Server.Parallel would reorder a sender's records")
	case limits.MaxQueueWait > 0:
		return errors.New("syslog: Limits.MaxQueueWait would lose the records that waited too long")
	}
	// A record waits for its sinks for as long as they need, and no handler blocks.
	limits.RequestTimeout = hsha.Off
	// A sender with a buffer may pause for long in the middle of a line.
	limits.ReadTimeout = cmp.Or(limits.ReadTimeout, hsha.Off)
	server.TLS = suitingGnuTLS(withoutTickets(server.TLS))
	*resolved, err = limits.Resolved()
	return err
}

func (s *Service) preparePackets(server *hsha.Server) error {
	// A sender of datagrams cannot be paused, so its burst needs room for as long as a disk may take to sync.
	server.Limits.MaxPending = cmp.Or(server.Limits.MaxPending, 8<<20)
	if limit := &server.Limits.MaxFrame; *limit > 0 {
		// The server would refuse a larger datagram, not cut it. Those of a unix socket are larger than UDP's.
		const overUDP, overUnix = 64 << 10, 256 << 10
		if *limit = max(*limit, overUDP); server.Limits.MaxMemory <= 0 || server.Limits.MaxMemory >= 4*overUnix {
			*limit = max(*limit, overUnix)
		}
	}
	if server.TLS != nil {
		s.config.Logger.Warn().Msg("UDP has no TLS: anyone who can reach its port may write records, with no certificate")
	}
	return prepare(server, new(hsha.Limits))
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
