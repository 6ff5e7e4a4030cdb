package websocket_test

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"testing"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/services/websocket"
)

func TestTheApplicationsOwnSettingsHold(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		var shutdowns atomic.Int32
		gate := make(chan bool)
		f.options.Compress = true
		f.app.OnShutdown = func() { shutdowns.Add(1) }
		f.app.Prepare = func(s *hsha.Server) error {
			s.Parallel, s.Unordered = 2, true
			return nil
		}
		f.app.Handler = func(ctx context.Context, c *hsha.Conn, message, reply []byte) ([]byte, error) {
			if string(message) == "slow" {
				<-gate
			}
			return echo(ctx, c, message, reply)
		}
		for _, c := range []*client{f.dial(), f.dial(offer)} {
			c.send(frame(fin|blob, "slow"), frame(fin|text, "quick"), closeFrame(1000, ""))
			c.expect(fin|text, "quick")
			gate <- true
			c.expect(fin|blob, "slow")
			c.expectClose(1000)
			check(t, c.Close())
		}
		if check(t, f.stop()); shutdowns.Load() != 1 || f.app.Parallel != 0 {
			t.Errorf("OnShutdown ran %d times, and the application's Parallel is %d", shutdowns.Load(), f.app.Parallel)
		}
	})
}

func TestADeferredReplyMayBeManyMessages(t *testing.T) {
	onEveryPool(t, func(t *testing.T, f *fixture) {
		f.app.Handler = func(ctx context.Context, _ *hsha.Conn, _, _ []byte) ([]byte, error) {
			rows := hsha.Defer(ctx)
			go func() {
				if _, err := rows.Write([]byte("unframed")); err == nil {
					t.Error("bytes were written outside a frame")
				}
				for i := range 3 {
					_ = rows.Send(fmt.Append(nil, i)) // the client misses what fails
				}
				rows.Done([]byte("end"), nil)
			}()
			return nil, nil
		}
		c := f.dial()
		c.send(frame(fin|blob, ""), frame(fin|ping, "p"))
		for _, row := range []string{"0", "1", "2", "end"} {
			c.expect(fin|blob, row)
		}
		c.expect(fin|pong, "p")
	})
}

func TestAServerWhoseStartFailedStartsAgain(t *testing.T) {
	f := newFixture(t, model{})
	f.server = websocket.NewServer(f.app, f.options)
	if f.server.Poller = "none such"; f.server.Start() == nil {
		t.Fatal("it started")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	f.server.Poller, f.address = "", listener.Addr().String()
	check(t, f.server.Add(listener))
	f.dial().echoes("a")
	check(t, f.stop())
}
