package hsha_test

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
)

// expectRefusal wants the connection closed before the server has sent anything, a TLS handshake included.
func (c *client) expectRefusal() {
	c.t.Helper()
	if n, err := io.Copy(io.Discard, c.socket); n > 0 || err != nil {
		c.t.Fatalf("got %d bytes and %v, want a close", n, err)
	}
}

func TestOneAddressGetsOnlySoManyConnections(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.Limits.MaxConnsPerIP = 2
		f.start()
		first, second := f.dial(), f.dial()
		first.ask("a", "a")
		second.ask("b", "b")
		f.dialPlain().expectRefusal()
		first.reset()
		f.awaitConns(1)
		f.probe()
		second.ask("b", "b")
	})
}

func TestBehindAProxyClientsCountByAddressOrIPv6Network(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.Limits.MaxConnsPerIP, f.ProxyFrom = 1, []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
		f.start()
		from := func(header string) *client {
			c := f.dialPlain()
			c.send("PROXY " + header + "\r\n")
			return c
		}
		var admitted []*client
		for _, header := range []string{
			"TCP4 192.0.2.7 192.0.2.1 4000 80", "TCP4 192.0.2.8 192.0.2.1 4000 80", "UNKNOWN", "UNKNOWN",
			"TCP6 2001:db8:0:1::7 2001:db8::1 4000 80", "TCP6 2001:db8:0:2::7 2001:db8::1 4000 80",
		} {
			c := f.secure(from(header))
			c.ask("in", "in")
			admitted = append(admitted, c)
		}
		from("TCP4 192.0.2.7 192.0.2.1 4001 80").expectRefusal()
		from("TCP6 ::ffff:192.0.2.8 2001:db8::1 4001 80").expectRefusal()
		from("TCP6 2001:db8:0:1:ffff::9 2001:db8::1 4001 80").expectRefusal()
		admitted[4].reset()
		f.awaitConns(len(admitted) - 1)
		f.secure(from("TCP6 2001:db8:0:1:ffff::9 2001:db8::1 4002 80")).ask("in", "in")
	})
}

func TestUnixPeersAreNotCountedByAddress(t *testing.T) {
	f := newFixture(t, model{})
	f.Limits.MaxConnsPerIP = 1
	f.useUnixSocket()
	f.start()
	f.dial().ask("a", "a")
	f.dial().ask("b", "b")
}

func TestTheOldestSilentConnectionMakesWayWhenFull(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.Limits.MaxConns, f.Limits.ReadTimeout = 3, 2*time.Second
		f.start()
		heard := f.dial()
		heard.ask("a", "a")
		start := time.Now()
		oldest, younger := f.dialPlain(), f.dialPlain()
		f.awaitConns(3)
		f.probe()
		if waited := time.Since(start); waited < f.Limits.ReadTimeout {
			t.Errorf("a connection made way after %v", waited)
		}
		heard.ask("b", "b")
		if !f.model.tls && f.Reactors <= 1 { // each reactor has its own oldest, and a handshake its own timeout
			oldest.expectRefusal()
			younger.ask("c", "c")
		}
	})
}

func TestAForgottenReplyFailsOnceItsPeerHasLeft(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.Limits.RequestTimeout = 200 * time.Millisecond
		deferred := deferLater(f)
		failures := make(chan error, 1)
		f.OnError = func(_ *hsha.Conn, err error, _, _ []byte) ([]byte, bool) { failures <- err; return nil, false }
		f.start()
		c := f.dial()
		c.send("later never\n")
		forgotten := receive(t, deferred)
		time.Sleep(2 * f.Limits.RequestTimeout)
		if len(failures) > 0 {
			t.Fatal("it failed while its peer was waiting")
		}
		c.close()
		if err := receive(t, failures); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("OnError got %v", err)
		}
		f.awaitConns(0)
		eventually(t, "it is logged", func() bool { return f.log.count("Done was not called") > 0 })
		forgotten.Done([]byte("too late"), nil)
	})
}

func TestADialledConnectionNeverMakesWayForBeingUnanswered(t *testing.T) {
	f := newFixture(t, model{})
	f.Limits.MaxConns, f.Limits.ReadTimeout = 2, 100*time.Millisecond
	f.start()
	b := f.newBackEnd()
	out, err := (&hsha.Server{Host: f.Server, Handler: echo, Limits: f.Limits}).Dial(t.Context(), b.address)
	check(t, err)
	sink := b.accept()
	f.dial()
	f.awaitConns(2)
	f.probe()
	check(t, out.Send([]byte("still here")))
	sink.expect("still here")
}

// Waiting 5 s for each pair that gets in would outlast the probe.
func TestPeersThatStalledInTheBacklogMakeWayAtOnce(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		if f.model.tls || f.model.wrapped || f.model.onNet() {
			t.Skip("a handshake in the backlog waits for the server, and package net cannot tell how long a peer has")
		}
		f.Limits.MaxConns, f.Limits.ReadTimeout = 2, hsha.Off
		f.start()
		for range 16 {
			f.dialPlain().send("half a line")
		}
		f.probe()
	})
}
