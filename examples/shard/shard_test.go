package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A cluster is the proxy before three real Redis servers.
type cluster struct {
	t       *testing.T
	ctx     context.Context
	port    string
	sockets [3]string
	kill    [3]func()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startCluster(t *testing.T) *cluster {
	for _, name := range []string{"redis-server", "redis-cli", "redis-benchmark"} {
		if _, err := exec.LookPath(name); err != nil {
			t.Skipf("%s is not installed (Debian: redis-server)", name)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	folder, err := os.MkdirTemp("", "shard") // the test's own may be too long for a socket's path
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	c := &cluster{t: t, ctx: ctx}
	var backends []string
	for i := range c.sockets {
		c.sockets[i] = filepath.Join(folder, fmt.Sprint(i))
		backends = append(backends, "unix:"+c.sockets[i])
		c.startShard(i)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	_, c.port, _ = net.SplitHostPort(listener.Addr().String())
	srv := newServer(backends)
	check(t, srv.Add(listener))
	t.Cleanup(func() { check(t, srv.Shutdown(ctx)) })
	return c
}

func (c *cluster) startShard(i int) {
	redis := exec.CommandContext(c.ctx, "redis-server", "--port", "0", "--unixsocket", c.sockets[i], "--save", "")
	check(c.t, redis.Start())
	c.kill[i] = sync.OnceFunc(func() { _, _ = redis.Process.Kill(), redis.Wait() })
	c.t.Cleanup(c.kill[i])
	c.await("PONG\n", func() string { return c.askShard(i, "ping") })
}

func (c *cluster) await(want string, ask func() string) {
	c.t.Helper()
	for got := ask(); got != want; got = ask() {
		if time.Sleep(5 * time.Millisecond); c.ctx.Err() != nil {
			c.t.Fatalf("got %q, want %q", got, want)
		}
	}
}

func (c *cluster) askShard(i int, command string) string {
	output, _ := exec.CommandContext(c.ctx, "redis-cli", "-s", c.sockets[i], command).Output()
	return string(output)
}

// run runs one of Redis's programs against the proxy.
func (c *cluster) run(line, stdin string) string {
	c.t.Helper()
	name, args, _ := strings.Cut(line, " ")
	cmd := exec.CommandContext(c.ctx, name, strings.Fields("-h 127.0.0.1 -p "+c.port+" "+args)...)
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.Output()
	if err != nil {
		c.t.Fatalf("%s: %v, after %q", line, err, output)
	}
	return string(output)
}

func (c *cluster) expect(line, stdin, want string) {
	c.t.Helper()
	if got := c.run(line, stdin); got != want {
		c.t.Errorf("%s %.80q: got %.200q, want %.200q", line, stdin, got, want)
	}
}

// converse sends everything at once, and returns all that comes back.
func (c *cluster) converse(requests string) string {
	c.t.Helper()
	conn, err := net.Dial("tcp", "127.0.0.1:"+c.port)
	check(c.t, err)
	defer func() { _ = conn.Close() }()
	check(c.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	go func() { _, _ = io.WriteString(conn, requests+"QUIT\r\n") }()
	replies, err := io.ReadAll(conn)
	check(c.t, err)
	return strings.TrimSuffix(string(replies), "+OK\r\n")
}

func keyOn(shard int) string {
	for n := 0; ; n++ {
		if key := fmt.Sprint("k", n); make(proxy, 3).shardOf([]byte(key)) == shard {
			return key
		}
	}
}

func TestRedisCLIStoresEachKeyOnOneShard(t *testing.T) {
	c := startCluster(t)
	value := strings.Repeat("\x00\r\n\xff", 100_000)
	c.expect("redis-cli -x set "+keyOn(0), value, "OK\n")
	c.expect("redis-cli get "+keyOn(0), "", value+"\n")
	c.expect("redis-cli rpush "+keyOn(1)+" a b", "", "2\n")
	c.expect("redis-cli lrange "+keyOn(1)+" 0 -1", "", "a\nb\n")
	if got := c.run("redis-cli --pipe", strings.Repeat("INCR "+keyOn(2)+"\r\n", 10_000)); !strings.HasSuffix(got,
		"errors: 0, replies: 10000\n") {
		t.Error(got)
	}
	c.expect("redis-cli get "+keyOn(2), "", "10000\n")
	for i := range c.sockets {
		if got := c.askShard(i, "randomkey") + c.askShard(i, "dbsize"); got != keyOn(i)+"\n1\n" {
			t.Errorf("shard %d has %q", i, got)
		}
	}
}

func TestMGETGathersInTheOrderOfItsKeysAndSeesEarlierWrites(t *testing.T) {
	c := startCluster(t)
	var requests, want strings.Builder
	for n := 1000; n < 3000; n++ {
		fmt.Fprintf(&requests, "SET %s a%d\nSET %s b%[2]d\nMGET %[3]s none %[1]s %[4]s %[3]s\n",
			keyOn(0), n, keyOn(1), keyOn(2))
		fmt.Fprintf(&want, "+OK\r\n+OK\r\n*5\r\n$5\r\nb%d\r\n$-1\r\n$5\r\na%[1]d\r\n$0\r\n\r\n$5\r\nb%[1]d\r\n", n)
	}
	c.expect("redis-cli -x set "+keyOn(2), "", "OK\n")
	if got := c.converse(requests.String()); got != want.String() {
		t.Errorf("got %d bytes, want %d: %.200q", len(got), want.Len(), got)
	}
}

func TestRedisBenchmarkLosesNoIncrement(t *testing.T) {
	c := startCluster(t)
	c.run("redis-benchmark -q -t ping,set,get,lpush,rpop,sadd,hset -r 1000 -c 20 -n 1000", "")
	c.run("redis-benchmark -q -t incr -r 10 -c 20 -n 32000 -P 16", "")
	mget, total := "redis-cli mget", 0
	for n := range 10 {
		mget += fmt.Sprintf(" counter:%012d", n)
	}
	for field := range strings.FieldsSeq(c.run(mget, "")) {
		var count int
		_, err := fmt.Sscan(field, &count)
		check(t, err)
		total += count
	}
	if total != 32000 {
		t.Errorf("the counters add up to %d", total)
	}
}

func TestAShardThatIsDownCostsOnlyItsOwnKeys(t *testing.T) {
	c := startCluster(t)
	up, down := keyOn(0), keyOn(1)
	c.expect("redis-cli", "set "+up+" 1\nset "+down+" 2\n", "OK\nOK\n")
	c.kill[1]()
	got := strings.Split(c.converse(fmt.Sprintf("INCR %s\nGET %s\nMGET %[1]s %[2]s\nINCR %[1]s\n", up, down)), "\r\n")
	namesShard := func(line string) bool {
		return strings.HasPrefix(line, "-ERR ") && strings.Contains(line, c.sockets[1])
	}
	if len(got) != 5 || got[0] != ":2" || !namesShard(got[1]) || !namesShard(got[2]) || got[3] != ":3" {
		t.Errorf("got %q", got)
	}
	c.startShard(1)
	c.await("1\n", func() string { return c.run("redis-cli incr "+down, "") })
}

func TestNoClientCanUpsetTheSharedConnections(t *testing.T) {
	c := startCluster(t)
	key := keyOn(0)
	for _, request := range []string{"SUBSCRIBE a\n", "BLPOP a 0\n", "MULTI\n", "SELECT 1\n", "DEL a b\n", "GET\n"} {
		if got := c.converse(request); !strings.HasPrefix(got, "-ERR the proxy does not serve") {
			t.Errorf("%q: got %q", request, got)
		}
	}
	if got := c.converse("*2\r\n$03\r\nGET\r\n$1\r\na\r\n"); !strings.HasPrefix(got, "-ERR protocol error") {
		t.Errorf("a length that Redis would hang up on gave %q", got)
	}
	got := c.converse("*0\r\n\r\nSETRANGE a 1 b\nAPPEND " + key + " x\nGET " + key + "\n")
	if !strings.HasSuffix(got, "arguments\r\n:1\r\n$1\r\nx\r\n") {
		t.Errorf("got %q", got)
	}
}

func TestAValuePastTheLimitCostsOnlyItsOwnRequest(t *testing.T) {
	c := startCluster(t)
	key := keyOn(0)
	check(t, exec.CommandContext(c.ctx, "redis-cli", "-s", c.sockets[0], "setrange", key, "20000000", "x").Run())
	got := c.converse("GET " + key + "\nSTRLEN " + key + "\n")
	if !strings.HasPrefix(got, "-ERR ") || !strings.HasSuffix(got, "frame too large\r\n:20000001\r\n") {
		t.Errorf("got %.200q", got)
	}
}
