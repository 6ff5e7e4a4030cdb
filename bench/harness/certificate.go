package harness

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

const (
	serverName = "localhost"
	certFile   = "cert.pem"
	keyFile    = "key.pem"
)

// withCertificate replaces the placeholders in args, making the run's certificate when it is first needed.
func (r *Runner) withCertificate(args []string) ([]string, error) {
	for i, arg := range args {
		file, ok := map[string]string{"{cert}": certFile, "{key}": keyFile}[arg]
		if !ok {
			continue
		}
		if !r.certified {
			if err := writeCertificate(r.Bin); err != nil {
				return nil, fmt.Errorf("making a certificate: %w", err)
			}
			r.certified = true
		}
		args[i] = filepath.Join(r.Bin, file)
	}
	return args, nil
}

// writeCertificate makes a self-signed certificate with a 2,048-bit RSA key.
func writeCertificate(folder string) error {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return err
	}
	template := &x509.Certificate{DNSNames: []string{serverName}, NotAfter: time.Now().Add(24 * time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	write := func(file, kind string, der []byte) error {
		return os.WriteFile(filepath.Join(folder, file), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
	}
	return errors.Join(
		write(certFile, "CERTIFICATE", der), write(keyFile, "RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)))
}

// ClientTLS returns a configuration that trusts the certificate behind "{cert}".
func (t *Trial) ClientTLS() (*tls.Config, error) {
	text, err := os.ReadFile(filepath.Join(t.runner.Bin, certFile))
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(text) // the handshake reports a file that holds none
	return &tls.Config{RootCAs: roots, ServerName: serverName}, nil
}
