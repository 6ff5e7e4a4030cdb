//go:build linux

package integration

import (
	"crypto/tls"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/pires/go-proxyproto"

	"github.com/hsha-go/hsha/internal/certs/certstest"
)

func tlsFlags(id *certstest.Identity) []string {
	return []string{"-tls-cert", id.CertFile, "-tls-key", id.KeyFile}
}

// secure starts TLS on a connection, with client certificates if any are given.
func secure(conn net.Conn, ca *certstest.Identity, own ...tls.Certificate) *tls.Conn {
	return tls.Client(conn, &tls.Config{RootCAs: ca.Pool(), ServerName: "localhost", Certificates: own})
}

// sClient sends openssl a request and then a broken frame, so that the server is the one to close.
func sClient(t *testing.T, address string, ca *certstest.Identity, args ...string) result {
	t.Helper()
	needProgram(t, "openssl")
	argv := []string{"openssl", "s_client", "-connect", address, "-quiet"}
	argv = append(argv, "-verify_return_error", "-CAfile", ca.CertFile)
	return command{argv: append(argv, args...), stdin: "6*7\n1\nxx\n"}.run(t)
}

func TestOpenSSLIsServedAndSeesACloseNotify(t *testing.T) {
	onModels(t, allModels, "", func(t *testing.T, args []string) {
		ca := certstest.NewAuthority(t, "ca")
		s := startServer(t, append(args, tlsFlags(ca.Issue(t, "server"))...)...)
		for _, version := range []string{"-tls1_2", "-tls1_3"} {
			// OpenSSL 3 fails with "unexpected eof" if the connection ends without a close_notify.
			if got := sClient(t, s.addr, ca, version); got.code != 0 || !strings.HasPrefix(got.stdout, "42\n") {
				t.Errorf("%s: %+v", version, got)
			}
		}
		if calculateOnce(s.addr, 123456) == nil {
			t.Error("a client without TLS was served")
		}
		runLoad(t, s.addr, "-tls-ca", ca.CertFile, "-conns", "8", "-depth", "8")
		s.stop()
	})
}

func TestClientCertificateIsRequiredAndItsAuthorityCanBeWithdrawn(t *testing.T) {
	t.Parallel()
	ca, first, second := certstest.NewAuthority(t, "ca"), certstest.NewAuthority(t, "1"), certstest.NewAuthority(t, "2")
	member, stranger := first.Issue(t, "member"), second.Issue(t, "stranger")
	s := startServer(t, append(tlsFlags(ca.Issue(t, "server")), "-tls-client-ca", first.CertFile)...)

	asStranger := []string{"-cert", stranger.CertFile, "-key", stranger.KeyFile}
	resuming := &tls.Config{
		RootCAs: ca.Pool(), ServerName: "localhost", Certificates: []tls.Certificate{member.Certificate},
		ClientSessionCache: tls.NewLRUClientSessionCache(1),
	}
	for _, wantResumed := range []bool{false, true} {
		conn := tls.Client(dial(t, s.addr), resuming)
		if err := calculate(conn, 1); err != nil || conn.ConnectionState().DidResume != wantResumed {
			t.Fatalf("a member, resuming %v: %v", wantResumed, err)
		}
	}
	if calculate(secure(dial(t, s.addr), ca), 1) == nil {
		t.Error("a client with no certificate was served")
	}
	if got := sClient(t, s.addr, ca, asStranger...); got.stdout != "" {
		t.Errorf("a stranger was served: %+v", got)
	}

	check(t, os.Rename(second.CertFile, first.CertFile))
	if got := sClient(t, s.addr, ca, asStranger...); !strings.HasPrefix(got.stdout, "42\n") {
		t.Errorf("a member of the new CA: %+v", got)
	}
	if calculate(tls.Client(dial(t, s.addr), resuming), 1) == nil {
		t.Error("a member of the withdrawn CA resumed its session")
	}
}

