package main

import (
	"bufio"
	"context"
	"io"
	"net"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hsha-go/hsha/examples/resp"
)

// tools runs Redis's own programs against one server.
type tools struct {
	t    *testing.T
	ctx  context.Context
	port string
}

func startTools(t *testing.T) tools {
	for _, name := range []string{"redis-cli", "redis-benchmark"} {
		if _, err := exec.LookPath(name); err != nil {
			t.Skipf("%s is not installed (Debian: redis-tools)", name)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return tools{t, ctx, listen(t)}
}

func listen(t *testing.T) (port string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	srv := newServer("secret")
	go func() { _ = srv.Serve(listener) }()
	t.Cleanup(func() { _ = srv.Close() })
	_, port, _ = net.SplitHostPort(listener.Addr().String())
	return port
}

func (r tools) command(line string) *exec.Cmd {
	name, args, _ := strings.Cut(line, " ")
	return exec.CommandContext(r.ctx, name, strings.Fields("-h 127.0.0.1 -a secret -p "+r.port+" "+args)...)
}

func (r tools) expect(line, stdin, wantEnd string) {
	r.t.Helper()
	cmd := r.command(line)
	cmd.Stdin = strings.NewReader(stdin)
	if got, err := cmd.Output(); err != nil || !strings.HasSuffix(string(got), wantEnd) {
		r.t.Errorf("%s: got %q and %v, want it to end with %q", line, got, err, wantEnd)
	}
}

func TestRedisCLIStoresAndFetches(t *testing.T) {
	r := startTools(t)
	value := strings.Repeat("\x00\r\n\xff", 100_000)
	r.expect("redis-cli -x set k", value, "OK\n")
	r.expect("redis-cli get k", "", value+"\n")
	r.expect("redis-cli -a wrong get k", "", "NOAUTH Authentication required.\n\n")
	r.expect("redis-cli --pipe", strings.Repeat(array("INCR", "n"), 10_000), "errors: 0, replies: 10000\n")
	r.expect("redis-cli", "get n\nset k 'two words'\nget k\n", "10000\nOK\ntwo words\n")
	r.expect("redis-cli quit", "", "OK\n")
}

func TestRedisCLISubscribes(t *testing.T) {
	r := startTools(t)
	subscriber := r.command("redis-cli --csv subscribe news")
	stdout, _ := subscriber.StdoutPipe()
	if err := subscriber.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = subscriber.Process.Kill(), subscriber.Wait() }()
	output := bufio.NewScanner(stdout)
	await := func(want string) {
		for output.Scan() {
			if output.Text() == want {
				return
			}
		}
		t.Fatalf("redis-cli never printed %s", want)
	}
	await(`"subscribe","news",1`)
	r.expect("redis-cli publish news hello", "", "1\n")
	await(`"message","news","hello"`)
}

func TestRedisBenchmarkLosesNoIncrement(t *testing.T) {
	r := startTools(t)
	r.expect("redis-benchmark -q -t ping,set,get,incr -c 20 -n 2000", "", "\n")
	r.expect("redis-benchmark -q -t incr -c 20 -n 32000 -P 16", "", "\n")
	r.expect("redis-cli get counter:__rand_int__", "", "34000\n")
}

func TestABurstReachesASubscriberThatIsSlowerThanItsPublisher(t *testing.T) {
	const messages = 100_000
	r := startTools(t)
	subscriber, err := net.Dial("tcp", "127.0.0.1:"+r.port)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = subscriber.Close() }()
	_ = subscriber.SetDeadline(time.Now().Add(time.Minute))
	expect := func(want string) {
		got := make([]byte, len(want))
		if n, err := io.ReadFull(subscriber, got); string(got) != want {
			t.Fatalf("got %.100q, %v", got[:n], err)
		}
	}
	_, _ = io.WriteString(subscriber, "AUTH secret\nSUBSCRIBE a\n")
	expect(resp.OK + confirmation("subscribe", "a", 1))

	text := strings.Repeat("x", 200)
	var publisher sync.WaitGroup
	defer publisher.Wait()
	publisher.Go(func() {
		r.expect("redis-cli --pipe", strings.Repeat(array("PUBLISH", "a", text), messages), "errors: 0, replies: 100000\n")
	})
	for range messages / 200 {
		expect(strings.Repeat(array("message", "a", text), 200))
		time.Sleep(time.Millisecond)
	}
}

// Pipelined requests travel in batches only on a real socket.
func TestAPipelinedReplyDoesNotOvertakeAnUnsubscribe(t *testing.T) {
	const rounds = 500
	c, err := net.Dial("tcp", "127.0.0.1:"+listen(t))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = c.Close() }()
	_ = c.SetDeadline(time.Now().Add(time.Minute))
	round := conversations["resume"]
	_, _ = io.WriteString(c, "AUTH secret\n"+strings.Repeat(round.send, rounds)+"QUIT\n")
	if got, err := io.ReadAll(c); string(got) != resp.OK+strings.Repeat(round.want, rounds)+resp.OK {
		t.Errorf("got %.300q, %v", got, err)
	}
}
