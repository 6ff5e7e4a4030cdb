package syslog_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/services/syslog"
	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

func smallLimits(server *hsha.Server) {
	server.Limits.MaxPending, server.Limits.RequestTimeout = 16<<10, time.Millisecond
}

func TestAStalledSinkPausesItsSendersAndNoOthers(t *testing.T) {
	dir, screen := t.TempDir(), &sharedText{}
	path := filepath.Join(dir, "rest.json")
	routes := "[[route]]\napp = 'loud'\nto = 'screen'\nstop = true\n" + toFile("rest", path)
	s := start(t, syslog.Config{Routes: writeRoutes(t, dir, routes), Screen: screen}, smallLimits)
	resume := screen.stall(t)

	conn, text := s.dial("tcp", s.tcpAddr), strings.Repeat("x", 200)
	go func() { _, _ = io.WriteString(conn, asLines(numbered("<13>loud: "+text, 0, 40_000))) }()
	eventually(t, "the sender is paused", func() bool { return s.stream.Stats().Pauses > 0 })
	for i := range 20 {
		send(t, s.dial("tcp", s.tcpAddr), "<13>quiet: probe\n")
		awaitFile(t, path, i+1)
	}
	if read := s.stream.Stats().BytesRead; read > 1<<20 {
		t.Errorf("%d bytes were read for a stalled sink", read)
	}

	resume()
	eventually(t, "all is printed", func() bool { return strings.HasSuffix(screen.String(), "x39999\n") })
	expectMessages(t, screen.onScreen(), numbered(text, 0, 40_000)...)
}

func TestDatagramsForAStalledSinkAreStoredOrCountedAndLogged(t *testing.T) {
	syslogtest.NeedLinux(t)
	const sent = 3000
	screen := &sharedText{}
	s := start(t, syslog.Config{Screen: screen}, smallLimits)
	resume := screen.stall(t)
	conn := s.dial("udp", s.udpAddr)
	for _, message := range numbered(strings.Repeat("x", 500), 0, sent) {
		send(t, conn, message)
	}
	eventually(t, "datagrams are dropped", func() bool { return s.packet.Stats().DroppedPackets > 0 })
	s.awaitLog("datagrams dropped")
	resume()
	// The kernel tells of its drops with the next datagram that it delivers.
	total := sent
	eventually(t, "every datagram is accounted for", func() bool {
		if len(screen.onScreen())+int(s.packet.Stats().DroppedPackets) == total {
			return true
		}
		send(t, conn, "probe")
		total++
		time.Sleep(20 * time.Millisecond)
		return len(screen.onScreen())+int(s.packet.Stats().DroppedPackets) == total
	})
}

func TestAStopStoresWhatWaitsInTheSocket(t *testing.T) {
	syslogtest.NeedLinux(t)
	screen := &sharedText{}
	s := start(t, syslog.Config{Screen: screen}, smallLimits)
	resume := screen.stall(t)
	conn, want := s.dial("tcp", s.tcpAddr), numbered("", 0, 100_000)
	send(t, conn, asLines(want))
	check(t, conn.Close())
	eventually(t, "the sender is paused", func() bool { return s.stream.Stats().Pauses > 0 })

	stopped := make(chan error)
	go func() { stopped <- s.stop() }()
	eventually(t, "the listener is closed", func() bool {
		probe, err := net.Dial("tcp", s.tcpAddr)
		return err != nil || probe.Close() != nil
	})
	resume()
	check(t, <-stopped)
	expectMessages(t, screen.onScreen(), want...)
}

func TestAResetLosesNothingThatWasRead(t *testing.T) {
	screen := &sharedText{}
	s := start(t, syslog.Config{Screen: screen})
	resume := screen.stall(t)
	conn, want := s.dial("tcp", s.tcpAddr), numbered("", 0, 50_000)
	send(t, conn, asLines(want))
	eventually(t, "all is read", func() bool { return s.stream.Stats().BytesRead == uint64(len(asLines(want))) })
	check(t, conn.(*net.TCPConn).SetLinger(0))
	check(t, conn.Close())
	resume()
	check(t, s.stop())
	expectMessages(t, screen.onScreen(), want...)
}

