//go:build linux

package integration

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

func portOf(t *testing.T, address string) string {
	t.Helper()
	_, port, err := net.SplitHostPort(address)
	check(t, err)
	return port
}

func TestSyslogFromLogger(t *testing.T) {
	t.Parallel()
	needProgram(t, "logger")
	db := filepath.Join(t.TempDir(), "logs.db")
	s := startSyslog(t, "-db", db)
	for i, options := range []string{
		"--udp", "--udp --rfc3164", "--tcp", "--tcp --rfc3164", "--tcp --octet-count", "--tcp --octet-count --rfc3164 -i",
		`--tcp --rfc5424=notq --msgid M --sd-id x@1 --sd-param a="\]"`,
	} {
		port, app := portOf(t, s.listening(options[2:5])), fmt.Sprint("app", i)
		argv := strings.Fields(fmt.Sprintf("logger -n 127.0.0.1 -P %s -t %s -p local3.err %s", port, app, options))
		if got := (command{argv: argv, stdin: "grüß: [dich]\n2026 again\n"}).run(t); got.code != 0 {
			t.Fatalf("logger %s: %+v", options, got)
		}
		records := awaitSyslog(t, db, 2, "-app", app)
		expectSyslog(t, records, "grüß: [dich]", "2026 again")
		r := records[0]
		stamped := !r.Time.Equal(r.Received) && r.Received.Sub(r.Time).Abs() < time.Minute
		if r.Facility != "local3" || r.Severity != "err" || r.Host == "127.0.0.1" || !stamped {
			t.Errorf("logger %s gave %+v", options, r)
		}
	}
}

// startRsyslog runs an rsyslog that takes syslog on a unix socket, whose path it returns, and forwards it.
func startRsyslog(t *testing.T, action string) (socket string) {
	t.Helper()
	r := newRsyslog(t, `module(load="omrelp") action(`+action+` action.resumeRetryCount="-1" action.resumeInterval="1")`)
	r.start()
	return r.socket
}

// An rsyslog applies its rules to what it gets on a unix socket, and to nothing else.
type rsyslog struct {
	t           *testing.T
	dir, socket string
	cmd         *exec.Cmd
	log         lockedBuffer
}

func newRsyslog(t *testing.T, rules string) *rsyslog {
	t.Helper()
	needProgram(t, "rsyslogd")
	if modules, _ := filepath.Glob("/usr/lib/*/rsyslog/omrelp.so"); len(modules) == 0 {
		lack(t, "rsyslog-relp is not installed")
	}
	dir, err := os.MkdirTemp("", "rsyslog") // the test's own folder is too long for a socket
	check(t, err)
	r := &rsyslog{t: t, dir: dir, socket: "unix:" + dir + "/socket"}
	check(t, os.WriteFile(dir+"/config", fmt.Appendf(nil, `global(workDirectory="%[1]s")
		module(load="imptcp") input(type="imptcp" path="%[1]s/socket" unlink="on")
		if $inputname != "imptcp" then stop
		%[2]s`, dir, rules), 0o600))
	t.Cleanup(func() {
		if r.cmd != nil {
			_ = r.cmd.Wait() // it is killed as the test ends
		}
		check(t, os.RemoveAll(dir))
		if t.Failed() {
			t.Logf("rsyslogd: %s", &r.log)
		}
	})
	return r
}

func (r *rsyslog) start() {
	r.t.Helper()
	r.cmd = exec.CommandContext(r.t.Context(), "rsyslogd", "-n", "-f", r.dir+"/config", "-i", r.dir+"/pid")
	r.cmd.Stdout, r.cmd.Stderr = &r.log, &r.log
	check(r.t, r.cmd.Start())
	eventually(r.t, "rsyslog listens", func() bool {
		conn, err := net.Dial("unix", r.dir+"/socket")
		return err == nil && conn.Close() == nil
	})
}

func (r *rsyslog) stop() {
	check(r.t, r.cmd.Process.Signal(syscall.SIGTERM))
	check(r.t, r.cmd.Wait())
}

func sendNumbered(t *testing.T, address string, from, to int) {
	t.Helper()
	messages := syslogtest.Numbered("<38>1 2026-10-11T22:14:15Z web1 sshd 7 - - n", from, to)
	send(t, dial(t, address), strings.Join(messages, "\n")+"\n")
}

func TestSyslogFromRsyslog(t *testing.T) {
	t.Parallel()
	const modern = ` template="RSYSLOG_SyslogProtocol23Format"`
	const wide = ` template="RSYSLOG_ForwardFormat" windowSize="4096"`
	for name, c := range map[string]struct {
		kind, action string
		count        int
	}{
		"omfwd over UDP":    {"udp", `type="omfwd"`, 50},
		"omfwd over TCP":    {"tcp", `type="omfwd" protocol="tcp"`, 5000},
		"omfwd with counts": {"tcp", `type="omfwd" protocol="tcp" TCP_Framing="octet-counted"` + modern, 5000},
		"omrelp":            {"relp", `type="omrelp"`, 300},
		"omrelp, wide":      {"relp", `type="omrelp"` + wide, 5000},
	} {
		t.Run(name, func(t *testing.T) {
			db := filepath.Join(t.TempDir(), "logs.db")
			s := startSyslog(t, "-db", db)
			action := fmt.Sprintf(`%s target="127.0.0.1" port=%q`, c.action, portOf(t, s.listening(c.kind)))
			sendNumbered(t, startRsyslog(t, action), 0, c.count)
			records := awaitSyslog(t, db, c.count)
			expectSyslog(t, records, syslogtest.Numbered("n", 0, c.count)...)
			if r := records[0]; r.Host != "web1" || r.App != "sshd" || r.Facility != "auth" || r.Severity != "info" {
				t.Errorf("got %+v", r)
			}
		})
	}
}

func TestSyslogGetsFromRsyslogWhatItHadNotAcknowledgedWhenKilled(t *testing.T) {
	t.Parallel()
	db := filepath.Join(t.TempDir(), "logs.db")
	s := startSyslog(t, "-db", db)
	relp := s.listening("relp")
	rsyslog := startRsyslog(t, fmt.Sprintf(`type="omrelp" target="127.0.0.1" port=%q`, portOf(t, relp)))
	sendNumbered(t, rsyslog, 0, 100)
	awaitSyslog(t, db, 100)
	freeze(t, s.pid)
	sendNumbered(t, rsyslog, 100, 1000)
	s.signal(syscall.SIGKILL)
	s.wait()
	startServer(t, "syslog", "-db", db, "-listen", "relp:"+relp)
	eventually(t, "every record is stored", func() bool {
		distinct := map[string]bool{}
		for _, r := range querySyslog(t, db) {
			distinct[r.Message] = true
		}
		return len(distinct) == 1000
	})
}
