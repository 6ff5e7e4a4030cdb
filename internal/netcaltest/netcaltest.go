// Package netcaltest starts NetCal servers for the tests of its clients: the real one, and one that misbehaves on
// request. Each server's goroutines end with its test. It also reads the protocol's sample exchanges.
package netcaltest

import (
	"context"
	"errors"
	"net"
	"sync"
	"testing"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/io/socket"
	"github.com/hsha-go/hsha/netcal"
)

// AnyPort is a free port on the loopback interface.
const AnyPort = "127.0.0.1:0"

func listen(t testing.TB, address string) (net.Listener, string) {
	t.Helper()
	listener, err := socket.Listen(address)
	if err != nil {
		t.Fatal(err)
	}
	if listener.Addr().Network() == "unix" {
		return listener, address
	}
	return listener, listener.Addr().String()
}

// Serve runs a server on an address, and returns the address to dial.
func Serve(t testing.TB, server *hsha.Server, address string) string {
	t.Helper()
	listener, address := listen(t, address)
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	t.Cleanup(func() {
		_ = server.Close()
		if err := <-served; !errors.Is(err, hsha.ErrServerClosed) {
			t.Errorf("Serve: %v", err)
		}
	})
	return address
}

// A Fault decides what is sent in place of the right reply to a connection's request n, counted from 0, and whether
// the connection then ends. It runs on one goroutine for each connection.
type Fault func(n int, right []byte) (send []byte, hangUp bool)

// Silent is the Fault of a server that reads and never answers.
func Silent(int, []byte) ([]byte, bool) { return nil, false }

// ServeFaulty runs a server whose replies pass through a fault, and returns its address.
func ServeFaulty(t testing.TB, fault Fault) string {
	t.Helper()
	listener, address := listen(t, AnyPort)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { serveFaulty(t.Context(), conn.(*net.TCPConn), fault) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return address
}

func serveFaulty(ctx context.Context, conn *net.TCPConn, fault Fault) {
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	framing, in, buffer := netcal.Codec(), codec.Input{Max: 1 << 20}, make([]byte, 4096)
	for n, hangUp := 0, false; ; {
		size, err := conn.Read(buffer)
		if err != nil {
			return
		}
		if hangUp {
			continue // closing with unread input would reset the client, and take the last replies from it
		}
		var out []byte
		for in.Data = append(in.Data, buffer[:size]...); len(in.Data) > 0 && !hangUp; n++ {
			frame, _ := framing.Decode(&in)
			if frame.Size == 0 {
				break
			}
			reply, _ := netcal.Handle(ctx, nil, in.Data[frame.Start:frame.End], nil)
			reply, _ = framing.Encode(nil, reply, frame.Tag)
			reply, hangUp = fault(n, reply)
			out, in.Data = append(out, reply...), in.Data[frame.Size:]
		}
		if _, _ = conn.Write(out); hangUp {
			_ = conn.CloseWrite()
		}
	}
}
