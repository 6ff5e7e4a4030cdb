//go:build linux

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hsha-go/hsha/internal/certs/certstest"
	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

func TestSyslogFromGnuTLSWithAnRSACertificateIsRoutedByItsName(t *testing.T) {
	needProgram(t, "openssl")
	dir, ca := t.TempDir(), certstest.NewAuthority(t, "ca")
	cert, key := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	issue := command{argv: []string{
		"openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=web1.example.com", "-out", cert,
		"-keyout", key, "-CA", ca.CertFile, "-CAkey", ca.KeyFile,
	}}
	if got := issue.run(t); got.code != 0 {
		t.Fatalf("openssl: %+v", got)
	}
	db, routes := filepath.Join(dir, "logs.db"), filepath.Join(dir, "routes.toml")
	check(t, os.WriteFile(routes, fmt.Appendf(nil, `sink.all.sqlite = %q
		route = [{certificate = "!web*.example.com", stop = true}, {peer = "127.0.0.0/8", to = "all"}]`, db), 0o600))
	s := startSyslog(t, append(tlsFlags(ca.Issue(t, "logs")), "-tls-client-ca", ca.CertFile, "-routes", routes)...)

	action := fmt.Sprintf(`type="omrelp" target="127.0.0.1" port=%q tls="on" tls.authMode="certvalid"
		tls.caCert=%q tls.myCert=%q tls.myPrivKey=%q`, portOf(t, s.listening("relp")), ca.CertFile, cert, key)
	sendNumbered(t, startRsyslog(t, action), 0, 100)
	expectSyslog(t, awaitSyslog(t, db, 100), syslogtest.Numbered("n", 0, 100)...)
}

func TestSyslogSaysWhyGnuTLSWithoutACertificateIsRefused(t *testing.T) {
	s := startSyslog(t, tlsFlags(certstest.NewAuthority(t, "ca").Issue(t, "logs"))...)
	action := fmt.Sprintf(`type="omrelp" target="127.0.0.1" port=%q tls="on"`, portOf(t, s.listening("relp")))
	sendNumbered(t, startRsyslog(t, action), 0, 1)
	if line := fmt.Sprint(s.awaitLog("connection closed", 1)); !strings.Contains(line, "only anonymous ciphers") {
		t.Errorf("got %s", line)
	}
}
