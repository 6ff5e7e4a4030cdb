// Command floor is the least that an epoll server can do: one thread, one receive and one send for each batch of
// requests, with no pool, no limits and no timeouts.
package main

import (
	"errors"
	"log"
	"net"

	"golang.org/x/sys/unix"

	"github.com/hsha-go/hsha/bench/rawio"
	"github.com/hsha-go/hsha/bench/servers/service"
)

type connection struct{ held, unsent *service.Buffer }

type loop struct {
	service         *service.Service
	epoll, listener int
	conns           []connection // indexed by descriptor
	batch           service.Batch
	buffer          []byte
}

func main() {
	l := loop{service: service.FromFlags(), buffer: make([]byte, 256<<10)}
	if err := l.listen(); err != nil {
		log.Fatal(err)
	}
	log.Fatal(l.run())
}

func (l *loop) listen() error {
	listener := l.service.Listen().(*net.TCPListener)
	defer func() { _ = listener.Close() }() // takes the socket out of Go's poller
	raw, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	if controlErr := raw.Control(func(fd uintptr) { l.listener, err = unix.Dup(int(fd)) }); controlErr != nil {
		return controlErr
	}
	if err != nil {
		return err
	}
	if l.epoll, err = unix.EpollCreate1(0); err != nil {
		return err
	}
	// Connections inherit the option, which saves a call for each.
	return errors.Join(
		unix.SetsockoptInt(l.listener, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		rawio.Watch(l.epoll, l.listener, l.listener))
}

func (l *loop) run() error {
	room := make([]unix.EpollEvent, 1024)
	for {
		events, err := rawio.Wait(l.epoll, room, -1)
		if err != nil {
			return err
		}
		for _, event := range events {
			if fd := int(event.Fd); fd == l.listener {
				if err := l.accept(); err != nil {
					return err
				}
			} else if l.serve(fd, event.Events) != nil {
				l.conns[fd] = connection{}
				_ = unix.Close(fd)
			}
		}
	}
}

func (l *loop) accept() error {
	for {
		fd, err := rawio.Accept(l.listener)
		if fd < 0 {
			return err
		}
		for len(l.conns) <= fd {
			l.conns = append(l.conns, connection{})
		}
		if err := rawio.Watch(l.epoll, fd, fd); err != nil {
			return err
		}
	}
}

func (l *loop) serve(fd int, events uint32) error {
	c := &l.conns[fd]
	if c.unsent != nil && events&unix.EPOLLOUT != 0 {
		n, err := rawio.Send(fd, c.unsent.Bytes)
		if err != nil {
			return err
		}
		c.unsent = c.unsent.Discard(n)
	}
	// A short read has drained the socket, unless the peer has hung up.
	hungUp := events&^(unix.EPOLLIN|unix.EPOLLOUT) != 0
	for more := events&^unix.EPOLLOUT != 0; more; {
		n, err := rawio.Receive(fd, l.buffer)
		if n == 0 {
			return err
		}
		if c.held, err = l.service.Feed(&l.batch, c.held, l.buffer[:n]); err != nil {
			return err
		}
		sent := 0
		if c.unsent == nil && len(l.batch.Out) > 0 {
			if sent, err = rawio.Send(fd, l.batch.Out); err != nil {
				return err
			}
		}
		c.unsent = c.unsent.Append(l.batch.Out[sent:])
		more = hungUp || n == len(l.buffer)
	}
	return nil
}
