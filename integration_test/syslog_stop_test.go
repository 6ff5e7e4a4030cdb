//go:build linux

package integration

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hsha-go/hsha/internal/certs/certstest"
	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

const stopPadding = "<13>a: a line that is long enough for a stop to come in the middle of it, number "

func TestSyslogNamesASenderThatAStopCutsOff(t *testing.T) {
	db := filepath.Join(t.TempDir(), "logs.db")
	s := startSyslog(t, "-db", db, "-grace", "1s", "-max-pending", "64KiB")
	conn, cutOff := dial(t, s.addr), make(chan struct{})
	go func() {
		defer close(cutOff)
		// No write ends with a whole line.
		var err error
		for n := 0; err == nil; n += 1000 {
			_, err = io.WriteString(conn, "\n"+strings.Join(syslogtest.Numbered(stopPadding, n, n+1000), ".\n")+".")
		}
	}()
	awaitSyslog(t, db, 1, "-text", "number 0.")
	s.signal(syscall.SIGTERM)
	if code := s.waitAll(); code != 1 || !strings.Contains(s.stderr.String(), conn.LocalAddr().String()) {
		t.Errorf("exit status %d, want 1 and a log that names %s", code, conn.LocalAddr())
	}
	check(t, conn.Close())
	<-cutOff
	records := querySyslog(t, db)
	for i, r := range records {
		want := fmt.Sprint(strings.TrimPrefix(stopPadding, "<13>a: "), i, ".")
		if r.Message != want && (i < len(records)-1 || !r.Truncated) {
			t.Fatalf("record %d of %d is %+v", i, len(records), r)
		}
	}
}

func TestSyslogReadsOnForASenderThatIsAheadOfItsSink(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	db, routes, gate := filepath.Join(dir, "logs.db"), filepath.Join(dir, "routes.toml"), filepath.Join(dir, "gate")
	// The command holds the sender back until the gate exists.
	check(t, os.WriteFile(routes, fmt.Appendf(nil, `
		sink.gate.command = ['sh', '-c', 'until [ -e "$0" ]; do sleep 0.1; done; cat', '%s']
		route = [{to = 'gate'}]`, gate), 0o600))
	const grace, count = 20 * time.Second, 100_000
	s := startSyslog(t, "-db", db, "-routes", routes, "-grace", grace.String())
	conn, sent := dial(t, s.addr), make(chan error, 1)
	check(t, conn.(*net.TCPConn).SetWriteBuffer(64<<10))
	go func() {
		_, err := io.WriteString(conn, strings.Join(syslogtest.Numbered(stopPadding, 0, count), "\n")+"\n")
		sent <- errors.Join(err, conn.Close())
	}()
	awaitSyslog(t, db, 1)
	s.signal(syscall.SIGTERM)
	time.Sleep(grace/2 + 500*time.Millisecond)
	check(t, os.WriteFile(gate, nil, 0o600))
	if code, err := s.waitAll(), <-sent; code != 0 || err != nil {
		t.Errorf("exit status %d, and the sender got %v", code, err)
	}
	expectSyslog(t, querySyslog(t, db), syslogtest.Numbered(strings.TrimPrefix(stopPadding, "<13>a: "), 0, count)...)
}

// An endWatcher notes that the socket under a TLS connection has ended, which package tls does not tell from
// close_notify.
type endWatcher struct {
	net.Conn
	ended bool
}

func (w *endWatcher) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	w.ended = w.ended || err != nil
	return n, err
}

func TestSyslogSendsCloseNotifyAtAStop(t *testing.T) {
	for kind, record := range map[string]string{"tcp": "<13>a: m\n", "relp": "1 syslog 8 <13>a: m\n"} {
		t.Run(kind, func(t *testing.T) {
			authority, db := certstest.NewAuthority(t, "ca"), filepath.Join(t.TempDir(), "logs.db")
			identity := authority.Issue(t, "logs")
			s := startSyslog(t, "-db", db, "-tls-cert", identity.CertFile, "-tls-key", identity.KeyFile)
			raw := &endWatcher{Conn: dial(t, s.listening(kind))}
			conn := tls.Client(raw, &tls.Config{RootCAs: authority.Pool(), ServerName: "localhost"})
			send(t, conn, record)
			awaitSyslog(t, db, 1)
			s.signal(syscall.SIGTERM)
			if _, err := io.ReadAll(conn); err != nil || raw.ended {
				t.Errorf("the connection ended without close_notify: %v", err)
			}
			_ = conn.Close() // the server may be gone already
			if code := s.waitAll(); code != 0 {
				t.Errorf("exit status %d", code)
			}
		})
	}
}
