package main

import (
	"testing"
	"time"

	"github.com/hsha-go/hsha/hshatest"
)

func TestLinesComeBackInCapitalsWithTheirOwnEndings(t *testing.T) {
	hshatest.Run(t, newServer(), func(t *testing.T, h *hshatest.Harness) {
		c := h.Dial()
		c.Send("hel")
		c.Send("lo\n\nçà\r\nlast\n")
		c.CloseWrite()
		if got, want := c.Received(), "HELLO\n\nÇÀ\r\nLAST\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestAnUnfinishedLineTimesOut(t *testing.T) {
	hshatest.Run(t, newServer(), func(t *testing.T, h *hshatest.Harness) {
		c := h.Dial()
		c.Send("hel")
		if h.Advance(25 * time.Second); c.Closed() {
			t.Error("closed before the read timeout")
		}
		if h.Advance(10 * time.Second); !c.Closed() {
			t.Error("open after the read timeout")
		}
	})
}
