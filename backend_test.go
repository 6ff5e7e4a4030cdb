package hsha_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
)

// A backEnd is a server on package net that the test plays by hand, one connection at a time.
type backEnd struct {
	t                *testing.T
	network, address string
	tls, clientTLS   *tls.Config
	accepted         chan *client
	stopListening    func()
}

// newBackEnd listens with TLS if the fixture's model has it.
func (f *fixture) newBackEnd() *backEnd {
	b := &backEnd{t: f.t, network: "tcp", address: "127.0.0.1:0", accepted: make(chan *client, 1000)}
	if f.model.tls {
		b.tls, b.clientTLS = tlsConfigs(f.t)
	}
	b.listen()
	return b
}

func (b *backEnd) listen() {
	b.t.Helper()
	listener, err := net.Listen(b.network, b.address)
	check(b.t, err)
	b.address = listener.Addr().String()
	var running sync.WaitGroup
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	b.stopListening = func() { _ = listener.Close() }
	b.t.Cleanup(func() {
		cancel()
		_ = listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				defer func() { _ = socket.Close() }()
				b.greet(ctx, socket)
				<-ctx.Done()
			})
		}
	})
}

func (b *backEnd) greet(ctx context.Context, socket net.Conn) {
	deadline, _ := ctx.Deadline()
	_ = socket.SetDeadline(deadline)
	c := &client{Conn: socket, t: b.t, socket: socket}
	if b.tls != nil {
		secured := tls.Server(socket, b.tls)
		if secured.HandshakeContext(ctx) != nil {
			return
		}
		c.Conn = secured
	}
	c.reader = bufio.NewReader(c.Conn)
	b.accepted <- c
}

func (b *backEnd) accept() *client {
	b.t.Helper()
	return receive(b.t, b.accepted)
}

// echo has every connection from now on echo its input, but for lines that start with "hold", which get no answer.
func (b *backEnd) echo() {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	b.t.Cleanup(func() {
		stop()
		running.Wait()
	})
	running.Go(func() {
		for {
			select {
			case c := <-b.accepted:
				context.AfterFunc(ctx, c.close)
				running.Go(func() { echoLines(c) })
			case <-ctx.Done():
				return
			}
		}
	})
}

func echoLines(c *client) {
	defer c.close()
	for {
		line, err := c.reader.ReadString('\n')
		if err != nil {
			return
		}
		if !strings.HasPrefix(line, "hold") {
			_, _ = io.WriteString(c, line)
		}
	}
}

// expectCut wants the connection to end, after any bytes, in a way that does not look whole.
func (c *client) expectCut() {
	c.t.Helper()
	_, err := io.Copy(io.Discard, c.reader)
	if err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("the input ended with %v, want a reset", err)
	}
}
