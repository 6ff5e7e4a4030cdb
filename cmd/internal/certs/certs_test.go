package certs

import (
	"bytes"
	"crypto/tls"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/internal/certs/certstest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// replace gives the file a new inode, so the change shows however coarse the file system's clock is.
func replace(t *testing.T, path string, text []byte) {
	t.Helper()
	must(t, os.WriteFile(path+".new", text, 0o600))
	must(t, os.Rename(path+".new", path))
}

func handshakeConfig(t *testing.T, r *Reloader) *tls.Config {
	t.Helper()
	config, err := r.Config().GetConfigForClient(new(tls.ClientHelloInfo))
	must(t, err)
	return config
}

func wantServed(t *testing.T, r *Reloader, want string) {
	t.Helper()
	if got := handshakeConfig(t, r).Certificates[0].Leaf.Subject.CommonName; got != want {
		t.Fatalf("serving %q, want %q", got, want)
	}
}

func TestOldPairIsKeptUntilBothNewFilesAreThere(t *testing.T) {
	ca := certstest.NewAuthority(t, "ca")
	old, fresh := ca.Issue(t, "old"), ca.Issue(t, "new")
	var log bytes.Buffer
	r, err := Load(Files{Cert: old.CertFile, Key: old.KeyFile}, zerolog.New(&log))
	must(t, err)

	replace(t, old.CertFile, fresh.CertPEM)
	wantServed(t, r, "old")
	wantServed(t, r, "old")
	if strings.Count(log.String(), "\n") != 1 || !strings.Contains(log.String(), "does not match") {
		t.Errorf("want one line that says why, got %q", &log)
	}
	replace(t, old.KeyFile, fresh.KeyPEM)
	wantServed(t, r, "new")
	must(t, os.Remove(old.CertFile))
	wantServed(t, r, "new")
}

func TestSwappedDirectoryLinkIsFollowed(t *testing.T) {
	ca := certstest.NewAuthority(t, "ca")
	old, fresh := ca.Issue(t, "old"), ca.Issue(t, "new")
	link := filepath.Join(t.TempDir(), "data")
	if runtime.GOOS == "windows" {
		t.Skip("a link cannot replace another in one step")
	}
	must(t, os.Symlink(filepath.Dir(old.CertFile), link))
	r, err := Load(Files{Cert: link + "/cert.pem", Key: link + "/key.pem"}, zerolog.Nop())
	must(t, err)

	must(t, os.Symlink(filepath.Dir(fresh.CertFile), link+".new"))
	must(t, os.Rename(link+".new", link))
	wantServed(t, r, "new")
}

func TestClientCAIsReloadedWhileTheCertificateIsBroken(t *testing.T) {
	old, fresh := certstest.NewAuthority(t, "old"), certstest.NewAuthority(t, "new")
	server := old.Issue(t, "server")
	r, err := Load(Files{server.CertFile, server.KeyFile, old.CertFile}, zerolog.Nop())
	must(t, err)

	replace(t, server.CertFile, []byte("junk"))
	replace(t, old.CertFile, fresh.CertPEM)
	config := handshakeConfig(t, r)
	if !config.ClientCAs.Equal(fresh.Pool()) || config.ClientAuth != tls.RequireAndVerifyClientCert {
		t.Error("the new CA is not required")
	}
	wantServed(t, r, "server")
}

func TestFilesAsPeopleSaveThemAreRead(t *testing.T) {
	id := certstest.NewAuthority(t, "ca").Issue(t, "server")
	both := slices.Concat(id.CertPEM, id.KeyPEM)
	for name, text := range map[string][]byte{
		"key first":       slices.Concat(id.KeyPEM, id.CertPEM),
		"byte-order mark": slices.Concat([]byte("\uFEFF"), both),
		"CRLF":            bytes.ReplaceAll(both, []byte("\n"), []byte("\r\n")),
		"notes and gaps":  slices.Concat([]byte("subject=CN = server\n\n"), both, []byte("\n\n")),
		"no last newline": bytes.TrimSpace(both),
	} {
		replace(t, id.CertFile, text)
		if _, err := Load(Files{Cert: id.CertFile, Key: id.CertFile}, zerolog.Nop()); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestBadFileIsNamedWithItsFault(t *testing.T) {
	ca := certstest.NewAuthority(t, "ca")
	id := ca.Issue(t, "server")
	cutChain := filepath.Join(t.TempDir(), "chain.pem")
	replace(t, cutChain, slices.Concat(id.CertPEM, ca.CertPEM[:100]))
	for _, c := range []struct {
		files       Files
		role, cause string
	}{
		{Files{Cert: "/no/such.pem", Key: id.KeyFile}, "cert", "/no/such.pem: "},
		{Files{Cert: id.KeyFile, Key: id.CertFile}, "cert", "no PEM certificate"},
		{Files{Cert: cutChain, Key: id.KeyFile}, "cert", "cut short"},
		{Files{Cert: id.CertFile, Key: ca.KeyFile}, "key", "does not match"},
		{Files{id.CertFile, id.KeyFile, id.KeyFile}, "client-ca", "no PEM certificate"},
	} {
		_, err := Load(c.files, zerolog.Nop())
		got, ok := errors.AsType[*FileError](err)
		if !ok || got.Role != c.role || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%+v: got %v, want %q in the %s", c.files, err, c.cause, c.role)
		}
	}
}

func BenchmarkUnchangedFiles(b *testing.B) {
	ca := certstest.NewAuthority(b, "ca")
	id := ca.Issue(b, "server")
	r, err := Load(Files{id.CertFile, id.KeyFile, ca.CertFile}, zerolog.Nop())
	if err != nil {
		b.Fatal(err)
	}
	for config := r.Config(); b.Loop(); {
		_, _ = config.GetConfigForClient(new(tls.ClientHelloInfo))
	}
}
