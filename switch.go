package hsha

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/io/transport"
	"github.com/hsha-go/hsha/workers"
)

// Switch changes the protocol of a running handler's connection. After this request's reply, the connection has the
// codec, handler, hooks and limits of to, beginning with OnOpen, and keeps its engine, its TLS and its [State].
//
// Bytes that the peer has sent ahead go to the new codec, provided that the old one marked the request with
// codec.Pivot. If it did not, and has decoded them, the connection is closed.
func Switch(ctx context.Context, to *Server) error {
	conn, _ := workers.ConnOf(ctx)
	if conn == nil {
		return errors.New("hsha: Switch needs a handler's context")
	}
	if to.Handler == nil {
		return errNoHandler
	}
	protocol, err := to.protocolOn(transport.HomeOf(conn).Engine())
	if err != nil {
		return err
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

// Hijack makes a running handler's connection a net.Conn, whose input starts behind the request, as for [Switch], and
// whose output follows the earlier replies. The reactor still does its I/O, within the limits, and
// [Server.Shutdown] waits until it is closed. The handler may use it or pass it on, and its own reply is ignored.
func Hijack(ctx context.Context) (net.Conn, error) {
	reply := workers.Defer(ctx)
	if !reply.Hijack() {
		return nil, errors.New("hsha: a request with a streamed body cannot be hijacked, nor any twice")
	}
	conn, _ := workers.ConnOf(ctx)
	return &hijacked{reply: reply, conn: conn}, nil
}

type hijacked struct {
	reply  *workers.Reply
	conn   *workers.Conn
	closed atomic.Bool
}

func (h *hijacked) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	return h.reply.Read(p)
}

func (h *hijacked) Write(p []byte) (int, error) {
	n, err := h.reply.Write(p)
	if err != nil && h.closed.Load() {
		err = net.ErrClosed
	}
	return n, err
}

func (h *hijacked) Close() error {
	if h.closed.Store(true); !h.reply.Done(nil, ErrClose) {
		return net.ErrClosed
	}
	return nil
}

// CloseWrite is as for a TCP connection.
func (h *hijacked) CloseWrite() error {
	h.conn.CloseWrite()
	return nil
}

func (h *hijacked) LocalAddr() net.Addr  { return h.conn.LocalAddr() }
func (h *hijacked) RemoteAddr() net.Addr { return h.conn.RemoteAddr() }

func (h *hijacked) SetDeadline(t time.Time) error {
	return errors.Join(h.SetReadDeadline(t), h.SetWriteDeadline(t))
}

func (h *hijacked) SetReadDeadline(t time.Time) error {
	h.reply.SetReadDeadline(t)
	return nil
}

func (h *hijacked) SetWriteDeadline(t time.Time) error {
	h.reply.SetWriteDeadline(t)
	return nil
}
