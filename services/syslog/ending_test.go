package syslog_test

import (
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

func TestALastLineIsKeptAndFlaggedIfItMayBeCut(t *testing.T) {
	closeCleanly := func(_ *logServer, conn *net.TCPConn) { check(t, conn.Close()) }
	for name, c := range map[string]struct {
		before  string
		end     func(*logServer, *net.TCPConn)
		flagged bool
	}{
		"a connection for one message": {"", closeCleanly, false},
		"a sender of lines dies":       {"<13>a: whole\n", closeCleanly, true},
		"a stop":                       {"", func(s *logServer, _ *net.TCPConn) { go func() { _ = s.stop() }() }, true},
		"a reset": {"", func(_ *logServer, conn *net.TCPConn) {
			check(t, conn.SetLinger(0))
			check(t, conn.Close())
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			s, path := startWithFile(t, t.TempDir())
			conn, input := s.dial("tcp", s.tcpAddr), c.before+"<13>a: DEL user:1"
			defer conn.Close()
			send(t, conn, input)
			eventually(t, "all is read", func() bool { return s.stream.Stats().BytesRead == uint64(len(input)) })
			c.end(s, conn.(*net.TCPConn))
			got := awaitFile(t, path, 1+strings.Count(input, "\n"))
			if last := got[len(got)-1]; last.Message != "DEL user:1" || last.Truncated != c.flagged {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestATracebackFromPythonIsOneRecord(t *testing.T) {
	syslogtest.NeedUnix(t)
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("python3 is not installed")
	}
	const script = `
import logging, logging.handlers, socket, sys
host, port = sys.argv[1].split(":")
logging.root.addHandler(logging.handlers.SysLogHandler((host, int(port)), socktype=socket.SOCK_STREAM))
for _ in range(2000):
    try:
        1 / 0
    except ZeroDivisionError:
        logging.exception("no share")
`
	s, path := startWithFile(t, t.TempDir())
	if output, err := exec.CommandContext(t.Context(), "python3", "-c", script, s.tcpAddr).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for _, e := range awaitFile(t, path, 2000) {
		if !strings.HasPrefix(e.Message, "no share\nTraceback") || !strings.HasSuffix(e.Message, "division by zero") {
			t.Fatalf("got %+v", e)
		}
	}
}
