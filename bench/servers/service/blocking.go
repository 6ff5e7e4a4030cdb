package service

import (
	"crypto/tls"
	"log"
	"net"
	"slices"
)

const firstReadSize = 4096

// Accept runs serve on a goroutine for each connection, and closes the connection after it. It never returns.
func (s *Service) Accept(serve func(net.Conn)) {
	listener := s.Listen()
	if s.TLS != nil {
		listener = tls.NewListener(listener, s.TLS)
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		go func() {
			serve(conn)
			_ = conn.Close()
		}()
	}
}

// ReadLoop gives respond the unanswered input after each read, until either fails. It reads straight into a buffer
// that grows to the largest frame, so nothing is copied on the way to the handler.
func ReadLoop(conn net.Conn, respond func(data []byte) (used int, err error)) {
	data := make([]byte, 0, firstReadSize)
	for {
		if len(data) == cap(data) {
			data = slices.Grow(data, len(data))
		}
		n, err := conn.Read(data[len(data):cap(data)])
		if err != nil {
			return
		}
		data = data[:len(data)+n]
		used, err := respond(data)
		if err != nil {
			return
		}
		data = dropFront(data, used)
	}
}

// Respond answers the whole frames in data with one write.
func (s *Service) Respond(conn net.Conn, batch *Batch, data []byte) (used int, err error) {
	if used, err = s.Answer(batch, data); err == nil && len(batch.Out) > 0 {
		_, err = conn.Write(batch.Out)
	}
	return used, err
}
