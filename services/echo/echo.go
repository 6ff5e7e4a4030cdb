// Package echo sends every byte back, as RFC 862 describes. It keeps no state.
package echo

import (
	"context"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
)

// NewServer returns a binary-safe echo server. The caller may set its model, limits, TLS and logger.
func NewServer() *hsha.Server {
	return &hsha.Server{
		Codec: codec.Raw(),
		Handler: func(_ context.Context, _ *hsha.Conn, request, _ []byte) ([]byte, error) {
			return request, nil
		},
	}
}
