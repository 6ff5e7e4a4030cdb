package chat

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/hshatest"
)

func numbered(format string, count int) string {
	var text strings.Builder
	for n := range count {
		fmt.Fprintf(&text, format+"\n", n)
	}
	return text.String()
}

func TestAFloodDropsOnlyTheMemberThatNeverReads(t *testing.T) {
	for name, inline := range map[string]bool{"pool": false, "inline": true} {
		t.Run(name, func(t *testing.T) {
			srv := NewServer()
			srv.Inline = inline
			hshatest.Run(t, srv, func(t *testing.T, h *hshatest.Harness) {
				members := gather(h, "flood", "slow", "deaf")
				members[0].Send(numbered("%0200d", 20_000))
				var heard strings.Builder
				for range 30 {
					heard.WriteString(members[1].Received())
					h.Advance(2 * time.Second)
				}
				got := strings.Replace(heard.String(), "#lobby * deaf left\n", "", 1)
				if want := numbered("#lobby <flood> %0200d", 20_000); got != want {
					t.Errorf("the slow member got %d bytes, want %d", len(got), len(want))
				}
				members[1].Send("/who\n")
				hears(t, members[1], "* in #lobby: flood, slow\n")
			})
		})
	}
}

func TestNoKindOfFloodDropsAMemberThatLooksAwayBriefly(t *testing.T) {
	for name, lines := range map[string]string{
		"private": "/msg slow hello there\n/msg slow hello again\n",
		"names":   "/nick a\n/nick b\n",
		"rooms":   "/join go\n/join lobby\n",
	} {
		t.Run(name, func(t *testing.T) {
			hshatest.Run(t, NewServer(), func(t *testing.T, h *hshatest.Harness) {
				members := gather(h, "flood", "slow")
				members[0].Send(strings.Repeat(lines, 15_000))
				heard := 0
				for range 10 {
					h.Advance(time.Second)
					members[0].Received()
					heard += strings.Count(members[1].Received(), "\n")
				}
				if heard != 30_000 {
					t.Errorf("heard %d lines of 30000", heard)
				}
			})
		})
	}
}

// A client is a member on a real socket.
type client struct {
	net.Conn
	lines *bufio.Reader
}

// connect serves srv and returns count members that are all in the lobby.
func connect(tb testing.TB, srv *hsha.Server, count int) []client {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	go func() { _ = srv.Serve(listener) }()
	tb.Cleanup(func() { _ = srv.Close() })
	clients := make([]client, count)
	for i := range clients {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			tb.Fatal(err)
		}
		tb.Cleanup(func() { _ = conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(2 * time.Minute))
		clients[i] = client{conn, bufio.NewReader(conn)}
		_, _ = io.WriteString(conn, "/join lobby\n")
		for line := ""; line != "* you are in #lobby\n"; {
			if line, err = clients[i].lines.ReadString('\n'); err != nil {
				tb.Fatal(err)
			}
		}
	}
	return clients
}

// listen reads count messages, passing over notices, and returns a checksum that depends on their order.
func (c client) listen(tb testing.TB, count int) (sum uint32) {
	for count > 0 {
		line, err := c.lines.ReadSlice('\n')
		if err != nil {
			tb.Errorf("%d messages are missing: %v", count, err)
			break
		}
		if line[len("#lobby ")] == '<' {
			sum = crc32.Update(sum, crc32.IEEETable, line)
			count--
		}
	}
	return sum
}

func TestAllHearRivalFloodsInOneOrder(t *testing.T) {
	const speakers, each = 3, 20_000
	srv := NewServer()
	srv.Reactors = 2
	clients := connect(t, srv, speakers+3)
	sums := make([]uint32, len(clients))
	var all sync.WaitGroup
	for i, c := range clients {
		count := speakers * each
		if i < speakers {
			count -= each
			all.Go(func() { _, _ = io.WriteString(c, numbered("%d", each)) })
		}
		all.Go(func() { sums[i] = c.listen(t, count) })
	}
	all.Wait()
	if sums = sums[speakers:]; sums[0] != sums[1] || sums[0] != sums[2] {
		t.Errorf("the listeners heard different orders: %x", sums)
	}
}

// BenchmarkFanOut times messages from one speaker until every member has read them, over loopback TCP.
// Both ends are in this process, so it takes two descriptors per member.
func BenchmarkFanOut(b *testing.B) {
	for _, members := range []int{100, 9000} {
		for _, burst := range []int{1, 300} {
			b.Run(fmt.Sprintf("members=%d/burst=%d", members, burst), func(b *testing.B) {
				if limits, _ := (hsha.Limits{}).Resolved(); limits.MaxConns < 2*members+2 {
					b.Skip("the descriptor limit is too low")
				}
				clients := connect(b, NewServer(), 1+members)
				messages := numbered("message number %020d", burst)
				for b.Loop() {
					var all sync.WaitGroup
					for _, c := range clients[1:] {
						all.Go(func() { c.listen(b, burst) })
					}
					_, _ = io.WriteString(clients[0], messages)
					all.Wait()
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*members*burst), "ns/delivery")
			})
		}
	}
}

func TestParallelIsRefused(t *testing.T) {
	srv := NewServer()
	srv.Parallel = 2
	if err := srv.Start(); !errors.Is(err, errParallel) {
		t.Errorf("Start returned %v", err)
	}
}
