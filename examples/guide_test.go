// Package examples holds the tests of the library guide. The programs are in the folders below it.
package examples

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/internal/certs/certstest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheGuideQuotesOnlyCodeThatTheTestsRun(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		check(t, err)
		return strings.ReplaceAll(string(text), "\t", "")
	}
	var sources strings.Builder
	for _, path := range []string{
		"../example_test.go", "../codec/example_test.go", "../hshatest/example_test.go",
		"../io/reactor/example_test.go", "upper/main.go", "guide_test.go",
	} {
		sources.WriteString(read(path))
	}
	for _, page := range []string{"library.md", "client.md"} {
		blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read("../docs/"+page), -1)
		if len(blocks) == 0 {
			t.Errorf("%s has no code", page)
		}
		for _, block := range blocks {
			if !strings.Contains(sources.String(), block[1]) {
				t.Errorf("no example has this code of %s:\n%s", page, block[1])
			}
		}
	}
}

func TestTheGuidesTLSServerKnowsItsClient(t *testing.T) {
	authority := certstest.NewAuthority(t, "authority")
	certificate, trusted := authority.Issue(t, "server").Certificate, authority.Pool()
	srv := &hsha.Server{
		TLS: &tls.Config{
			Certificates: []tls.Certificate{certificate},
			ClientAuth:   tls.RequireAndVerifyClientCert,
			ClientCAs:    trusted,
		},
		Handler: func(_ context.Context, c *hsha.Conn, _, reply []byte) ([]byte, error) {
			return append(reply, c.TLS().PeerCertificates[0].Subject.CommonName...), nil
		},
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	go func() { _ = srv.Serve(listener) }()
	defer func() { _ = srv.Close() }()

	client, err := tls.Dial("tcp", listener.Addr().String(), &tls.Config{
		RootCAs: trusted, ServerName: "localhost", Certificates: []tls.Certificate{authority.Issue(t, "ann").Certificate},
	})
	check(t, err)
	defer func() { _ = client.Close() }()
	check(t, client.SetDeadline(time.Now().Add(30*time.Second)))
	_, err = io.WriteString(client, "who am I?\n")
	check(t, errors.Join(err, client.CloseWrite()))
	if got, err := io.ReadAll(client); string(got) != "ann\n" {
		t.Errorf("got %q, %v", got, err)
	}
}
