package main

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/hsha-go/hsha/io/reactor"
	"github.com/hsha-go/hsha/io/socket"
)

// A server and its connections belong to the loop's goroutine, so they need no locks.
type server struct {
	loop        *reactor.Loop
	idleTimeout time.Duration
	conns       map[int]*conn
	buffer      [64 << 10]byte // shared, since only one callback runs at a time
}

// A conn reads only while it has nothing unsent, so a peer that does not read costs one buffer at most.
type conn struct {
	*server
	fd     int
	idle   *reactor.Timer
	unsent []byte
}

func (s *server) open(fd int, _ socket.Address) {
	c := &conn{server: s, fd: fd}
	s.conns[fd] = c
	c.idle = s.loop.After(s.idleTimeout, c.close)
	if err := s.loop.Watch(fd, reactor.Readable, c); err != nil {
		c.close()
	}
}

func (s *server) stop() {
	for _, c := range s.conns {
		c.close()
	}
	s.loop.Stop()
}

// Ready implements reactor.Handler. It moves one buffer per turn, so that a busy peer cannot starve the others.
func (c *conn) Ready(reactor.Events) {
	waitFor, err := c.move()
	switch {
	case err == nil:
		c.idle.Reset(c.idleTimeout)
		// Epoll reports only changes, and will not mention again what is left in the socket.
		c.loop.Again(c.fd, waitFor)
	case !errors.Is(err, syscall.EAGAIN) || c.loop.SetInterest(c.fd, waitFor) != nil:
		c.close()
	}
}

// move makes one step, and returns what its last call needed of the socket.
func (c *conn) move() (reactor.Events, error) {
	if len(c.unsent) > 0 {
		n, err := socket.Write(c.fd, c.unsent)
		c.unsent = c.unsent[n:]
		return reactor.Writable, err
	}
	n, err := socket.Read(c.fd, c.buffer[:])
	if n == 0 {
		return reactor.Readable, cmp.Or(err, io.EOF)
	}
	sent, err := socket.Write(c.fd, c.buffer[:n])
	c.unsent = bytes.Clone(c.buffer[sent:n])
	return reactor.Writable, err
}

func (c *conn) close() {
	c.idle.Stop()
	c.loop.CloseFD(c.fd)
	delete(c.conns, c.fd)
}
