package hsha

import (
	"context"
	"errors"
	"net"

	"github.com/hsha-go/hsha/internal/memnet"
	"github.com/hsha-go/hsha/internal/sharing"
	"github.com/hsha-go/hsha/io/socket"
	"github.com/hsha-go/hsha/io/transport"
)

// ListenAndServe listens on "host:port" or "unix:/path" and calls [Server.Serve].
func (s *Server) ListenAndServe(address string) error {
	listener, err := socket.Listen(address)
	if err != nil {
		return err
	}
	if tcp, ok := listener.(*net.TCPListener); ok {
		listener = soleListener{tcp}
	}
	return s.Serve(listener)
}

// A soleListener is shared with no other process, so a stop may turn new clients away before its last accept.
type soleListener struct{ *net.TCPListener }

func (l soleListener) Close() error {
	if raw, err := l.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { sharing.RefuseNew(int(fd)) })
	}
	return l.TCPListener.Close()
}

// Serve answers the connections of a listener until [Server.Shutdown] or [Server.Close] is called; then
// it closes the listener and returns [ErrServerClosed] at once. It may be called for several listeners.
//
// If the listener is a [syscall.Conn], as those of package net are, the reactor takes its descriptor and never calls
// its Accept. Any other is served as by [Net], which is slower: prefer [Server.TLS] and [Limits.MaxConns] to wrappers.
// Closing the listener does not stop the server.
func (s *Server) Serve(listener net.Listener) error {
	if err := s.Add(listener); err != nil {
		return err
	}
	return s.Wait()
}

// ServePacket answers the datagrams of a UDP or unixgram socket, and otherwise behaves as [Server.Serve]. Each is one
// request and each reply one datagram; the codec and the open, drain, farewell and close hooks are not used. One
// sender's datagrams share a [Conn] and are handled in order, and a failure costs only its own. Those that arrive past
// a limit are dropped and counted, except that a unix socket makes its senders wait. Unix senders with no address count
// as one, and can get no reply. With [Server.OneWay], UDP datagrams may gather for a millisecond before they are read.
func (s *Server) ServePacket(conn net.PacketConn) error {
	if err := s.AddPacket(conn); err != nil {
		return err
	}
	return s.Wait()
}

// Add is [Server.Serve] that returns as soon as the listener is being served.
func (s *Server) Add(listener net.Listener) error {
	_, inMemory := listener.(*memnet.Listener)
	if err := s.startServing(inMemory); err != nil {
		_ = listener.Close()
		return err
	}
	return s.engine.Listen(s.protocol, listener)
}

// AddPacket is [Server.ServePacket] that returns as soon as the socket is being served.
func (s *Server) AddPacket(conn net.PacketConn) error {
	if err := s.Start(); err != nil {
		_ = conn.Close()
		return err
	}
	return s.engine.ListenPackets(s.protocol, conn)
}

// Wait is for after [Server.Add]. It blocks until a stop begins or the server fails, and returns what Serve would.
func (s *Server) Wait() error {
	if engine := s.started(); engine != nil {
		return engine.Wait()
	}
	if err := s.Start(); err != nil {
		return err
	}
	return s.engine.Wait()
}

// Start checks the settings and starts the reactors. Serve does so itself: call Start only to learn of a bad setting
// or a forbidden poller before opening a listener.
func (s *Server) Start() error { return s.startServing(false) }

var errNoHandler = errors.New("hsha: Server.Handler is nil")

// checkServing is for a server that is to accept connections, once Prepare has run.
func (s *Server) checkServing() error {
	switch {
	case s.stopped || s.Host != nil && s.Host.hasStopped():
		return ErrServerClosed
	case s.Handler == nil:
		return errNoHandler
	}
	return checkCertificate(s.TLS)
}

func (s *Server) startServing(inMemory bool) error { return s.startIf(s.checkServing, inMemory) }

// Shutdown closes the listeners, answers every request already read, waits until the peers have acknowledged the
// replies, closes the connections and runs the hooks. If ctx ends first it forces the rest. It returns nil only if
// nothing was dropped; otherwise the error says what was, and wraps ctx.Err() if that is why.
func (s *Server) Shutdown(ctx context.Context) error {
	if engine := s.stop(); engine != nil {
		return engine.Shutdown(ctx)
	}
	return nil
}

// Close closes the listeners and connections at once and ends the handlers' contexts. It does not wait for handlers.
func (s *Server) Close() error {
	if engine := s.stop(); engine != nil {
		engine.Close()
	}
	return nil
}

func (s *Server) start(inMemory bool) error { return s.startIf(func() error { return nil }, inMemory) }

// startIf starts the engine, unless check refuses the prepared settings.
func (s *Server) startIf(check func() error, inMemory bool) error {
	if s.Host != nil && s.Host.Host != nil {
		return errors.New("hsha: Server.Host has a Host of its own")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.engine != nil: // during a stop, requests may still need to dial
		return check()
	case s.stopped:
		return ErrServerClosed
	}
	var engine *transport.Engine
	if s.Host != nil {
		if err := s.Host.start(inMemory); err != nil {
			return err
		}
		engine = s.Host.engine
	}
	if s.protocol == nil {
		var err error
		if s.limits, err = s.prepare(engine); err != nil {
			return err
		}
	}
	if err := check(); err != nil {
		return err
	}
	if engine == nil {
		config := s.engineConfig(s.limits)
		config.InMemory = inMemory
		var err error
		if engine, err = transport.Start(config); err != nil {
			return err
		}
	}
	s.engine = engine
	s.register(engine)
	return nil
}

func (s *Server) register(engine *transport.Engine) {
	if s.protocol == nil {
		s.protocol = s.newProtocol(s.limits)
	}
	engine.Register(s.protocol)
}

// protocolOn returns the protocol of a server that may not have started, for connections on an engine.
func (s *Server) protocolOn(engine *transport.Engine) (p *transport.Protocol, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.protocol == nil {
		if s.limits, err = s.prepare(engine); err != nil {
			return nil, err
		}
	}
	s.register(engine)
	return s.protocol, nil
}

func (s *Server) stop() *transport.Engine {
	if s.Host != nil && s.Host.Host == nil {
		return s.Host.stop()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	return s.engine
}

func (s *Server) hasStopped() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stopped
}

func (s *Server) started() *transport.Engine {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.engine
}
