package httpd

import (
	"cmp"
	"errors"
	"time"

	"github.com/hsha-go/hsha"
)

// DefaultIdleTimeout is how long a server from [NewServer] waits for a client: for its next request, or for more of
// the present one.
const DefaultIdleTimeout = 2 * time.Minute

var errUnprepared = errors.New("httpd: Server.Prepare was replaced by a function that does not call it")

// prepare is the server's Prepare.
func (s *service) prepare(server *hsha.Server) error {
	switch {
	case server.Inline:
		return errors.New("httpd: Server.Inline cannot be used, because HTTP handlers block")
	case server.Unordered:
		return errors.New("httpd: Server.Unordered cannot be used, because only order pairs responses with requests")
	case server.OneWay:
		return errors.New("httpd: Server.OneWay cannot be used, because HTTP has responses")
	}
	server.Workers = cmp.Or(server.Workers, hsha.Off)
	limits := &server.Limits
	limits.RequestTimeout = cmp.Or(limits.RequestTimeout, hsha.Off)
	limits.IdleTimeout = cmp.Or(limits.IdleTimeout, DefaultIdleTimeout)
	limits.ReadTimeout = cmp.Or(limits.ReadTimeout, DefaultIdleTimeout)
	server.TLS = s.http2.negotiating(server.TLS)
	s.standIn.prepare(server)
	return s.http2.prepare(server)
}
