//go:build linux

package integration

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A writeTimer notes when its latest write ended.
type writeTimer struct {
	net.Conn
	latest time.Time
}

func (w *writeTimer) Write(p []byte) (int, error) {
	defer func() { w.latest = time.Now() }()
	return w.Conn.Write(p)
}

// askPromptly asks on a new connection, of a server that may be stopping. Such a server waits 250 ms for a first
// request, so if a busy machine kept this client from sending it in time, it starts over.
func askPromptly(address string, n int, ask func(net.Conn, int) error) (err error) {
	const inTime, attempts = 250 * time.Millisecond, 3
	for range attempts {
		began, timed := time.Now(), &writeTimer{}
		if timed.Conn, err = connect(address); err != nil {
			break
		}
		err = ask(timed, n)
		if _ = timed.Close(); err == nil || timed.latest.Sub(began) < inTime {
			break
		}
	}
	return err
}

func TestAStopAnswersOrRefusesEachNewConnection(t *testing.T) {
	const stops, clients, mostEach = 10, 8, 300
	models := []string{"-poller epoll", "-poller uring", "-poller net", "-processes 2", "-processes 2 -poller uring"}
	onModels(t, models, "", func(t *testing.T, args []string) {
		for stop := range stops {
			s := startServer(t, args...)
			var answered atomic.Int64
			var running sync.WaitGroup
			for range clients {
				running.Go(func() {
					for n := range mostEach {
						if err := askPromptly(s.addr, n, calculate); err != nil {
							if !errors.Is(err, syscall.ECONNREFUSED) {
								t.Errorf("stop %d: %v", stop, err)
							}
							return
						}
						answered.Add(1)
					}
				})
			}
			eventually(t, "clients are answered", func() bool { return answered.Load() > 20 })
			target := s.pid
			if stop%2 == 1 {
				target = -s.pid // every process hears it, as from a terminal
			}
			check(t, syscall.Kill(target, syscall.SIGTERM))
			if running.Wait(); s.waitAll() != 0 {
				t.Errorf("stop %d: %v", stop, s.state)
			}
		}
	})
}

func TestAStopAnswersTheClientsThatWaitedForAPlace(t *testing.T) {
	onModels(t, pollersAndProcesses, "-max-conns 2", func(t *testing.T, args []string) {
		s := startServer(t, args...)
		clients := queue(t, s.addr, 10)
		s.stop()
		wantAnswers(t, clients)
	})
}

func TestAPausedProcessBlamesNoPeer(t *testing.T) {
	const timeout = 4 * time.Second // which must not run out before the pause, however busy the machine is
	models := []string{"-poller epoll", "-poller uring", "-poller net"}
	onModels(t, models, "-read-timeout "+timeout.String(), func(t *testing.T, args []string) {
		s := startServer(t, args...)
		conns := make([]net.Conn, 200)
		for i := range conns {
			conns[i] = dial(t, s.addr)
		}
		for i, conn := range conns {
			send(t, conn, fmt.Sprint("0+0\n", i))
		}
		for _, conn := range conns {
			check(t, expect(conn, "0\n"))
		}
		freeze(t, s.pid)
		for _, conn := range conns {
			send(t, conn, "+1\n")
		}
		time.Sleep(timeout + 200*time.Millisecond)
		s.signal(syscall.SIGCONT)
		for i, conn := range conns {
			check(t, expect(conn, fmt.Sprintln(i+1)))
		}
	})
}

func TestAPausedProcessResetsNoDownload(t *testing.T) {
	const timeout, size = 4 * time.Second, 16 << 20
	root := t.TempDir()
	check(t, os.WriteFile(filepath.Join(root, "large"), make([]byte, size), 0o600))
	models := []string{"-poller epoll", "-poller uring", "-poller net"}
	onModels(t, models, "-write-timeout "+timeout.String(), func(t *testing.T, args []string) {
		s := startServer(t, append([]string{"http", "-root", root, "-admin", anyPort}, args...)...)
		conn := dial(t, s.addr)
		check(t, conn.(*net.TCPConn).SetReadBuffer(64<<10))
		send(t, conn, "GET /large HTTP/1.1\r\nHost: h\r\n\r\n")
		check(t, expect(conn, "HTTP/1.1 200"))
		written := 0
		eventually(t, "the server waits for the client", func() bool {
			before := written
			written = s.metric("hsha_written_bytes_total")
			return written == before && s.metric("hsha_buffered_bytes") > 0
		})
		freeze(t, s.pid)
		defer time.AfterFunc(timeout+timeout/5, func() { _ = syscall.Kill(s.pid, syscall.SIGCONT) }).Stop()
		if got, err := io.CopyN(io.Discard, conn, size); err != nil {
			t.Errorf("after %d of %d bytes: %v", got, size, err)
		}
	})
}

// A container's kernel queues end with it, so a reply that is left to them is lost.
func TestComposeStopWaitsForASlowDownload(t *testing.T) {
	needDocker(t)
	const size, chunk, pace = 1_500_000, 20_000, 50 * time.Millisecond
	server := runImage(t, "", "echo", "-max-pending", "4MiB")
	conn := dial(t, server.awaitReachable())
	check(t, conn.(*net.TCPConn).SetReadBuffer(64<<10))
	_, err := conn.Write(make([]byte, size))
	check(t, err)
	eventually(t, "the server has read it all", func() bool { return unacknowledged(t, conn) == 0 })
	downloaded := make(chan error, 1)
	go func() {
		var err error
		for got := 0; got < size && err == nil; got += chunk {
			time.Sleep(pace)
			if _, err = io.CopyN(io.Discard, conn, chunk); err != nil {
				err = fmt.Errorf("after %d of %d bytes: %w", got, size, err)
			}
		}
		downloaded <- err
	}()
	server.stop()
	check(t, <-downloaded)
}

func unacknowledged(t *testing.T, conn net.Conn) (bytes int) {
	raw, err := conn.(syscall.Conn).SyscallConn()
	check(t, err)
	check(t, raw.Control(func(fd uintptr) { bytes, err = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) }))
	check(t, err)
	return bytes
}
