package syslog_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/services/syslog"
	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

func toNext(target, settings string) string {
	return "[sink.next]\nforward = '" + target + "'\n" + settings + "\n[[route]]\nto = 'next'\n"
}

func startRelay(t *testing.T, routes string, settings ...func(*hsha.Server)) *logServer {
	t.Helper()
	return start(t, syslog.Config{Routes: writeRoutes(t, t.TempDir(), routes)}, settings...)
}

func TestForwardingKeepsEveryByteOfAText(t *testing.T) {
	t.Parallel()
	texts := []string{"a\nb", "c\n", "d\r\n", "e\r", "nul\x00", "\xff\x00\x1b[2J", " padded ", "", "- [a] 12 <13>"}
	for _, scheme := range []string{"relp", "tcp"} {
		next, far := startWithFile(t, t.TempDir())
		near := filepath.Join(t.TempDir(), "near.json")
		target := scheme + ":" + map[string]string{"relp": next.relpAddr, "tcp": next.tcpAddr}[scheme]
		relay := startRelay(t, toNext(target, "")+toFile("near", near), func(s *hsha.Server) { s.Limits.MaxFrame = 100 })
		client := relay.dialRELP()
		for _, text := range texts {
			deliver(t, client, "<13>1 - web1 a - - - "+text+"\r\n")
		}
		deliver(t, client, strings.Repeat("x", 101))
		got, want := awaitFile(t, far, len(texts)+1), inFile(t, near)
		want[len(texts)] = entry{Host: "127.0.0.1", Message: strings.Repeat("x", 100) + " [truncated]"}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("by %s:\n got %+v\nwant %+v", scheme, got, want)
		}
		check(t, relay.stop())
	}
}

// A scriptedServer is a next server whose every answer the test gives.
type scriptedServer struct {
	net.Listener

	t    *testing.T
	conn net.Conn
	in   *bufio.Reader
}

func newScriptedServer(t *testing.T) *scriptedServer {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return &scriptedServer{Listener: listener, t: t}
}

func (s *scriptedServer) accept() {
	conn, err := s.Accept()
	check(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	check(s.t, conn.SetDeadline(time.Now().Add(syslogtest.Patience)))
	s.conn, s.in = conn, bufio.NewReader(conn)
}

func (s *scriptedServer) open() {
	s.accept()
	s.expect("commands=syslog")
	send(s.t, s.conn, "1 rsp 6 200 OK\n")
}

func (s *scriptedServer) expect(endings ...string) {
	s.t.Helper()
	for _, ending := range endings {
		var number, length int
		var command string
		_, err := fmt.Fscan(s.in, &number, &command, &length)
		check(s.t, err)
		data := make([]byte, len(" ")+length+len("\n"))
		if _, err := io.ReadFull(s.in, data); err != nil || !strings.HasSuffix(string(data), ending+"\n") {
			s.t.Fatalf("got %d %s %q, error %v; want it to end with %q", number, command, data, err, ending)
		}
	}
}

func TestForwardingByRELPRepeatsOnlyWhatWasNotAcceptedAndAcknowledgesAfterwards(t *testing.T) {
	t.Parallel()
	next, opened := newScriptedServer(t), make(chan struct{})
	go func() {
		defer close(opened)
		next.open()
	}()
	relay := startRelay(t, toNext("relp:"+next.Addr().String(), "timeout = '2s'"))
	<-opened
	client := relay.dialRELP()
	check(t, client.Send("syslog", "a", "b", "c", "d"))
	next.expect("a", "b", "c", "d")
	send(t, next.conn, "4 rsp 6 200 OK\n4 rsp 6 200 OK\n99 rsp 6 200 OK\n0 serverclose 0\n")
	check(t, next.conn.Close())

	next.open()
	next.expect("a", "b", "d")
	send(t, next.conn, "2 rsp 6 200 OK\n3 rsp 8 500 full\n4 rsp 6 200 OK\n")
	next.open()
	next.expect("b") // and silence

	next.open()
	next.expect("b")
	check(t, client.SetReadDeadline(time.Now().Add(20*time.Millisecond)))
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the sender was answered before the next server had all: %v", err)
	}
	check(t, client.SetReadDeadline(time.Now().Add(syslogtest.Patience)))
	send(t, next.conn, "2 rsp 6 200 OK\n")
	acknowledged(t, client, 4)
	if stats := relay.Stats().Sinks["next"]; stats.Stored != 4 || stats.Failures != 3 || stats.Failing {
		t.Errorf("got %+v", stats)
	}
}

func TestForwardingByTCPHoldsSendersForAReceiverThatPausesAndReportsWhatAStopLoses(t *testing.T) {
	syslogtest.NeedLinux(t)
	next := newScriptedServer(t)
	relay := startRelay(t, toNext("tcp:"+next.Addr().String(), ""))
	next.accept()
	// Left to itself, the kernel grows this buffer until all that is sent before the stop arrives, and nothing is lost.
	const receiveBuffer = 128 << 10
	check(t, next.conn.(*net.TCPConn).SetReadBuffer(receiveBuffer))
	const count = 30_000
	line := strings.Repeat("x", 1000) + "\n"
	sender := relay.dial("tcp", relay.tcpAddr)
	go func() { _, _ = io.WriteString(sender, strings.Repeat(line, count)) }()
	eventually(t, "the sender is paused", func() bool { return relay.stream.Stats().Pauses > 0 })
	for range count {
		var length int
		_, err := fmt.Fscan(next.in, &length)
		check(t, err)
		_, err = next.in.Discard(len(" ") + length)
		check(t, err)
	}
	eventually(t, "all are counted", func() bool { return relay.Stats().Sinks["next"].Stored == count })

	go func() { _, _ = io.WriteString(sender, strings.Repeat(line, count)) }()
	eventually(t, "the sink has more than the receiver can hold", func() bool {
		return int(relay.Stats().Sinks["next"].Backlog)*len(line) > 4*receiveBuffer
	})
	// What is left is in the kernel's queue, and perhaps in the sink's too.
	lost := regexp.MustCompile(`sink next: (\d+ records were not stored\n)?.*the next server (has|may) not (have )?taken`)
	if relay.grace = 100 * time.Millisecond; !lost.MatchString(fmt.Sprint(relay.stop())) {
		t.Errorf("the stop gave %v", relay.stop())
	}
}

func TestAUnixSenderOfDatagramsWaitsForAStalledSink(t *testing.T) {
	syslogtest.NeedLinux(t)
	for _, poller := range []hsha.Poller{hsha.Epoll, hsha.Poll, hsha.Net} {
		var screen sharedText
		s := start(t, syslog.Config{Screen: &screen}, func(s *hsha.Server) { s.Limits.MaxPending, s.Poller = 4096, poller })
		packets, err := net.ListenPacket("unixgram", filepath.Join(t.TempDir(), "s"))
		check(t, err)
		check(t, s.packet.AddPacket(packets))
		resume := screen.stall(t)
		sender, want := s.dial("unixgram", packets.LocalAddr().String()), numbered("n", 0, 5000)
		go func() {
			for _, message := range want {
				_, _ = io.WriteString(sender, message)
			}
		}()
		eventually(t, "the sender is paused", func() bool { return s.packet.Stats().Pauses > 0 })
		resume()
		eventually(t, "all are shown", func() bool { return len(screen.onScreen()) >= len(want) })
		expectMessages(t, screen.onScreen(), want...)
	}
}
