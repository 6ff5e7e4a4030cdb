//go:build linux

package integration

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// spawnUnheard starts a server whose log the test cannot read, on an address that it therefore has to choose.
func spawnUnheard(t *testing.T, l launch) *server {
	t.Helper()
	dir, err := os.MkdirTemp("", "hsha") // a subtest's own folder may have too long a name for a socket
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	address := "unix:" + filepath.Join(dir, "s")
	l.args = append(l.args, "-listen", address)
	s := l.spawn(t)
	s.addr = address
	eventually(t, "the server answers", func() bool { return calculateOnce(address, 0) == nil })
	return s
}

func TestServerOutlivesItsStandardError(t *testing.T) {
	onModels(t, oneOrMany, "-log-level trace", func(t *testing.T, args []string) {
		for _, fault := range []string{"stalled", "broken", "closed"} {
			unread, stderr, err := os.Pipe()
			check(t, err)
			l := launch{args: args, stderr: stderr}
			switch fault {
			case "broken":
				check(t, unread.Close())
			case "closed":
				l.wrapper = []string{"sh", "-c", `exec "$0" "$@" 2>&-`}
			}
			s := spawnUnheard(t, l)
			conn := dial(t, s.addr)
			for n := range 6000 { // more lines than the pipe and the log's queue hold
				check(t, errors.Join(conn.SetDeadline(time.Now().Add(patience)), calculate(conn, n)))
			}
			s.signal(syscall.SIGHUP)
			check(t, calculateOnce(s.addr, 1))
			check(t, conn.Close())
			s.stop()
			_, _ = unread.Close(), stderr.Close()
		}
	})
}

// queue opens connections and sends a request on each, whether or not the server has accepted them.
func queue(t *testing.T, address string, count int) (conns []net.Conn) {
	t.Helper()
	for range count {
		conn := dial(t, address)
		send(t, conn, "6*7\n")
		conns = append(conns, conn)
	}
	return conns
}

func wantAnswers(t *testing.T, conns []net.Conn) {
	t.Helper()
	for _, conn := range conns {
		check(t, expect(conn, "42\n"))
	}
}

func TestConnectionsQueuedWhileStoppedAreAllServed(t *testing.T) {
	onModels(t, allModels, "", func(t *testing.T, args []string) {
		s := startServer(t, args...)
		for _, pid := range s.pids() {
			freeze(t, pid)
		}
		conns := queue(t, s.addr, 500)
		check(t, syscall.Kill(-s.pid, syscall.SIGCONT))
		wantAnswers(t, conns)
		wantNoSpin(t, s.pids()...)
	})
}

// pids lists the first process and the children that it started with.
func (s *server) pids() []int { return append(s.awaitLog("ready", 1).Children, s.pid) }

func TestOutOfDescriptorsNeitherSpinsNorForgetsWhoWaits(t *testing.T) {
	// With no limit on connections the server really runs out; with the default it stops short.
	models := []string{"-workers 16", "-max-conns 0 -processes 2"}
	for _, poller := range pollers {
		models = append(models, "-max-conns 0 "+poller)
	}
	onModels(t, models, "", func(t *testing.T, args []string) {
		needProgram(t, "prlimit")
		s := launch{wrapper: []string{"prlimit", "--nofile=64:64"}, args: args}.start(t)
		conns := queue(t, s.addr, 200)
		wantAnswers(t, conns[:30])
		wantNoSpin(t, s.pids()...)
		for _, conn := range conns[:150] {
			check(t, conn.Close())
		}
		for _, conn := range conns[150:] {
			check(t, expect(conn, "42\n"))
			check(t, conn.Close())
		}
		if lines := strings.Count(s.stderr.String(), "\n"); lines > 20 {
			t.Errorf("%d log lines", lines)
		}
	})
}

