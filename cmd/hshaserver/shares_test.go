package main

import (
	"testing"

	"github.com/hsha-go/hsha/internal/memory"
)

func TestProcessesDivideTheConnectionsThatAContainerHolds(t *testing.T) {
	const container = 4 << 20
	for line, cost := range map[string]int{
		"": memory.ConnCost, "-tls-cert c -tls-key k": memory.TLSConnCost, "-poller net": memory.TLSConnCost,
	} {
		s, total := mustRead(t, line), 0
		for process := range 4 {
			total += s.connsIn(container, 0, portion{process, 4}, false)
		}
		if want := memory.ConnsIn(container, cost); total > want || total < want-4 {
			t.Errorf("with %q the processes take %d connections, want %d", line, total, want)
		}
	}
}

func TestEachProcessGetsTheWholeLimitPerAddress(t *testing.T) {
	limits, err := mustRead(t, "-max-conns-per-ip 3 -processes 4").share(portion{3, 4}, false)
	if err != nil || limits.MaxConnsPerIP != 3 {
		t.Errorf("got %+v and %v", limits, err)
	}
}
