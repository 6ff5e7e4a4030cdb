//go:build linux

package integration

import (
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hsha-go/hsha/internal/certs/certstest"
	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

// openFolder is short enough for a socket, and other users may enter it.
func openFolder(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "local")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	check(t, os.Chmod(dir, 0o777))
	return dir
}

// runAsAnother runs a program until the test ends: as nobody, if the test may.
func runAsAnother(t *testing.T, argv ...string) {
	t.Helper()
	needProgram(t, argv[0])
	var output lockedBuffer
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	if cmd.Stdout, cmd.Stderr = &output, &output; os.Getuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	check(t, cmd.Start())
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("%s: %s", argv[0], &output)
		}
	})
}

func TestSyslogFromNginxAndHAProxyOverAUnixSocket(t *testing.T) {
	for program, c := range map[string]struct{ flags, config string }{
		"nginx": {"-e stderr -p {dir} -c", `daemon off; master_process off; pid {dir}/pid; events {}
			http {
				client_body_temp_path {dir}; proxy_temp_path {dir}; fastcgi_temp_path {dir};
				uwsgi_temp_path {dir}; scgi_temp_path {dir};
				access_log syslog:server=unix:{dir}/log,facility=local3;
				server { listen unix:{dir}/web; return 204; }
			}`},
		"haproxy": {"-db -f", `frontend web
			mode http
			timeout client 1m
			bind {dir}/web
			log {dir}/log local3
			option httplog
			http-request return status 204`},
	} {
		t.Run(program, func(t *testing.T) {
			dir := openFolder(t)
			expand := strings.NewReplacer("{dir}", dir).Replace
			s := startServer(t, "syslog", "-listen", "unixgram:"+dir+"/log", "-db", dir+"/logs.db")
			check(t, os.WriteFile(dir+"/config", []byte(expand(c.config)+"\n"), 0o644))
			runAsAnother(t, strings.Fields(expand(program+" "+c.flags+" {dir}/config"))...)
			var web net.Conn
			eventually(t, "it listens", func() bool {
				web, _ = connect("unix:" + dir + "/web")
				return web != nil
			})
			defer web.Close()
			send(t, web, "GET /basket HTTP/1.0\r\n\r\n")
			r := awaitSyslog(t, dir+"/logs.db", 1, "-text", "GET /basket")[0]
			if r.App != program || r.Facility != "local3" || r.Severity != "info" {
				t.Errorf("got %+v", r)
			}
			s.stop()
			if _, err := os.Stat(dir + "/log"); err == nil {
				t.Error("the socket's file is left")
			}
		})
	}
}

func TestSyslogStoresEveryUnixDatagramThatWasSentAcrossAKillAnUpgradeAndAStop(t *testing.T) {
	dir := openFolder(t)
	args := []string{"syslog", "-listen", "unixgram:" + dir + "/log", "-db", dir + "/logs.db", "-max-pending", "4KiB"}
	killed := startServer(t, args...)
	killed.signal(syscall.SIGKILL)
	killed.wait()
	s := startServer(t, args...)
	conn, err := net.Dial("unixgram", dir+"/log")
	check(t, err)
	defer conn.Close()
	long := strings.Repeat("x", 150_000)
	send(t, conn, long)
	count := make(chan int)
	go func() {
		for sent := 0; ; sent++ {
			if _, err := fmt.Fprint(conn, "<13>a: ", sent); err != nil {
				count <- sent
				return
			}
		}
	}()
	awaitSyslog(t, dir+"/logs.db", 1000)
	s.signal(syscall.SIGUSR2)
	check(t, syscall.Kill(s.awaitLog("handed over", 1).Successor, syscall.SIGTERM))
	sent := <-count
	s.waitAll()
	stored := map[string]int{}
	for _, r := range querySyslog(t, dir+"/logs.db") {
		stored[r.Message]++
	}
	for _, message := range append(syslogtest.Numbered("", 0, sent), long) {
		if stored[message] != 1 {
			t.Fatalf("of %d records, %.20q is stored %d times", sent, message, stored[message])
		}
	}
}

func TestSyslogHasPlainListenersBesideThoseWithTLS(t *testing.T) {
	ca, db := certstest.NewAuthority(t, "ca"), filepath.Join(t.TempDir(), "logs.db")
	s := startSyslog(t, append(tlsFlags(ca.Issue(t, "logs")),
		"-db", db, "-listen", "tcp+plain:127.0.0.1:0", "-listen", "relp+plain:127.0.0.1:0")...)
	send(t, tls.Client(dial(t, s.addr), &tls.Config{RootCAs: ca.Pool(), ServerName: "localhost"}), "secret\n")
	awaitSyslog(t, db, 1)
	exchange(t, s.listening("tcp+plain"), "plain\n")
	client, err := syslogtest.DialRELP(s.listening("relp+plain"))
	check(t, err)
	defer client.Close()
	check(t, client.Send("syslog", "by RELP"))
	check(t, client.Acknowledged())
	if _, err := syslogtest.DialRELP(s.listening("relp")); err == nil {
		t.Error("relp: took a sender without TLS")
	}
	expectSyslog(t, querySyslog(t, db), "secret", "plain", "by RELP")
}

func TestAServicesOwnMetricsAreSummedOverProcessesAndOutlastThem(t *testing.T) {
	routes := filepath.Join(t.TempDir(), "routes.toml")
	check(t, os.WriteFile(routes, []byte("sink.broken.command = ['false']\n"+
		"route = [{to = 'screen'}, {severity = 'err', to = 'broken'}]"), 0o600))
	s := startSyslog(t, "-routes", routes, "-processes", "2", "-admin", "127.0.0.1:0")
	for range 10 {
		send(t, dial(t, s.addr), "<14>a\n")
	}
	s.awaitMetric(`hsha_syslog_stored_total{sink="screen"}`, 10)
	s.awaitMetric(`hsha_syslog_sink_healthy{sink="broken"}`, 1)
	send(t, dial(t, s.addr), "<11>b\n")
	s.awaitMetric(`hsha_syslog_sink_healthy{sink="broken"}`, 0)
	for _, child := range s.awaitLog("ready", 1).Children {
		check(t, syscall.Kill(child, syscall.SIGKILL))
	}
	s.awaitLog("process restarted", 2)
	s.awaitMetric("hsha_syslog_received_total", 11)
	s.awaitMetric(`hsha_syslog_sink_healthy{sink="broken"}`, 1)
	s.awaitMetric(`hsha_syslog_sink_backlog{sink="broken"}`, 0)

	web := startServer(t, "http", "-root", t.TempDir(), "-processes", "2", "-admin", "127.0.0.1:0")
	for range 4 {
		web.get(web.addr, "/missing")
	}
	web.awaitMetric(`hsha_http_responses_total{code="404"}`, 4)
}
