//go:build linux

package integration

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hsha-go/hsha/internal/certs/certstest"
)

func TestCurlSpeaksHTTP2(t *testing.T) {
	root, content := t.TempDir(), strings.Repeat(rand.Text(), 200000)
	check(t, os.WriteFile(filepath.Join(root, "large.txt"), []byte(content), 0o600))
	ca := certstest.NewAuthority(t, "ca")
	secured := tlsFlags(ca.Issue(t, "server"))
	for name, c := range map[string]struct {
		flags                   []string
		scheme, option, version string
	}{
		"TLS":                 {secured, "https", "--http2", "2"},
		"TLS, not asked for":  {secured, "https", "--http1.1", "1.1"},
		"TLS on sub-reactors": {append(secured, "-reactors", "2", "-workers", "1"), "https", "--http2", "2"},
		"clear text":          {[]string{"-h2c"}, "http", "--http2-prior-knowledge", "2"},
		"an upgrade":          {[]string{"-h2c"}, "http", "--http2", "1.1"},
	} {
		t.Run(name, func(t *testing.T) {
			accessLog := filepath.Join(t.TempDir(), "access.log")
			s := startServer(t, append([]string{"http", "-root", root, "-access-log", accessLog}, c.flags...)...)
			fetch := func(path, want string, args ...string) {
				args = append(args, c.option, "--cacert", ca.CertFile, "-w", "%{http_version}", c.scheme+"://"+s.addr+path)
				if got := curl(t, args...).stdout; got != want+c.version {
					t.Errorf("%s: got %d bytes that end with %q", path, len(got), got[max(len(got)-60, 0):])
				}
			}
			fetch("/large.txt", content)
			fetch("/calc", fortyTwo, "-d", `{"oper":"*","x":6,"y":7}`)
			s.stop()
			lines, err := os.ReadFile(accessLog)
			check(t, err)
			for _, want := range []string{`"proto":"HTTP/` + c.version, `"status":200`} {
				if strings.Count(string(lines), want) != 2 {
					t.Errorf("want %s twice in:\n%s", want, lines)
				}
			}
		})
	}
}
