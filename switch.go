package hsha

import (
	"context"
	"crypto/tls"
	"errors"

	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/io/transport"
)

// Switch changes the protocol of a running handler's connection. After this request's reply, the connection has the
// codec, handler, hooks and limits of to, beginning with OnOpen, and keeps its engine, its TLS and its [State].
// At its end, the OnClose of each server that it has had runs. A request that fails after Switch closes it instead.
// One server can take all connections, and needs no listener. If it has OnShutdown, it is kept until the stop.
//
// Bytes that the peer has sent ahead go to the new codec, provided that the old one marked the request with
// codec.Pivot. If it did not, and has decoded them, the connection is closed after the reply.
func Switch(ctx context.Context, to *Server) error {
	conn, _ := handler.ConnOf(ctx)
	if conn == nil {
		return errors.New("hsha: Switch needs a handler's context")
	}
	protocol, err := to.protocolOn(transport.HomeOf(conn).Engine())
	if err != nil {
		return err
	}
	if protocol.Handler == nil {
		return errNoHandler
	}
	return transport.Switch(ctx, protocol)
}

// StartTLS secures a running handler's connection after this request's reply, which is the last plain text.
// Whatever the peer has sent behind the request is discarded.
func StartTLS(ctx context.Context, config *tls.Config) error {
	if config == nil || checkCertificate(config) != nil {
		return errors.New("hsha: StartTLS needs a certificate")
	}
	return transport.StartTLS(ctx, config)
}
