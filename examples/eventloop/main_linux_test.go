package main

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// start returns a function that connects to a new server, and one that stops it.
func start(t *testing.T, idleTimeout time.Duration) (dial func() *net.TCPConn, stop func()) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- serve(ctx, listener, idleTimeout) }()
	t.Cleanup(func() {
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return func() *net.TCPConn {
		c, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = c.Close() })
		_ = c.SetDeadline(time.Now().Add(30 * time.Second))
		return c
	}, stop
}

func ping(t *testing.T, c net.Conn) {
	t.Helper()
	got := make([]byte, 1)
	_, _ = c.Write([]byte{'x'})
	if _, err := c.Read(got); got[0] != 'x' {
		t.Fatalf("got %q, %v", got, err)
	}
}

func TestAPeerThatReadsLateStallsOnlyItselfAndLosesNothing(t *testing.T) {
	dial, _ := start(t, time.Minute)
	sent := make([]byte, 32<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	late := dial()
	_ = late.SetWriteDeadline(time.Now().Add(200 * time.Millisecond))
	taken, _ := late.Write(sent)
	if taken == len(sent) {
		t.Error("the server went on reading from a peer that did not")
	}
	ping(t, dial())

	_ = late.SetWriteDeadline(time.Time{})
	go func() {
		_, _ = late.Write(sent[taken:])
		_ = late.CloseWrite()
	}()
	if got, err := io.ReadAll(late); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes that differ from the %d sent: %v", len(got), len(sent), err)
	}
}

func TestASilentPeerIsClosed(t *testing.T) {
	dial, _ := start(t, 20*time.Millisecond)
	if _, err := io.ReadAll(dial()); err != nil {
		t.Error(err)
	}
}

func TestStoppingClosesTheConnections(t *testing.T) {
	dial, stop := start(t, time.Hour)
	c := dial()
	ping(t, c)
	stop()
	if _, err := io.ReadAll(c); err != nil {
		t.Error(err)
	}
}