func TestSIGTERMAnswersTheSlowRequestsAlreadyRead(t *testing.T) {
	onModels(t, pollersAndProcesses, "http -grace 30s -workers 2", func(t *testing.T, args []string) {
		const size = 8 << 20 // more than the sockets hold, so each response lasts until the client reads it
		root := t.TempDir()
		check(t, os.WriteFile(filepath.Join(root, "big"), make([]byte, size), 0o600))
		s := startServer(t, append(args, "-root", root)...)
		conn := dial(t, s.addr)
		send(t, conn, strings.Repeat("GET /big HTTP/1.1\r\nHost: localhost\r\n\r\n", 10))
		responses := bufio.NewReader(conn)
		_, err := responses.Peek(1)
		check(t, err)

		s.signal(syscall.SIGTERM)
		awaitRefusal(t, s.addr)
		for i := range 10 {
			response, err := http.ReadResponse(responses, nil)
			check(t, err)
			n, err := io.Copy(io.Discard, response.Body)
			if n != size || errors.Join(err, response.Body.Close()) != nil {
				t.Fatalf("response %d has %d bytes: %v", i, n, err)
			}
		}
		if code := s.waitAll(); code != 0 {
			t.Errorf("exit status %d", code)
		}
	})
}

func awaitRefusal(t *testing.T, address string) {
	t.Helper()
	eventually(t, "the port is closed", func() bool {
		conn, err := connect(address)
		if err == nil {
			_ = conn.Close()
		}
		return errors.Is(err, syscall.ECONNREFUSED)
	})
}

// dialIdleAndMidFrame returns two served connections, of which the second has sent half a frame.
func dialIdleAndMidFrame(t *testing.T, address string) []net.Conn {
	t.Helper()
	conns := queue(t, address, 2)
	wantAnswers(t, conns)
	send(t, conns[1], "26\r\n{\"oper\":43,")
	return conns
}

// dialNonReader sends requests and reads nothing, until the server holds replies that it cannot write.
func dialNonReader(t *testing.T, s *server) {
	t.Helper()
	conn := dial(t, s.addr)
	requests := strings.Repeat("{}\n", 10000)
	eventually(t, "the server stops reading", func() bool {
		check(t, conn.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
		_, err := io.WriteString(conn, requests)
		return errors.Is(err, os.ErrDeadlineExceeded) && s.metric("hsha_buffered_bytes") > 0
	})
}

func TestIdleAndMidFrameClientsDoNotHoldUpTheStop(t *testing.T) {
	onModels(t, allModels, "-grace 0", func(t *testing.T, args []string) {
		s := startServer(t, args...)
		conns := dialIdleAndMidFrame(t, s.addr)
		s.signal(syscall.SIGINT)
		for _, conn := range conns {
			if got, err := io.ReadAll(conn); len(got) > 0 || err != nil {
				t.Errorf("got %q and %v, want a bare EOF", got, err)
			}
		}
		if code := s.waitAll(); code != 0 {
			t.Errorf("exit status %d", code)
		}
	})
}

func wantForcedStop(t *testing.T, s *server) {
	t.Helper()
	code, lines := s.waitAll(), s.logged("stopped with work undone")
	if code != 1 || len(lines) == 0 || !strings.Contains(lines[0].Error, "drop") {
		t.Errorf("want status 1 and a line that says what was dropped; got %d and %+v", code, lines)
	}
}

func TestGraceEndsTheWaitForAClientThatNeverReads(t *testing.T) {
	const flags = "-grace 300ms -write-timeout 0 -admin 127.0.0.1:0"
	onModels(t, pollersAndProcesses, flags, func(t *testing.T, args []string) {
		s := startServer(t, args...)
		dialIdleAndMidFrame(t, s.addr)
		dialNonReader(t, s)
		s.signal(syscall.SIGTERM)
		wantForcedStop(t, s)
	})
}

func TestSecondSignalForcesTheStop(t *testing.T) {
	onModels(t, oneOrMany, "-grace 0 -write-timeout 0 -admin 127.0.0.1:0", func(t *testing.T, args []string) {
		s := startServer(t, args...)
		dialNonReader(t, s)
		s.signal(syscall.SIGTERM)
		awaitRefusal(t, s.addr)
		s.signal(syscall.SIGHUP)
		s.signal(syscall.SIGUSR2)
		s.awaitLog("reloading", 1)
		s.awaitLog("ignoring SIGUSR2: this process is stopping", 1)
		s.signal(syscall.SIGINT)
		wantForcedStop(t, s)
	})
}
