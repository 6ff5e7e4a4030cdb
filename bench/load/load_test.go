package load_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/hsha-go/hsha/bench/load"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// lineServer answers each line with what reply makes of it and of its number among all the server's lines.
// It writes a byte at a time, so replies arrive in pieces. An empty reply closes the connection.
func lineServer(t *testing.T, reply func(number int64, line string) string) (netip.AddrPort, *atomic.Int64) {
	t.Helper()
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var (
		running         sync.WaitGroup
		lines, accepted atomic.Int64
	)
	serve := func(conn net.Conn) {
		defer func() { _ = conn.Close() }()
		for scanner := bufio.NewScanner(conn); scanner.Scan(); {
			answer := reply(lines.Add(1), scanner.Text()+"\n")
			if answer == "" {
				return
			}
			for _, letter := range strings.Split(answer, "") {
				_, _ = io.WriteString(conn, letter)
			}
		}
	}
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			accepted.Add(1)
			running.Go(func() { serve(conn) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return netip.MustParseAddrPort(listener.Addr().String()), &accepted
}

func upperCase() *load.Script {
	var exchanges []load.Exchange
	for i := range 7 {
		line := fmt.Sprintf("line %d\n", i*i*i)
		exchanges = append(exchanges, load.Exchange{Request: []byte(line), Reply: []byte(strings.ToUpper(line))})
	}
	return load.NewScript(exchanges...)
}

// except answers rightly but for one line.
func except(wrong int64, reply string) func(int64, string) string {
	return func(number int64, line string) string {
		if number == wrong {
			return reply
		}
		return strings.ToUpper(line)
	}
}

func connect(t *testing.T, server netip.AddrPort, conns int) (*load.Generator, load.Group) {
	t.Helper()
	generator, err := load.New(load.Config{Server: server})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(generator.Close)
	group, err := generator.Connect(conns, upperCase())
	if err != nil {
		t.Fatal(err)
	}
	return generator, group
}

func run(t *testing.T, generator *load.Generator, duration time.Duration, traffic load.Traffic) load.Tally {
	t.Helper()
	outcome, err := generator.Run(duration, traffic)
	if err != nil {
		t.Fatal(err)
	}
	return outcome.Tallies[0]
}

func TestCountsExactlyTheRequestsThatTheServerSaw(t *testing.T) {
	var seen atomic.Int64
	server, _ := lineServer(t, func(_ int64, line string) string {
		seen.Add(1)
		return strings.ToUpper(line)
	})
	generator, conns := connect(t, server, 3)
	tally := run(t, generator, 30*time.Millisecond, load.Traffic{Conns: conns, Script: upperCase(), Depth: 20})
	if want := int(seen.Load()) - len(conns); tally.Right != want || want < 60 {
		t.Errorf("counted %d replies, and the server made %d", tally.Right, want)
	}
}

func TestCatchesOneBadReplyAmongGoodOnes(t *testing.T) {
	for name, test := range map[string]struct {
		reply string
		match load.Matcher
		want  string
	}{
		"wrong":          {reply: "LINE 5\n", want: "wrong reply"},
		"out of order":   {reply: "LINE 0\n", want: "wrong reply"},
		"not a refusal":  {reply: "busy!\n", match: load.OrRefusal([]byte("busy\n")), want: "wrong reply"},
		"closed instead": {reply: "", want: "replies owed"},
	} {
		t.Run(name, func(t *testing.T) {
			server, _ := lineServer(t, except(5, test.reply))
			generator, conns := connect(t, server, 1)
			script := upperCase()
			script.Match = test.match
			_, err := generator.Run(0, load.Traffic{Conns: conns, Script: script, Depth: 10})
			if err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want an error with %q", err, test.want)
			}
		})
	}
}

func TestCountsRefusalsApart(t *testing.T) {
	server, _ := lineServer(t, except(5, "busy\n"))
	generator, conns := connect(t, server, 1)
	script := upperCase()
	script.Match = load.OrRefusal([]byte("busy\n"))
	tally := run(t, generator, 0, load.Traffic{Conns: conns, Script: script, Depth: 10})
	if tally.Right != 9 || tally.Refused != 1 {
		t.Errorf("got %d right and %d refused, want 9 and 1", tally.Right, tally.Refused)
	}
}

// A closed loop would send one request into the stall, and its median would not show it.
func TestPacedLatencyCountsAStallForEveryRequestDueInIt(t *testing.T) {
	const stall = 200 * time.Millisecond
	server, _ := lineServer(t, func(number int64, line string) string {
		if number == 2 {
			time.Sleep(stall)
		}
		return strings.ToUpper(line)
	})
	generator, conns := connect(t, server, 1)
	tally := run(t, generator, stall/2, load.Traffic{Conns: conns, Script: upperCase(), Rate: 1000})
	if tally.Right != 101 {
		t.Errorf("got %d replies, want 101", tally.Right)
	}
	if median := tally.Latency(50); median < stall/2 {
		t.Errorf("the median is %v, although every request waited for at least %v", median, stall/2)
	}
}

func TestPacedLatencyCountsAStallOfTheLoadItself(t *testing.T) {
	const stall = 200 * time.Millisecond
	server, _ := lineServer(t, except(0, ""))
	generator, conns := connect(t, server, 1)
	script := upperCase()
	var once sync.Once
	script.Match = func(data, want []byte) (int, load.Verdict) {
		once.Do(func() { time.Sleep(stall) })
		return load.OrRefusal([]byte("busy\n"))(data, want)
	}
	tally := run(t, generator, stall/2, load.Traffic{Conns: conns, Script: script, Rate: 1000})
	if late := tally.Latency(90); late < stall/2 {
		t.Errorf("the 90th percentile is %v, although requests were sent %v late", late, stall/2)
	}
}

func TestTransientConnectionsCarryOneRequestEach(t *testing.T) {
	server, accepted := lineServer(t, except(0, ""))
	generator, _ := connect(t, server, 0)
	tally := run(t, generator, 30*time.Millisecond, load.Traffic{Conns: generator.Transient(4), Script: upperCase()})
	if got := int(accepted.Load()); got != tally.Right || got < 4 {
		t.Errorf("%d connections carried %d requests", got, tally.Right)
	}
}

func TestRefusesAServerOffLoopback(t *testing.T) {
	if _, err := load.New(load.Config{Server: netip.AddrPortFrom(netip.IPv4Unspecified(), 1)}); err == nil {
		t.Error("got a generator")
	}
}
