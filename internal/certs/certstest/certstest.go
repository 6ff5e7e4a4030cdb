// Package certstest makes throw-away certificates for tests. Any goroutine may use it.
package certstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// An Identity is a certificate and its key, in memory and in PEM files that last as long as the test.
type Identity struct {
	tls.Certificate
	CertPEM, KeyPEM   []byte
	CertFile, KeyFile string
}

// NewAuthority returns a self-signed CA.
func NewAuthority(t testing.TB, name string) *Identity {
	t.Helper()
	template := &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	return create(t, name, template, nil)
}

// Issue returns a certificate that serves for a client, or for a server on localhost.
func (authority *Identity) Issue(t testing.TB, name string) *Identity {
	t.Helper()
	return create(t, name, &x509.Certificate{
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, authority)
}

// Pool trusts the authority alone.
func (authority *Identity) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(authority.Leaf)
	return pool
}

func create(t testing.TB, name string, template *x509.Certificate, issuer *Identity) *Identity {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(err)
	template.Subject = pkix.Name{CommonName: name}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if issuer != nil {
		signer = issuer.Certificate
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	must(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(err)

	dir := t.TempDir()
	id := &Identity{
		CertPEM:  pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		KeyPEM:   pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
		CertFile: filepath.Join(dir, "cert.pem"),
		KeyFile:  filepath.Join(dir, "key.pem"),
	}
	id.Certificate, err = tls.X509KeyPair(id.CertPEM, id.KeyPEM)
	must(err)
	must(os.WriteFile(id.CertFile, id.CertPEM, 0o600))
	must(os.WriteFile(id.KeyFile, id.KeyPEM, 0o600))
	return id
}
