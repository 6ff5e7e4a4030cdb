package syslog_test

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/hsha-go/hsha"
)

func counted(message string) string { return fmt.Sprintf("%d %s", len(message), message) }

func TestACountedMessageSplitAtEveryByteIsOneRecord(t *testing.T) {
	s, path := startWithFile(t, t.TempDir())
	conn := s.dial("tcp", s.tcpAddr)
	for i, c := range []byte(counted("<13>1 - h a - - - one\ntwo\r\n3 three")) {
		send(t, conn, string(c))
		eventually(t, "the byte is read", func() bool { return s.stream.Stats().BytesRead > uint64(i) })
	}
	check(t, s.stop())
	expectMessages(t, inFile(t, path), "one\ntwo\r\n3 three")
}

func TestEachEndingGivesOneRecordPromptly(t *testing.T) {
	s, path := startWithFile(t, t.TempDir())
	conn := s.dial("tcp", s.tcpAddr)
	want := []string{"nul", "lf", "crlf", "nul and lf", "2026 was a good year", "1999 <html>", "eof"}
	for i, ending := range []string{"\x00", "\n", "\r\n", "\x00\n", "\n", "\n"} {
		send(t, conn, want[i]+ending)
		expectMessages(t, awaitFile(t, path, i+1), want[:i+1]...)
	}
	send(t, conn, "eof")
	check(t, conn.Close())
	expectMessages(t, awaitFile(t, path, len(want)), want...)
}

func TestAnOversizeMessageIsCutAndFlagged(t *testing.T) {
	const header = "<13>a: "
	long := header + strings.Repeat("x", 2<<20)
	for name, transmit := range map[string]func(*testing.T, *logServer){
		"lines": func(t *testing.T, s *logServer) {
			send(t, s.dial("tcp", s.tcpAddr), "<13>a: before\n"+long+"\n<13>a: after\n")
		},
		"counted": func(t *testing.T, s *logServer) {
			send(t, s.dial("tcp", s.tcpAddr), counted("<13>a: before")+counted(long+"\n<13>tail\n")+counted("<13>a: after"))
		},
		"relp": func(t *testing.T, s *logServer) { deliver(t, s.dialRELP(), "<13>a: before", long, "<13>a: after") },
	} {
		t.Run(name, func(t *testing.T) {
			s, path := startWithFile(t, t.TempDir())
			transmit(t, s)
			got := awaitFile(t, path, 3)
			expectMessages(t, got, "before", long[len(header):1<<20], "after")
			if got[0].Truncated || !got[1].Truncated || got[2].Truncated {
				t.Error("the wrong records are flagged")
			}
		})
	}
}

func TestWithNoLimitNothingIsCut(t *testing.T) {
	s, path := startWithFile(t, t.TempDir(), func(server *hsha.Server) { server.Limits.MaxFrame = hsha.Off })
	long := strings.Repeat("x", 2<<20)
	send(t, s.dial("tcp", s.tcpAddr), long+"\n"+counted("<13>"+long))
	expectMessages(t, awaitFile(t, path, 2), long, long)
}

func TestOddMessagesMakeRecordsAndLeaveTheConnectionOpen(t *testing.T) {
	s, path := startWithFile(t, t.TempDir())
	conn := s.dial("tcp", s.tcpAddr)
	send(t, conn, "<13>1 - h a - - - caf\xe9\n<13>1 - h a - - - \ufeffmarked\n<999>what\n")
	awaitFile(t, path, 3)
	send(t, conn, "<13>a: still open\n")
	got := awaitFile(t, path, 4)
	expectMessages(t, got, "caf\ufffd", "marked", "<999>what", "still open")
	if string(got[0].Raw) != "caf\xe9" || !got[2].Unparsed || got[2].Host != "127.0.0.1" {
		t.Errorf("got %+v", got)
	}
}

func TestEachDatagramIsOneRecord(t *testing.T) {
	s, path := startWithFile(t, t.TempDir())
	conn := s.dial("udp", s.udpAddr)
	for _, datagram := range []string{"<13>a: one\ntwo\n", "", "<14>three\x00", "5 <13>4"} {
		send(t, conn, datagram)
	}
	expectMessages(t, awaitFile(t, path, 3), "one\ntwo", "three", "5 <13>4")
}

func TestEachConnectionsRecordsKeepTheirOrder(t *testing.T) {
	const senders, each = 8, 5000
	s, path := startWithFile(t, t.TempDir(), func(server *hsha.Server) { server.Limits.MaxPending = 16 << 10 })
	var sending sync.WaitGroup
	for i := range senders {
		conn := s.dial("tcp", s.tcpAddr)
		sending.Go(func() {
			_, _ = io.WriteString(conn, asLines(numbered(fmt.Sprintf("<13>1 - h%d a - - - ", i), 0, each)))
		})
	}
	sending.Wait()
	byHost := map[string][]entry{}
	for _, e := range awaitFile(t, path, senders*each) {
		byHost[e.Host] = append(byHost[e.Host], e)
	}
	for _, entries := range byHost {
		expectMessages(t, entries, numbered("", 0, each)...)
	}
}

func TestARELPSession(t *testing.T) {
	s, path := startWithFile(t, t.TempDir())
	conn := s.dial("tcp", s.relpAddr)
	send(t, conn, "1 open 30 relp_version=1\ncommands=syslog\n2 syslog 8 <13>a: m\n3 dance 0\n4 syslog 0\n5 close 0\n"+
		"6 syslog 4 late\n")
	got, err := io.ReadAll(conn)
	want := "1 rsp 56 200 OK\nrelp_version=1\nrelp_software=hsha\ncommands=syslog\n2 rsp 6 200 OK\n" +
		"3 rsp 19 500 unknown command\n4 rsp 6 200 OK\n5 rsp 0\n0 serverclose 0\n"
	if string(got) != want || err != nil {
		t.Errorf("got %q, %v\nwant %q", got, err, want)
	}
	expectMessages(t, inFile(t, path), "m")
}

func TestRELPSaysGoodbyeAfterWhatItOwes(t *testing.T) {
	for name, end := range map[string]func(*logServer, io.Writer){
		"broken framing": func(_ *logServer, w io.Writer) { _, _ = io.WriteString(w, "<13>plain syslog\n") },
		"a stop":         func(s *logServer, _ io.Writer) { go func() { _ = s.stop() }() },
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := startWithFile(t, t.TempDir())
			client := s.dialRELP()
			check(t, client.Send("syslog", "m"))
			eventually(t, "the record is read", func() bool { return s.relp.Stats().Requests == 2 })
			end(s, client)
			if got, err := client.Rest(); got != "2 rsp 6 200 OK\n0 serverclose 0\n" || err != nil {
				t.Errorf("got %q, %v", got, err)
			}
			check(t, client.Close())
		})
	}
}