func expectNoAcknowledgement(t *testing.T, client *syslogtest.RELPClient) {
	t.Helper()
	check(t, client.SetReadDeadline(time.Now().Add(200*time.Millisecond)))
	if err := client.Acknowledged(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got %v, want silence", err)
	}
	check(t, client.SetReadDeadline(time.Now().Add(syslogtest.Patience)))
}

// An outage is a sink that a test can break and mend.
type outage struct {
	server     *logServer
	fail, mend func()
	complaint  string
	stored     func() []entry
}

func TestAFailedSinkIsReportedAndRetriedAndAcknowledgesNothing(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*testing.T) outage{
		"a file on a full disk": func(t *testing.T) outage {
			disk := syslogtest.NewDisk(t)
			s, path := startWithFile(t, disk.Dir)
			return outage{s, disk.Fill, disk.Free, "no space left on device", func() []entry { return inFile(t, path) }}
		},
		"SQLite on a full disk": func(t *testing.T) outage {
			disk := syslogtest.NewDisk(t)
			path := filepath.Join(disk.Dir, "logs.db")
			s := start(t, syslog.Config{Database: path})
			return outage{s, disk.Fill, disk.Free, "disk is full", func() []entry { return inDatabase(t, path) }}
		},
		"PostgreSQL crashing": func(t *testing.T) outage {
			pg := syslogtest.NewPostgres(t)
			s := start(t, syslog.Config{Database: pg.URL})
			return outage{s, pg.Crash, pg.Start, "the sink failed", func() []entry { return inDatabase(t, pg.URL) }}
		},
	} {
		t.Run(name, func(t *testing.T) {
			// The later records must not fit into SQLite's log, which is used again after a quiet moment.
			o, want := prepare(t), append(numbered("early", 0, 10), numbered(strings.Repeat("x", 30_000), 0, 10)...)
			client := o.server.dialRELP()
			deliver(t, client, want[:10]...)
			o.fail()
			check(t, client.Send("syslog", want[10:]...))
			o.server.awaitLog(o.complaint)
			expectNoAcknowledgement(t, client)
			o.mend()
			acknowledged(t, client, 10)
			expectMessages(t, o.stored(), want...)
			o.server.awaitLog("works again")
			check(t, o.server.stop())
		})
	}
}

// startWithFullSink returns once a sink has failed to store the three records that transmit sends.
func startWithFullSink(t *testing.T, transmit func(*logServer)) *logServer {
	t.Helper()
	dir := t.TempDir()
	routes := toFile("good", filepath.Join(dir, "good.json")) + toFile("full", fullDevice(t))
	s := start(t, syslog.Config{Routes: writeRoutes(t, dir, routes)})
	transmit(s)
	s.awaitLog("no space left")
	awaitFile(t, filepath.Join(dir, "good.json"), 3)
	s.grace = 50 * time.Millisecond
	return s
}

func TestAForcedStopSaysWhatWasLost(t *testing.T) {
	s := startWithFullSink(t, func(s *logServer) { send(t, s.dial("tcp", s.tcpAddr), "a\nb\nc\n") })
	if err := s.stop(); !strings.Contains(fmt.Sprint(err), "sink full: 3 records were not stored") {
		t.Errorf("got %v", err)
	}
}

// Once its connection is closed, a sink lets go of what a RELP sender will repeat. So whichever gives up first tells.
func TestAForcedStopAcknowledgesNothingThatItLost(t *testing.T) {
	for want, giveUp := range map[string]func(*logServer) error{
		"dropped 1 unanswered requests": func(s *logServer) error { return s.stop() },
		"sink full: 3 records were not stored": func(s *logServer) error {
			ctx, cancel := context.WithTimeout(t.Context(), s.grace)
			defer cancel()
			return s.Close(ctx)
		},
	} {
		var client *syslogtest.RELPClient
		s := startWithFullSink(t, func(s *logServer) {
			client = s.dialRELP()
			check(t, client.Send("syslog", "a", "b", "c"))
		})
		if err := giveUp(s); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		if rest, _ := client.Rest(); strings.Contains(rest, "rsp") {
			t.Errorf("got %q", rest)
		}
	}
}
