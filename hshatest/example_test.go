package hshatest_test

import (
	"context"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/hshatest"
)

// An Example function has no testing.T, so this test is the example that runs.
func TestAnHourPassesAtOnce(t *testing.T) {
	srv := &hsha.Server{
		Limits: hsha.Limits{IdleTimeout: time.Minute},
		Handler: func(_ context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
			time.Sleep(time.Hour)
			return append(reply, request...), nil
		},
	}
	hshatest.Run(t, srv, func(t *testing.T, h *hshatest.Harness) {
		c := h.Dial()
		c.Send("hello\n")
		h.Advance(time.Hour)
		if got := c.Received(); got != "hello\n" {
			t.Errorf("got %q", got)
		}
		h.Advance(2 * time.Minute)
		if !c.Closed() {
			t.Error("the idle timeout did not fire")
		}
	})
}
