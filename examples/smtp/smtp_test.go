package main

import (
	"crypto/tls"
	"io"
	"net"
	"net/textproto"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/internal/certs/certstest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type postOffice struct {
	t            *testing.T
	server       *hsha.Server
	ca           *certstest.Identity
	address, dir string
}

func open(t *testing.T) *postOffice {
	p := &postOffice{t: t, ca: certstest.NewAuthority(t, "ca"), dir: t.TempDir()}
	id := p.ca.Issue(t, "server")
	certificate, err := tls.LoadX509KeyPair(id.CertFile, id.KeyFile)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p.server = newServer(p.dir, &tls.Config{Certificates: []tls.Certificate{certificate}})
	p.address = listener.Addr().String()
	must(t, p.server.Add(listener))
	t.Cleanup(func() { _ = p.server.Close() })
	return p
}

// stop returns the text of every file that is left.
func (p *postOffice) stop() (messages []string) {
	must(p.t, p.server.Shutdown(p.t.Context()))
	files, err := os.ReadDir(p.dir)
	must(p.t, err)
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(p.dir, file.Name()))
		must(p.t, err)
		messages = append(messages, string(text))
	}
	return messages
}

func (p *postOffice) dial() net.Conn {
	conn, err := net.Dial("tcp", p.address)
	must(p.t, err)
	must(p.t, conn.SetDeadline(time.Now().Add(20*time.Second)))
	p.t.Cleanup(func() { _ = conn.Close() })
	say(p.t, conn, "", 220)
	return conn
}

// say sends text in one piece, and requires replies with these codes and no more.
func say(t *testing.T, conn net.Conn, text string, codes ...int) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	must(t, err)
	replies := textproto.NewConn(conn)
	for _, code := range codes {
		_, _, err := replies.ReadResponse(code)
		must(t, err)
	}
	if more := replies.R.Buffered(); more > 0 {
		t.Fatalf("%d more bytes of replies", more)
	}
}

const (
	opening = "EHLO c\r\nMAIL FROM:<a@example.org>\r\nRCPT TO:<b@example.org>\r\nDATA\r\n"
	fields  = "Return-Path: <a@example.org>\r\nDelivered-To: <b@example.org>\r\n"
)

func TestSwaksDeliversOverSTARTTLS(t *testing.T) {
	if _, err := exec.LookPath("swaks"); err != nil {
		t.Skip("swaks is not installed (Debian: swaks and libnet-ssleay-perl)")
	}
	p := open(t)
	swaks := exec.CommandContext(t.Context(), "swaks", "--config", "--server", p.address, "--pipeline", "--helo", "c",
		"--tls", "--tls-verify", "--tls-ca-path", p.ca.CertFile, "--from", "a@example.org", "--to", "b@example.org",
		"--data", "-")
	swaks.Stdin = strings.NewReader("Subject: hello\n\n.dot\nSTARTTLS\nend\n")
	if transcript, err := swaks.CombinedOutput(); err != nil || !strings.Contains(string(transcript), "<~  250 stored") {
		t.Fatalf("%v\n%s", err, transcript)
	}
	const want = fields + "Subject: hello\r\n\r\n.dot\r\nSTARTTLS\r\nend\r\n"
	if got := p.stop(); len(got) != 1 || strings.TrimSpace(got[0]) != strings.TrimSpace(want) {
		t.Errorf("stored %q", got)
	}
}

func TestPlainTextBehindSTARTTLSIsNeverRun(t *testing.T) {
	p := open(t)
	conn := p.dial()
	say(t, conn, "EHLO c\r\nMAIL FROM:<x@example.org>\r\nstarttls\r\n"+opening+"injected\r\n.\r\nNO", 250, 250, 220)
	secured := tls.Client(conn, &tls.Config{RootCAs: p.ca.Pool(), ServerName: "localhost"})
	say(t, secured, "OP\r\nRCPT TO:<b@example.org>\r\nMAIL FROM:<>\r\nSTARTTLS\r\n", 500, 503, 503, 503)
	say(t, secured, opening+"real\r\n.\r\nQUIT\r\n", 250, 250, 250, 354, 250, 221)
	if got := p.stop(); !slices.Equal(got, []string{fields + "real\r\n"}) {
		t.Errorf("stored %q", got)
	}
}

func TestOnlyADotBetweenCRLFsEndsAMessage(t *testing.T) {
	p := open(t)
	conn := p.dial()
	for _, ending := range []string{
		"\n.\n", "\n.\r\n", "\r\n.\n", "\r.\r", "\r\n.\r", "\r.\r\n", strings.Repeat("x", 2*maxLine) + ".\r\n",
	} {
		say(t, conn, opening, 250, 250, 250, 354)
		say(t, conn, "text"+ending+opening+"smuggled\r\n.\r\nVRFY b\r\n", 554, 252)
	}
	if got := p.stop(); len(got) > 0 {
		t.Errorf("stored %q", got)
	}
}

func TestAMessageThatIsCutOrTooLargeIsNotKept(t *testing.T) {
	p := open(t)
	conn := p.dial()
	line := strings.Repeat("x", maxLine) + "\r\n"
	say(t, conn, opening+strings.Repeat(line, maxMessage/maxLine)+".\r\n", 250, 250, 250, 354, 552)
	say(t, conn, opening+"half\r\n", 250, 250, 250, 354)
	if got := p.stop(); len(got) > 0 {
		t.Errorf("stored %.100q", got)
	}
	say(t, conn, "", 421)
}
