package integration

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/hsha-go/hsha/io/socket"
)

// patience bounds every wait. It is reached only when a test fails.
const patience = 30 * time.Second

const anyPort = "127.0.0.1:0"

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls until the condition holds.
func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// needProgram skips the test if an outside program is missing.
func needProgram(t testing.TB, name string) {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		lack(t, name+" is not installed")
	}
}

// connect opens "host:port" or "unix:/path", with a deadline set.
func connect(address string) (net.Conn, error) {
	network, rest := socket.SplitAddress(address)
	conn, err := net.DialTimeout(network, rest, patience)
	if err != nil {
		return nil, err
	}
	return conn, conn.SetDeadline(time.Now().Add(patience))
}

// dial is connect for a connection that lasts until the test ends.
func dial(t testing.TB, address string) net.Conn {
	t.Helper()
	conn, err := connect(address)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func send(t testing.TB, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	check(t, err)
}

// finish half-closes and returns all that arrives until EOF.
func finish(t testing.TB, conn net.Conn) string {
	t.Helper()
	check(t, conn.(interface{ CloseWrite() error }).CloseWrite())
	got, err := io.ReadAll(conn)
	check(t, err)
	return string(got)
}

// exchange sends the text on a new connection and returns all that comes back.
func exchange(t testing.TB, address, text string) string {
	t.Helper()
	conn := dial(t, address)
	defer func() { _ = conn.Close() }()
	send(t, conn, text)
	return finish(t, conn)
}

// expect reads exactly the wanted bytes.
func expect(conn net.Conn, want string) error {
	got := make([]byte, len(want))
	if n, err := io.ReadFull(conn, got); err != nil {
		return fmt.Errorf("got %q, want %q: %w", got[:n], want, err)
	}
	if string(got) != want {
		return fmt.Errorf("got %q, want %q", got, want)
	}
	return nil
}

// calculate asks the calculator for n + 1 and checks the answer.
func calculate(conn net.Conn, n int) error {
	if _, err := fmt.Fprintf(conn, "%d+1\n", n); err != nil {
		return err
	}
	return expect(conn, fmt.Sprintln(n+1))
}

// calculateOnce is calculate on a connection of its own.
func calculateOnce(address string, n int) error {
	conn, err := connect(address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	return calculate(conn, n)
}

// httpGet asks on a new connection.
func httpGet(address, path string) (status int, body string, err error) {
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + address + path)
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// A result is how a command ended.
type result struct {
	stdout, stderr string
	code           int
}

// A command is a program that ends by itself.
type command struct {
	argv  []string
	env   []string
	stdin string
}

// runProgram runs a command that needs no input.
func runProgram(t testing.TB, argv ...string) result {
	t.Helper()
	return command{argv: argv}.run(t)
}

func (c command) run(t testing.TB) result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, c.argv[0], c.argv[1:]...)
	cmd.Env, cmd.WaitDelay = append(cleanEnvironment(), c.env...), time.Second
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.stdin), &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited || ctx.Err() != nil {
		t.Fatalf("%q: %v\n%s%s", c.argv, err, &stdout, &stderr)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}