func TestCertificateFollowsItsFilesAndABrokenOneKeepsTheOld(t *testing.T) {
	onModels(t, oneOrMany, "", func(t *testing.T, args []string) {
		ca := certstest.NewAuthority(t, "ca")
		old, fresh := ca.Issue(t, "old"), ca.Issue(t, "new")
		s := startServer(t, append(args, tlsFlags(old)...)...)
		wantServed := func(want string) (conn *tls.Conn) {
			t.Helper()
			for range 4 {
				conn = secure(dial(t, s.addr), ca)
				check(t, calculate(conn, 1))
				if got := conn.ConnectionState().PeerCertificates[0].Subject.CommonName; got != want {
					t.Fatalf("got the %s certificate, want the %s", got, want)
				}
			}
			return conn
		}
		established := wantServed("old")

		check(t, os.WriteFile(old.CertFile, fresh.CertPEM[:200], 0o600))
		s.signal(syscall.SIGHUP)
		if line := s.awaitLog("keeping the old certificate", 1); !strings.Contains(line.Error, old.CertFile) {
			t.Errorf("the log does not name the file: %+v", line)
		}
		wantServed("old")

		check(t, os.Rename(fresh.CertFile, old.CertFile))
		check(t, os.Rename(fresh.KeyFile, old.KeyFile))
		wantServed("new")
		check(t, calculate(established, 2))
	})
}

func sendProxyHeader(t *testing.T, conn net.Conn, version byte) (client string) {
	t.Helper()
	named := &net.TCPAddr{IP: net.IPv4(192, 0, 2, version), Port: 4242}
	_, err := proxyproto.HeaderProxyFromAddrs(version, named, conn.RemoteAddr()).WriteTo(conn)
	check(t, err)
	return named.String()
}

func TestProxyHeaderIsDemandedOfListedPeersAndComesBeforeTLS(t *testing.T) {
	t.Parallel()
	ca := certstest.NewAuthority(t, "ca")
	args := append(tlsFlags(ca.Issue(t, "server")), "-proxy-from", "127.0.0.0/8", "-debug", "127.0.0.1:0")
	s := startServer(t, args...)
	for _, version := range []byte{1, 2} {
		conn := dial(t, s.addr)
		client := sendProxyHeader(t, conn, version)
		check(t, calculate(secure(conn, ca), 1))
		if _, conns := s.get(s.debug, "/conns"); !strings.Contains(conns, client) {
			t.Errorf("version %d: no %s in %s", version, client, conns)
		}
	}
	if calculate(secure(dial(t, s.addr), ca), 1) == nil {
		t.Error("a listed peer was served without a header")
	}
}

func TestProxyHeaderOfAnUnlistedPeerIsNotBelieved(t *testing.T) {
	t.Parallel()
	s := startServer(t, "-proxy-from", "127.0.0.2", "-debug", "127.0.0.1:0")
	conn := dial(t, s.addr)
	client := sendProxyHeader(t, conn, 1)
	check(t, expect(conn, "error: "))
	if _, conns := s.get(s.debug, "/conns"); strings.Contains(conns, client) {
		t.Errorf("%s is in %s", client, conns)
	}
}

func TestAGnuTLSClientMayShowAnRSACertificate(t *testing.T) {
	t.Parallel()
	needProgram(t, "openssl")
	needProgram(t, "wget") // Debian's is built on GnuTLS
	ca, both := certstest.NewAuthority(t, "ca"), filepath.Join(t.TempDir(), "client.pem")
	if got := runProgram(t, "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=client",
		"-out", both, "-keyout", both, "-CA", ca.CertFile, "-CAkey", ca.KeyFile); got.code != 0 {
		t.Fatalf("openssl: %+v", got)
	}
	s := startServer(t, append(tlsFlags(ca.Issue(t, "server")), "http", "-tls-client-ca", ca.CertFile)...)
	_, port, _ := net.SplitHostPort(s.addr)
	if got := runProgram(t, "wget", "--no-proxy", "--tries=1", "-O-", "--ca-certificate", ca.CertFile,
		"--certificate", both, "https://localhost:"+port+"/calc?x=6&op=*&y=7"); !strings.Contains(got.stdout, "42") {
		t.Errorf("wget: %+v", got)
	}
}
