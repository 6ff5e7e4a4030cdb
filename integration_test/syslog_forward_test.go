//go:build linux

package integration

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hsha-go/hsha/internal/certs/certstest"
	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

// startRelay forwards every record. The settings are further lines of its sink.
func startRelay(t *testing.T, target, settings string, args ...string) *server {
	t.Helper()
	routes := filepath.Join(t.TempDir(), "routes.toml")
	config := fmt.Appendf(nil, "[[route]]\nto = 'next'\n[sink.next]\nforward = %q\n%s", target, settings)
	check(t, os.WriteFile(routes, config, 0o600))
	return startSyslog(t, append(args, "-routes", routes, "-admin", "127.0.0.1:0")...)
}

func TestSyslogForwardsEveryFieldToRsyslog(t *testing.T) {
	t.Parallel()
	const fields = "%pri%|%timereported:::date-unixtimestamp%.%timereported:::date-subseconds%|%hostname%|%app-name%|" +
		`%procid%|%msgid%|%structured-data%|%msg%\n`
	const sent = `<165>1 2026-10-11T22:14:15.000003-05:00 a.example shop/cart 8710 ID47 [x@1 a="b \] c"] paid: [in full]
<22>2026-10-11T22:14:15.5Z mx postfix/smtpd[9]: connect from grüß
<0>1 2026-10-11T22:14:15Z web1 - - - [only@1 data="1"]
`
	want := `165|1791774855.000003|a.example|shop/cart|8710|ID47|[x@1 a="b \] c"]|paid: [in full]
22|1791756855.500000|mx|postfix/smtpd|9|-|-|connect from grüß
0|1791756855.000000|web1|-|-|-|[only@1 data="1"]|
` + strings.Join(syslogtest.Numbered("38|1791756855.000000|web1|sshd|7|-|-|n", 0, 20_000), "\n") + "\n"
	ca := certstest.NewAuthority(t, "ca")
	id := ca.Issue(t, "logs")
	for scheme, input := range map[string]string{
		"tcp":  `module(load="imtcp") input(type="imtcp"`,
		"relp": `module(load="imrelp") input(type="imrelp"`,
		"relp+tls": fmt.Sprintf(`module(load="imrelp") input(type="imrelp" tls="on" tls.authMode="certvalid"
			tls.caCert=%q tls.myCert=%q tls.myPrivKey=%q`, ca.CertFile, id.CertFile, id.KeyFile),
	} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			address, out, settings := reservePort(t), filepath.Join(t.TempDir(), "out"), ""
			if scheme == "relp+tls" {
				settings = fmt.Sprintf("tls-ca = %q\ntls-cert = %q\ntls-key = %q", ca.CertFile, id.CertFile, id.KeyFile)
			}
			relay := startRelay(t, scheme+":"+address, settings)
			relay.awaitMetric(`hsha_syslog_sink_healthy{sink="next"}`, 0)
			r := newRsyslog(t, fmt.Sprintf(`template(name="fields" type="string" string="%s")
				ruleset(name="next") { action(type="omfile" file=%q template="fields") }
				%s address="127.0.0.1" port=%q ruleset="next") main_queue(queue.workerThreads="1")`,
				fields, out, input, portOf(t, address)))
			r.start()
			exchange(t, relay.addr, sent)
			sendNumbered(t, relay.addr, 0, 20_000)
			relay.awaitMetric(`hsha_syslog_stored_total{sink="next"}`, 20_003)
			relay.awaitMetric(`hsha_syslog_sink_healthy{sink="next"}`, 1)
			relay.stop()
			var got []byte
			eventually(t, "rsyslog has written them", func() bool {
				got, _ = os.ReadFile(out)
				return strings.Count(string(got), "\n") >= 20_003
			})
			if string(got) != want {
				t.Errorf("got %.500s\nwant %.500s", got, want)
			}
		})
	}
}

func TestSyslogForwardsOverTLSOnlyToAServerThatItTrusts(t *testing.T) {
	t.Parallel()
	ca, db := certstest.NewAuthority(t, "ca"), filepath.Join(t.TempDir(), "logs.db")
	next := startSyslog(t, append(tlsFlags(ca.Issue(t, "logs")), "-tls-client-ca", ca.CertFile, "-db", db)...)
	id := ca.Issue(t, "relay")
	for _, kind := range []string{"tcp", "relp"} {
		target := kind + "+tls:" + next.listening(kind)
		own := fmt.Sprintf("tls-cert = %q\ntls-key = %q\n", id.CertFile, id.KeyFile)
		relay := startRelay(t, target, own+fmt.Sprintf("tls-ca = %q", ca.CertFile))
		exchange(t, relay.addr, "<13>"+kind+": trusted\n")
		relay.stop()
		expectSyslog(t, awaitSyslog(t, db, 1, "-app", kind), "trusted")
		for settings, want := range map[string]string{
			own: "unknown authority", fmt.Sprintf("tls-ca = %q", ca.CertFile): "certificate required",
		} {
			failure := startRelay(t, target, settings).awaitLog("the sink failed; its records are kept while it is retried", 1)
			if !strings.Contains(failure.Error, want) {
				t.Errorf("%s: got %+v, want %s", kind, failure, want)
			}
		}
	}
}

func TestSyslogForwardsByRELPWhatAKilledServerHadNotAcknowledged(t *testing.T) {
	t.Parallel()
	db := filepath.Join(t.TempDir(), "logs.db")
	next := startSyslog(t, "-db", db)
	target := "relp:" + next.listening("relp")
	relay := startRelay(t, target, "")
	sendNumbered(t, relay.addr, 0, 100)
	relay.awaitMetric(`hsha_syslog_stored_total{sink="next"}`, 100)
	freeze(t, next.pid)
	sendNumbered(t, relay.addr, 100, 5000)
	relay.awaitMetric(`hsha_syslog_sink_backlog{sink="next"}`, 4900)
	next.signal(syscall.SIGKILL)
	next.wait()
	relay.awaitMetric(`hsha_syslog_sink_healthy{sink="next"}`, 0)
	startServer(t, "syslog", "-db", db, "-listen", target)
	relay.stop()
	expectSyslog(t, querySyslog(t, db), syslogtest.Numbered("n", 0, 5000)...)
}

func TestSyslogForwardsByTCPAcrossARestartOfTheNextServer(t *testing.T) {
	t.Parallel()
	db := filepath.Join(t.TempDir(), "logs.db")
	next := startSyslog(t, "-db", db)
	relay := startRelay(t, "tcp:"+next.addr, "")
	sendNumbered(t, relay.addr, 0, 100)
	awaitSyslog(t, db, 100)
	next.stop()
	// By TCP, what the relay sends before it has seen the close is lost.
	halfClosed := fmt.Sprintf(":%04X 08 ", netip.MustParseAddrPort(next.addr).Port()) // its peer's port, and CLOSE_WAIT
	eventually(t, "the relay closes its end", func() bool {
		sockets, err := os.ReadFile("/proc/net/tcp")
		return err == nil && !strings.Contains(string(sockets), halfClosed)
	})
	sendNumbered(t, relay.addr, 100, 5000)
	relay.awaitMetric(`hsha_syslog_sink_healthy{sink="next"}`, 0)
	startServer(t, "syslog", "-db", db, "-listen", next.addr)
	relay.stop()
	expectSyslog(t, awaitSyslog(t, db, 5000), syslogtest.Numbered("n", 0, 5000)...)
}
