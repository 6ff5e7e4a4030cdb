package httpd

import (
	"errors"
	"net/http"

	"github.com/hsha-go/hsha"
)

// exchangeKey finds a request's own context behind those that middleware has derived from it.
type exchangeKey struct{}

// Switch answers a request that has an Upgrade field with 101 and w's header fields. Once the handler has returned,
// the connection belongs to another server, as [hsha.Switch] describes. After an error nothing has been written.
//
// If the client gets any other response after all, as from middleware that times out, the connection is closed.
func Switch(w http.ResponseWriter, r *http.Request, to *hsha.Server) (*hsha.Conn, error) {
	ctx, ok := r.Context().Value(exchangeKey{}).(*requestContext)
	switch {
	case !ok:
		return nil, errors.New("httpd: Switch needs a request that an httpd server has read as HTTP/1.1")
	case r.Header["Upgrade"] == nil || r.ContentLength != 0 || r.Close:
		return nil, errors.New("httpd: Switch needs a request with Upgrade, and with no body or Connection: close")
	}
	if err := hsha.Switch(ctx.job, to); err != nil {
		return nil, err
	}
	ctx.switched.Store(true)
	w.WriteHeader(http.StatusSwitchingProtocols)
	return ctx.conn, nil
}
