package hsha

import (
	"context"

	"github.com/hsha-go/hsha/internal/handler"
	"github.com/hsha-go/hsha/io/transport"
)

// Dial connects to "host:port" or "unix:/path", and serves the connection as if it had been accepted, from OnOpen on.
// [Server.TLS] is then the client's side. Given a handler's context, and a [Server.Host] that makes it the same
// engine, it chooses that handler's reactor. It waits, so it fails in a handler that is [Server.Inline].
func (s *Server) Dial(ctx context.Context, address string) (*Conn, error) {
	if err := handler.RefuseInline(ctx); err != nil {
		return nil, err
	}
	if err := s.start(false); err != nil {
		return nil, err
	}
	conn, err := s.engine.Home(ctx).Dial(ctx, s.protocol, address)
	return (*Conn)(conn), err
}

// Join makes two connections a tunnel: each one's bytes go to the other as they are, at the other's pace, and so does
// its end of input. If one fails, the other is reset. OnClose runs for each, and [Server.Shutdown] waits for them.
//
// Each must be between requests: it is the caller's own in OnOpen or in the handler of a request marked with
// codec.Pivot, or it has been dialled by a Server without a Handler, which keeps its input for this.
// It panics for the sender of a datagram.
func Join(a, b *Conn) { transport.Join(a.inner(), b.inner()) }
