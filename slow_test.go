package hsha_test

import (
	"bufio"
	"context"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/hshatest"
	"github.com/hsha-go/hsha/internal/crowd"
)

func (f *fixture) target() crowd.Target { return crowd.Target{Address: f.address, TLS: f.clientTLS} }

// dialLink is dial with the buffers of a real link.
func (f *fixture) dialLink() *client {
	f.t.Helper()
	socket, err := crowd.Dial(f.t.Context(), f.address)
	check(f.t, err)
	check(f.t, socket.SetDeadline(time.Now().Add(patience)))
	c := &client{Conn: socket, t: f.t, socket: socket, reader: bufio.NewReader(socket)}
	f.t.Cleanup(c.close)
	return f.secure(c)
}

// These take minutes under the default limits, on hshatest's clock. A peer that reads at 2 KiB/s shows no progress
// until it has emptied its receive buffer.
func TestTheDefaultsLetSlowTransfersFinish(t *testing.T) {
	hshatest.Run(t, &hsha.Server{Handler: echo}, func(t *testing.T, h *hshatest.Harness) {
		c, part := h.Dial(), strings.Repeat("x", 2<<10)
		for range 200 {
			c.Send(part)
			h.Advance(time.Second)
		}
		c.Send("\n")
		h.Advance(2 * time.Minute)
		if got := c.Received(); got != strings.Repeat(part, 200)+"\n" {
			t.Errorf("got %d bytes", len(got))
		}
	})
}

func TestSlowDeferredRepliesDoNotWidenTheWindowWithoutBound(t *testing.T) {
	var deferred []*hsha.Reply
	server := &hsha.Server{Inline: true, Handler: func(ctx context.Context, _ *hsha.Conn, _, _ []byte) ([]byte, error) {
		deferred = append(deferred, hsha.Defer(ctx))
		return nil, nil
	}}
	hshatest.Run(t, server, func(t *testing.T, h *hshatest.Harness) {
		for range 10 {
			h.Dial().Send(strings.Repeat("x\n", 3000))
		}
		if len(deferred) > 300 {
			t.Errorf("%d requests of unknown reply size were let in at once", len(deferred))
		}
		if h.Advance(3 * time.Second); len(deferred) > 4*300 {
			t.Errorf("%d were let in while the first replies took 3 s", len(deferred))
		}
	})
}

func TestSlowPeersFinishAndStalledOnesStopNobody(t *testing.T) {
	info, _ := debug.ReadBuildInfo()
	racing := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	secure := make(chan bool, 2)
	onEveryModel(t, func(t *testing.T, f *fixture) {
		if racing && !slices.Contains([]string{"reactors", "uring+reactors+tls", "net"}, f.model.name) {
			t.Skip("under the race detector, the crowds of more than one model for each driver would starve each other")
		}
		if f.model.tls {
			secure <- true
			defer func() { <-secure }()
		}
		var rows sync.WaitGroup
		defer rows.Wait()
		for _, row := range crowd.SmallRows {
			if !row.Suits(f.model.tls, false) {
				continue
			}
			rows.Go(func() {
				t.Run(row.Name, func(t *testing.T) {
					f := newFixture(t, f.model)
					f.Handler, f.Limits = crowd.Handler(f.Inline), row.Limits()
					f.start()
					row.Play(t, f.target(), f.Server)
				})
			})
		}
	})
}
