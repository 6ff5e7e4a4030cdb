//go:build linux

package integration

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"
)

const (
	holders      = 4
	connsPerHold = 10000
	holdPatience = 2 * time.Minute
)

func init() { helpers["hold"] = hold }

// hold opens connections from one source address. Then, for each line of its input, it uses them all and says so.
func hold(args []string) error {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(args[0])}, Deadline: time.Now().Add(holdPatience)}
	conns := make([]net.Conn, connsPerHold)
	open, use := func(net.Conn) error { return nil }, calculate
	if args[2] == "ws" {
		open, use = openWebSocket, calculateByMessage
	}
	for i := range conns {
		var err error
		if conns[i], err = dialer.Dial("tcp", args[1]); err != nil {
			return err
		}
		if err := open(conns[i]); err != nil {
			return err
		}
	}
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); fmt.Println("answered") {
		for n, conn := range conns {
			_ = conn.SetDeadline(dialer.Deadline)
			if err := use(conn, n); err != nil {
				return fmt.Errorf("connection %d from %s: %w", n, args[0], err)
			}
		}
	}
	return nil
}

func TestFourProcessesHold40000Connections(t *testing.T) { hold40000(t, "tcp", 2) }

// A handshake is a request too.
func TestFourProcessesHold40000WebSockets(t *testing.T) { hold40000(t, "ws", 3) }

func hold40000(t *testing.T, kind string, requestsEach int) {
	if os.Getenv("HSHA_TEST_SCALE") == "" {
		t.Skip("set HSHA_TEST_SCALE=1 to open 40,000 connections")
	}
	s, children := startMaster(t, "-processes 4 -ws-heartbeat 0 -listen 127.0.0.1:0 -listen "+anyWebSocket)
	self, err := os.Executable()
	check(t, err)
	var orders []io.Writer
	var reports []*bufio.Scanner
	for i := range holders {
		holder := exec.CommandContext(t.Context(), self, fmt.Sprint("127.0.0.", 2+i), s.listening(kind), kind)
		holder.Env, holder.Stderr = append(os.Environ(), helperVariable+"=hold"), os.Stderr
		in, err := holder.StdinPipe()
		check(t, err)
		out, err := holder.StdoutPipe()
		check(t, err)
		check(t, holder.Start())
		t.Cleanup(func() { _ = holder.Wait() })
		orders, reports = append(orders, in), append(reports, bufio.NewScanner(out))
	}
	for range 2 { // in the second round, every connection is answered while all the others are open
		_, err := fmt.Fprintln(io.MultiWriter(orders...))
		check(t, err)
		for _, report := range reports {
			if !report.Scan() {
				t.Fatal("a client failed")
			}
		}
	}
	s.awaitMetric("hsha_connections", holders*connsPerHold)
	s.awaitMetric("hsha_requests_total", requestsEach*holders*connsPerHold)
	wantSpread(t, s.connsByPid(), children, holders*connsPerHold)
	t.Logf("resident in each process: %q", anonymousMemory(t, children))
	s.stop()
}

func anonymousMemory(t *testing.T, pids []int) (each []string) {
	for _, pid := range pids {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		check(t, err)
		each = append(each, regexp.MustCompile(`RssAnon:\s*(.*)`).FindStringSubmatch(string(status))[1])
	}
	return each
}
